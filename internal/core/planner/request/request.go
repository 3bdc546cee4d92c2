// Package request holds the unfinished jobs that somebody or some schedule asked
// for: forced, try and periodic jobs, and the jobs of tags.
//
// Jobs that share their tasks form one Request. They are either a batch of isolated
// jobs, or the try jobs of one patch. A Request lists only unfinished jobs, because
// each change to its attempts is followed by Settle, which removes the jobs that have
// ended. It is kept while one of its jobs or attempts is unfinished, so that a second
// try job of a patch finds the attempts of the first.
//
// Like a series, a Request is stale from any change until it is ranked again.
package request

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/memorysize"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// key identifies a Request. All of its jobs have the same key.
type key struct {
	state     types.RepoState
	forcedJob types.JobID
}

// Set holds all requests.
type Set struct {
	requests map[key]*Request
	// stale lists the stale requests in the order in which they were marked.
	stale []*Request
	// failedMerges holds the jobs of merged changes that have failed since the last call of TakeFailedMerges.
	failedMerges []FailedMerge
	catalog      *catalog.Catalog
	sizes        *memorysize.Sizes
	changes      *changeset.Set
}

// NewSet returns a Set without requests.
func NewSet(files *catalog.Catalog, sizes *memorysize.Sizes, changes *changeset.Set) *Set {
	return &Set{requests: map[key]*Request{}, catalog: files, sizes: sizes, changes: changes}
}

// AddJob adds an unfinished job, with the tasks file of its state. A job without
// a Version is new, and becomes one of the changes. If the attempts that it
// shares have already decided it, it ends at once.
func (s *Set) AddJob(now time.Time, job *types.Job, file *spec.File) error {
	if file == nil || file.Job(job.Name) == nil {
		return fmt.Errorf("commit %s has no job %q", job.Commit.Short(), job.Name)
	}
	k := key{job.RepoState, job.TaskKey("").ForcedJob}
	if k.forcedJob == "" && !job.IsTry() {
		return fmt.Errorf("job %s is neither isolated nor of a patch", job.ID)
	}
	r := s.requests[k]
	if r == nil {
		r = &Request{Scope: scope.New(k.state, k.forcedJob, s.catalog.Repo(job.Repo).File(file)), set: s}
		s.requests[k] = r
	}
	if job.Version == 0 {
		s.changes.AddJob(job)
	}
	r.settleJob(now, job)
	if !job.Status.Done() {
		r.jobs = append(r.jobs, job)
	}
	r.MarkStale()
	return nil
}

// Find returns the request whose tasks have some state and ForcedJob, or nil.
func (s *Set) Find(state types.RepoState, forcedJob types.JobID) *Request {
	return s.requests[key{state, forcedJob}]
}

// FindJob returns an unfinished job with its request, or nil and nil.
func (s *Set) FindJob(id types.JobID) (*Request, *types.Job) {
	for _, r := range s.requests {
		for _, job := range r.jobs {
			if job.ID == id {
				return r, job
			}
		}
	}
	return nil, nil
}

// All yields the requests, in no particular order.
func (s *Set) All() iter.Seq[*Request] { return maps.Values(s.requests) }

// Jobs returns the unfinished jobs of all requests, oldest first.
func (s *Set) Jobs() (jobs []*types.Job) {
	for _, r := range s.requests {
		jobs = append(jobs, r.jobs...)
	}
	slices.SortFunc(jobs, func(a, b *types.Job) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return jobs
}

// AnyGrown reports whether some request has a task with a larger shape of its own.
func (s *Set) AnyGrown() bool {
	for _, r := range s.requests {
		if len(r.Grown()) > 0 {
			return true
		}
	}
	return false
}

// AddShapesTo adds the larger shapes that requests have of their own to a set.
func (s *Set) AddShapesTo(set map[*pools.Shape]bool) {
	for _, r := range s.requests {
		for _, shape := range r.Grown() {
			set[shape] = true
		}
	}
}

// MarkAllStale marks every request stale.
func (s *Set) MarkAllStale() {
	for _, r := range s.requests {
		r.MarkStale()
	}
}

// Refresh returns the stale requests, which are then no longer stale and have the right
// shapes. The slice is valid until a request is next marked. Requests with nothing left
// to do are removed from the set, and also returned as finished.
func (s *Set) Refresh() (stale, finished []*Request) {
	stale = s.stale
	s.stale = s.stale[:0]
	for _, r := range stale {
		r.stale = false
		if r.State().IsTry() {
			r.Grow(s.sizes.ShapeAfter)
		}
		if r.isFinished() {
			delete(s.requests, key{r.State(), r.ForcedJob()})
			finished = append(finished, r)
		}
	}
	return stale, finished
}

// Request is a group of jobs that share their tasks, with the attempts at those tasks.
type Request struct {
	scope.Scope
	set *Set
	// jobs are the unfinished jobs, in the order in which they were added.
	jobs  []*types.Job
	stale bool
}

// Jobs returns the unfinished jobs. The caller must not change them.
func (r *Request) Jobs() []*types.Job { return r.jobs }

// Definition returns the definition of one of the request's jobs.
func (r *Request) Definition(job *types.Job) *spec.Job { return r.TasksFile().Spec().Job(job.Name) }

// Needs reports whether an unfinished job needs a task.
func (r *Request) Needs(t *spec.Task) bool { return r.NewestJobNeeding(t) != nil }

// NewestJobNeeding returns the last of the unfinished jobs that need a task, or nil.
func (r *Request) NewestJobNeeding(t *spec.Task) *types.Job {
	for _, job := range slices.Backward(r.jobs) {
		if slices.ContainsFunc(t.Jobs, func(j *spec.Job) bool { return j.Name == job.Name }) {
			return job
		}
	}
	return nil
}

// IsStuck reports whether a job has nothing under way, and cannot end as things stand.
func (r *Request) IsStuck(job *types.Job) bool {
	isActive := func(t *spec.Task) bool { return r.Runs(t).Active() > 0 }
	isBlocked := func(t *spec.Task) bool { return r.Runs(t).Passes() == 0 && r.RouteTo(t).BlockedBy != nil }
	tasks := r.Definition(job).Tasks
	return !slices.ContainsFunc(tasks, isActive) && slices.ContainsFunc(tasks, isBlocked)
}

// MarkStale queues the request to be ranked again before the next decision.
func (r *Request) MarkStale() {
	if !r.stale {
		r.stale = true
		r.set.stale = append(r.set.stale, r)
	}
}

// Settle brings the jobs up to date after a task was recounted, and marks the request stale.
func (r *Request) Settle(now time.Time) {
	for _, job := range r.jobs {
		r.settleJob(now, job)
	}
	r.jobs = slices.DeleteFunc(r.jobs, func(job *types.Job) bool { return job.Status.Done() })
	r.MarkStale()
}

func (r *Request) settleJob(now time.Time, job *types.Job) {
	status := r.JobStatus(r.Definition(job), nil)
	if status == types.JobFailure {
		job.Detail = r.FailureDetail(r.Definition(job))
		r.noteFailedMerge(job)
	}
	r.set.changes.SetJobStatus(now, job, status)
	if status == types.JobSuccess {
		job.Detail = r.AllowedFailureDetail(r.Definition(job))
	}
	r.noteLeftOut(job)
	if status.Done() {
		r.set.changes.AddOutcome(job.ID, r.Outcome(r.Definition(job)))
	}
}

// CancelJob cancels one of the request's jobs. It returns a copy of the job, and its
// unfinished attempts that no other job needs.
func (r *Request) CancelJob(now time.Time, job *types.Job, by types.Actor, reason string) (types.Job, []*scope.Attempt) {
	job.CanceledBy, job.Detail = by, reason
	r.set.changes.SetJobStatus(now, job, types.JobCanceled)
	r.set.changes.AddOutcome(job.ID, r.Outcome(r.Definition(job)))
	r.jobs = slices.DeleteFunc(r.jobs, func(other *types.Job) bool { return other == job })
	r.MarkStale()
	return *job, r.Unneeded(r.Definition(job), r.Needs)
}

func (r *Request) isFinished() bool {
	if len(r.jobs) > 0 {
		return false
	}
	for a := range r.Attempts() {
		if !a.Status.Done() {
			return false
		}
	}
	return true
}
