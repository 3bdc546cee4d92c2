package window

import (
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/score"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// FindJob returns the scheduled commit and the definition of a regular job, or nil and nil.
func (s *Set) FindJob(id types.JobID) (*Commit, *spec.Job) {
	for c := range s.Commits() {
		// The ID of a regular job starts with its commit's, which rules out most commits cheaply.
		if c.File == nil || !strings.HasPrefix(string(id), c.ID.Short()) {
			continue
		}
		for _, j := range c.File.Jobs {
			if c.hasJob(j) && types.RegularJobID(c.State().Repo, c.ID, j.Name) == id {
				return c, j
			}
		}
	}
	return nil, nil
}

// RestoreJobs takes over the stored records of regular jobs at commits in the
// windows, and brings them up to date. It ignores all other jobs, and known ones.
// The commits' attempts must have been restored first.
func (s *Set) RestoreJobs(now time.Time, jobs []*types.Job) {
	var commits []*Commit
	seen := map[*Commit]bool{}
	for _, job := range jobs {
		c := s.Commit(job.RepoState)
		if job.Kind != types.JobRegular || c == nil || c.File == nil {
			continue
		}
		j := c.File.Job(job.Name)
		if j == nil || c.HasRecord(j) {
			continue
		}
		c.setRecord(j, job)
		if !seen[c] {
			seen[c] = true
			commits = append(commits, c)
		}
	}
	for _, c := range commits {
		c.settleAllJobs(now)
		c.prioritize()
	}
}

// Jobs returns copies of the commit's regular jobs, whether or not they have records yet.
func (c *Commit) Jobs() (jobs []types.Job) {
	if c.File == nil {
		return nil
	}
	for _, j := range c.File.Jobs {
		if c.hasJob(j) {
			jobs = append(jobs, c.Job(j))
		}
	}
	return jobs
}

// Job returns a copy of a regular job's record, or a derived record if the job has none yet.
func (c *Commit) Job(j *spec.Job) types.Job {
	job := c.record(j)
	if job == nil {
		job = c.newRecord(j)
		job.Status = c.derivedStatus(j)
	}
	return *job
}

// HasRecord reports whether a regular job has a record.
func (c *Commit) HasRecord(j *spec.Job) bool { return c.record(j) != nil }

// HasAnyRecord reports whether the commit has had an attempt, or has the record of a job.
func (c *Commit) HasAnyRecord() bool { return c.Tried() || c.jobs != nil }

// EffectiveStatus is a job's status, except that it is a success once all of its
// tasks have passed. A failed job stays failed in its record even then, as after a forced run.
func (c *Commit) EffectiveStatus(j *spec.Job) types.JobStatus {
	status := c.derivedStatus(j)
	if job := c.record(j); job != nil && status != types.JobSuccess {
		return job.Status
	}
	return status
}

// CancelJob cancels an unfinished regular job. It returns a copy of the job, and its
// unfinished attempts that no other job needs.
func (c *Commit) CancelJob(now time.Time, j *spec.Job, by types.Actor, reason string) (types.Job, []*scope.Attempt) {
	if !c.HasRecord(j) {
		c.setRecord(j, c.newRecord(j))
	}
	job := c.record(j)
	job.CanceledBy, job.Detail = by, reason
	c.repo.changes.SetJobStatus(now, job, types.JobCanceled)
	c.prioritize()
	return *job, c.Unneeded(j, func(t *spec.Task) bool { return c.Priority(t) > 0 })
}

// SettleJobsOf brings the regular jobs that need a task up to date, after the task was
// recounted. Jobs without a record get one.
func (c *Commit) SettleJobsOf(now time.Time, t *spec.Task) {
	for _, j := range t.Jobs {
		if !c.HasRecord(j) && c.hasJob(j) {
			c.setRecord(j, c.newRecord(j))
			c.repo.changes.AddJob(c.record(j))
		}
	}
	c.settleJobs(now, t.Jobs)
}

func (c *Commit) settleAllJobs(now time.Time) {
	if c.jobs != nil {
		c.settleJobs(now, c.File.Jobs)
	}
}

// settleJobs gives the records of some jobs the status that follows from their tasks.
func (c *Commit) settleJobs(now time.Time, jobs []*spec.Job) {
	needsChanged := false
	for _, j := range jobs {
		job := c.record(j)
		if job == nil || c.keepsStatus(j, job) {
			continue
		}
		needed := c.needsTasks(job)
		status := c.derivedStatus(j)
		if status == types.JobFailure && job.Status != status {
			job.Detail = c.FailureDetail(j)
		}
		c.repo.changes.SetJobStatus(now, job, status)
		if status == types.JobSuccess {
			job.Detail = c.AllowedFailureDetail(j)
		}
		needsChanged = needsChanged || needed != c.needsTasks(job)
	}
	if needsChanged {
		c.prioritize()
	}
}

// keepsStatus reports whether a job has ended for a reason that still holds. A later
// pass does not reopen a failed job. Only the loss of the results behind its status
// does, or a result for a task that had only had mishaps.
func (c *Commit) keepsStatus(j *spec.Job, job *types.Job) bool {
	switch job.Status {
	case types.JobSuccess:
		return !slices.ContainsFunc(j.Tasks, func(t *spec.Task) bool { return c.Runs(t).Passes() == 0 })
	case types.JobMishap:
		return slices.ContainsFunc(c.DecidingTasks(j), func(t *spec.Task) bool { return c.Runs(t).EndedInMishaps() })
	case types.JobFailure:
		return slices.ContainsFunc(c.DecidingTasks(j), func(t *spec.Task) bool { return c.Runs(t).Exhausted() })
	}
	return job.CanceledBy != ""
}

// needsTasks reports whether a regular job, whose record may be nil, counts towards the priority of its tasks.
func (c *Commit) needsTasks(job *types.Job) bool {
	if job == nil {
		return true
	}
	failed := job.Status == types.JobFailure || job.Status == types.JobMishap
	return job.CanceledBy == "" && (!failed || !c.repo.options.FailFast)
}

// prioritize works out the tasks' priorities again, and marks the series stale whose priority has changed.
func (c *Commit) prioritize() {
	file := c.TasksFile()
	if file == nil {
		return
	}
	before := c.priorities
	c.priorities = file.Priorities(c.OnMain, c.Branches...)
	if slices.ContainsFunc(c.jobs, func(job *types.Job) bool { return !c.needsTasks(job) }) {
		c.priorities = score.Priorities(c.File, func(j *spec.Job) bool { return j.Applies(c.OnMain, c.Branches...) && c.needsTasks(c.record(j)) })
	}
	for i, priority := range before {
		if priority != c.priorities[i] {
			file.Series(c.File.Tasks[i]).MarkStale()
		}
	}
}

// hasJob reports whether the commit gets a job without anyone asking for it.
func (c *Commit) hasJob(j *spec.Job) bool {
	return c.Role == history.Scheduled && j.Applies(c.OnMain, c.Branches...)
}

// derivedStatus is the status that follows from a job's tasks. A job that its branch has left behind would never end, and
// so counts as canceled until such a branch returns.
func (c *Commit) derivedStatus(j *spec.Job) types.JobStatus {
	status := c.JobStatus(j, c.IsSuperseded)
	if status == types.JobInProgress && j.Branches != nil && !j.Applies(c.OnMain, c.Branches...) {
		return types.JobCanceled
	}
	return status
}

func (c *Commit) record(j *spec.Job) *types.Job {
	if c.jobs == nil {
		return nil
	}
	return c.jobs[j.Index]
}

func (c *Commit) setRecord(j *spec.Job, job *types.Job) {
	if c.jobs == nil {
		c.jobs = make([]*types.Job, len(c.File.Jobs))
	}
	c.jobs[j.Index] = job
}

func (c *Commit) newRecord(j *spec.Job) *types.Job {
	return &types.Job{
		ID: types.RegularJobID(c.State().Repo, c.ID, j.Name), RepoState: c.State(), Name: j.Name,
		Kind: types.JobRegular, Status: types.JobInProgress, Created: c.Time,
	}
}
