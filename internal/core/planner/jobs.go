package planner

import (
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// AddJob adds an unfinished forced, try or periodic job, with the tasks file of its state.
// A job with no Version yet is new, and becomes one of the changes. The stored attempts
// that it can share must be restored before the next round.
func (p *Planner) AddJob(now time.Time, job *types.Job, file *spec.File) error {
	return p.requests.AddJob(now, job, file)
}

// Job returns a copy of an unfinished forced, try or periodic job, or of any regular job of a scheduled commit.
func (p *Planner) Job(id types.JobID) (types.Job, bool) {
	if _, job := p.requests.FindJob(id); job != nil {
		return *job, true
	}
	if c, j := p.windows.FindJob(id); c != nil {
		return c.Job(j), true
	}
	return types.Job{}, false
}

// OpenJobs returns the unfinished forced, try and periodic jobs, oldest first. The caller must not change them.
func (p *Planner) OpenJobs() []*types.Job { return p.requests.Jobs() }

// JobsAt returns the regular jobs of a scheduled commit, whether or not they have a record yet.
func (p *Planner) JobsAt(name types.Repo, id types.CommitID) []types.Job {
	if c := p.windows.Commit(types.RepoState{Repo: name, Commit: id}); c != nil {
		return c.Jobs()
	}
	return nil
}

// EffectiveJobsAt is like JobsAt, except that a job is a success once all of its
// tasks have passed. Its record stays failed if they pass only in a forced run.
func (p *Planner) EffectiveJobsAt(name types.Repo, id types.CommitID) []types.Job {
	c := p.windows.Commit(types.RepoState{Repo: name, Commit: id})
	if c == nil {
		return nil
	}
	jobs := c.Jobs()
	for i, job := range jobs {
		jobs[i].Status = c.EffectiveStatus(c.File.Job(job.Name))
	}
	return jobs
}

// CancelJob ends an unfinished job and returns a copy of it, or the zero Job if there
// is none. It also returns the job's unfinished attempts that no other job needs. They
// are marked as canceled, and the caller must stop them.
func (p *Planner) CancelJob(now time.Time, id types.JobID, by types.Actor, reason string) (canceled types.Job, stop []*types.Task) {
	var unneeded []*scope.Attempt
	if r, job := p.requests.FindJob(id); job != nil {
		canceled, unneeded = r.CancelJob(now, job, by, reason)
	} else if c, j := p.windows.FindJob(id); c != nil && !c.Job(j).Status.Done() {
		canceled, unneeded = c.CancelJob(now, j, by, reason)
	}
	return canceled, p.ledger.Cancel(unneeded, by)
}

// Stuck reports whether an unfinished forced, try or periodic job has nothing under way, and cannot end as things stand.
func (p *Planner) Stuck(id types.JobID) bool {
	r, job := p.requests.FindJob(id)
	return job != nil && r.IsStuck(job)
}
