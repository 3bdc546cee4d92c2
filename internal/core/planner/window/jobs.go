package planner

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// statusOf derives a job's status: the worst of its tasks' best results.
func (s *scope) statusOf(j *spec.Job) types.JobStatus {
	var failed, waiting, superseded bool
	for _, t := range j.Tasks {
		switch r := s.runsOf(t); {
		case r.result != nil:
		case r.exhausted && !r.exited:
			return types.JobMishap
		case r.exhausted:
			failed = true
		case r.passes > 0:
		case t.HeadOnly && r.active == 0 && s.commit != nil && s.commit.superseded(t):
			superseded = true
		default:
			waiting = true
		}
	}
	switch {
	case failed:
		return types.JobFailure
	case waiting:
		return types.JobInProgress
	case superseded:
		return types.JobCanceled
	}
	return types.JobSuccess
}

// upholds reports whether the tasks still bear out a finished job's status. A
// later pass does not reopen a failed job; only the loss of the results does.
func (c *commit) upholds(j *spec.Job, job *types.Job) bool {
	switch job.Status {
	case types.JobSuccess:
		return !slices.ContainsFunc(j.Tasks, func(t *spec.Task) bool { return c.runsOf(t).passes == 0 })
	case types.JobFailure, types.JobMishap:
		return slices.ContainsFunc(j.Tasks, func(t *spec.Task) bool { return c.runsOf(t).exhausted })
	}
	return job.CanceledBy != ""
}

func (p *Planner) setStatus(now time.Time, job *types.Job, status types.JobStatus) {
	if job.Status == status {
		return
	}
	job.Status, job.Finished = status, time.Time{}
	if status.Done() {
		job.Finished = now
	}
	p.changes.job(job)
}

// settleJobsOf gives the regular jobs that need an attempt a record, and brings it up to date.
func (p *Planner) settleJobsOf(now time.Time, a *attempt) {
	c := a.commit
	for _, j := range a.spec.Jobs {
		if c.job(j) == nil && c.Role == history.Scheduled && j.Applies(c.OnMain) {
			c.setJob(j, c.newJob(j))
			p.changes.job(c.job(j))
		}
	}
	p.settle(now, c, a.spec.Jobs)
}

func (p *Planner) settleJobs(now time.Time, c *commit) {
	if c.jobs != nil {
		p.settle(now, c, c.File.Jobs)
	}
}

func (p *Planner) settle(now time.Time, c *commit, jobs []*spec.Job) {
	withdrawn := false
	for _, j := range jobs {
		if job := c.job(j); job != nil && !c.upholds(j, job) {
			needed := p.needsTasks(job)
			p.setStatus(now, job, c.statusOf(j))
			withdrawn = withdrawn || needed != p.needsTasks(job)
		}
	}
	if withdrawn {
		p.prioritize(c)
	}
}

// needsTasks reports whether a regular job, whose record may be nil, counts towards its tasks' priority.
func (p *Planner) needsTasks(job *types.Job) bool {
	return job == nil || job.CanceledBy == "" && (!p.settings.FailFast || job.Status != types.JobFailure && job.Status != types.JobMishap)
}

func (p *Planner) prioritize(c *commit) {
	if c.graph == nil {
		return
	}
	before := c.priorities
	c.priorities = c.graph.priorities[c.OnMain]
	if slices.ContainsFunc(c.jobs, func(job *types.Job) bool { return !p.needsTasks(job) }) {
		c.priorities = priorities(c.File, func(j *spec.Job) bool { return j.Applies(c.OnMain) && p.needsTasks(c.job(j)) })
	}
	for i, priority := range before {
		if priority != c.priorities[i] {
			p.markStale(c.graph.series[i])
		}
	}
}

func (p *Planner) restoreJobs(now time.Time, jobs []*types.Job) {
	var commits []*commit
	seen := map[*commit]bool{}
	for _, job := range jobs {
		c := p.commitOf(job.RepoState)
		if job.Kind != types.JobRegular || c == nil || c.File == nil {
			continue
		}
		if j := c.File.Job(job.Name); j != nil && c.job(j) == nil {
			c.setJob(j, job)
			if !seen[c] {
				seen[c], commits = true, append(commits, c)
			}
		}
	}
	for _, c := range commits {
		p.settleJobs(now, c)
		p.prioritize(c)
	}
}

func (c *commit) job(j *spec.Job) *types.Job {
	if c.jobs == nil {
		return nil
	}
	return c.jobs[j.Index]
}

func (c *commit) setJob(j *spec.Job, job *types.Job) {
	if c.jobs == nil {
		c.jobs = make([]*types.Job, len(c.File.Jobs))
	}
	c.jobs[j.Index] = job
}

func (c *commit) newJob(j *spec.Job) *types.Job {
	return &types.Job{
		ID: types.RegularJobID(c.state.Repo, c.ID, j.Name), RepoState: c.state, Name: j.Name,
		Kind: types.JobRegular, Status: types.JobInProgress, Created: c.Time,
	}
}

// JobsAt returns the regular jobs of a scheduled commit, whether or not they have a record yet.
func (p *Planner) JobsAt(name types.Repo, id types.CommitID) []types.Job {
	c := p.commitOf(types.RepoState{Repo: name, Commit: id})
	if c == nil || c.File == nil || c.Role != history.Scheduled {
		return nil
	}
	var jobs []types.Job
	for _, j := range c.File.Jobs {
		if j.Applies(c.OnMain) {
			jobs = append(jobs, c.record(j))
		}
	}
	return jobs
}

// record returns a copy of a job's record, or what it would be.
func (c *commit) record(j *spec.Job) types.Job {
	job := c.job(j)
	if job == nil {
		job = c.newJob(j)
		job.Status = c.statusOf(j)
	}
	return *job
}
