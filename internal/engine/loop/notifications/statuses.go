package notifications

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// UnusableFileJob names the job that stands in for all others, when the tasks file of a try ref cannot be used.
const UnusableFileJob types.JobName = "(tasks file)"

// tryRun holds the jobs that make up the commit status of one version of a change. The planner forgets a try job
// when it ends, but the status must count that job for as long as others are running.
type tryRun struct {
	// newest holds the newest job of each name.
	newest map[types.JobName]*types.Job
	// unfinished holds all jobs that have not ended, whether or not they are the newest of their name.
	unfinished map[types.JobID]bool
	// required are the jobs that a full try run has.
	required []*spec.Job
}

// maxRevisable bounds the memory for the try runs that have ended, and whose status may yet be revised.
const maxRevisable = 1000

// endedRun is a try run that has no unfinished job.
type endedRun struct {
	*tryRun
	state types.RepoState
}

// FollowTryRun must be called before a try job is created or restored, with the stored jobs of its state and the
// jobs that a full try run has there.
func (n *Notifications) FollowTryRun(state types.RepoState, stored persist.TryRun, required []*spec.Job) {
	if n.options.Outbox == nil || !n.options.Outbox.Reports(state.Repo) || n.tryRuns[state] != nil {
		return
	}
	if strings.HasPrefix(string(state.Patch.Ref), string(mergequeue.RevertRef(""))) {
		return // the host does not have a revert that is still being tested
	}
	run := &tryRun{newest: map[types.JobName]*types.Job{}, unfinished: map[types.JobID]bool{}, required: required}
	for _, job := range stored.Jobs {
		run.update(job)
	}
	n.tryRuns[state] = run
}

func (r *tryRun) update(job *types.Job) {
	if last := r.newest[job.Name]; last == nil || !job.Created.Before(last.Created) {
		r.newest[job.Name] = job
	}
	if job.Status.Done() {
		delete(r.unfinished, job.ID)
	} else {
		r.unfinished[job.ID] = true
	}
}

// jobs leaves out the job of an unusable tasks file once real jobs have been run in its place.
func (r *tryRun) jobs() (jobs []types.Job) {
	for _, job := range r.newest {
		if job.Name != UnusableFileJob || len(r.newest) == 1 {
			jobs = append(jobs, *job)
		}
	}
	return jobs
}

// notTried names the required jobs that nobody has asked for.
func (r *tryRun) notTried() (names []string) {
	for _, j := range r.required {
		if r.newest[j.Name] == nil {
			names = append(names, string(j.Name))
		}
	}
	return names
}

// reportStatus queues the commit status of a state, unless that is the one that was sent last.
func (n *Notifications) reportStatus(state types.RepoState) {
	var jobs []types.Job
	var notTried []string
	if !state.IsTry() {
		jobs = n.options.Planner.EffectiveJobsAt(state.Repo, state.Commit)
	} else if run := n.tryRuns[state]; run != nil {
		jobs = run.jobs()
		notTried = run.notTried()
		n.noteReported(state, run)
	}
	if len(jobs) == 0 {
		return
	}
	notice, pending := n.options.Outbox.Report(state, jobs, notTried...)
	// The host limits the calls an hour, so a commit that is only backfilled gets no status until it has a verdict.
	worthACall := !pending || state.IsTry() || n.isHead(state)
	if worthACall && n.lastStatus[state] != notice.Body {
		n.lastStatus[state] = notice.Body
		n.options.Writer.AddNotices(notice)
		if forHead := n.options.Outbox.CopyForPullRequest(state, notice); forHead != nil {
			n.options.Writer.AddNotices(forHead)
		}
	}
	// This bounds the memory. At worst, some statuses are then sent a second time.
	if len(n.lastStatus) > history.MaxCommits {
		clear(n.lastStatus)
	}
}

// noteReported forgets a run that has ended, unless its status may be revised. That is only so for the run that has
// last set the status of its commit.
func (n *Notifications) noteReported(state types.RepoState, run *tryRun) {
	place := types.RepoState{Repo: state.Repo, Commit: state.Commit}
	delete(n.revisable, place)
	if len(run.unfinished) > 0 {
		return
	}
	delete(n.tryRuns, state)
	if state.Patch.Merge.Commit != "" && slices.ContainsFunc(run.jobs(), func(j types.Job) bool { return j.Status == types.JobFailure }) {
		if len(n.revisable) >= maxRevisable {
			clear(n.revisable)
		}
		n.revisable[place] = endedRun{run, state}
	}
}

// JobRevised sets a commit status again, because it has turned out that the failure of a try job is not its change's.
func (n *Notifications) JobRevised(job *types.Job) {
	if ended := n.revisable[types.RepoState{Repo: job.Repo, Commit: job.Commit}]; ended.state == job.RepoState && n.tryRuns[job.RepoState] == nil {
		n.tryRuns[job.RepoState] = ended.tryRun
	}
	if run := n.tryRuns[job.RepoState]; run != nil {
		run.update(job)
		n.reportStatus(job.RepoState)
	}
}

func (n *Notifications) isHead(state types.RepoState) bool {
	return slices.ContainsFunc(n.options.Repos.Snapshot(state.Repo).Branches, func(b repowatch.Branch) bool { return b.Head == state.Commit })
}
