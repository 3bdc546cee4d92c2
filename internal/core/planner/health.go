package planner

import (
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Health is how a branch stands.
type Health struct {
	// Jobs counts the head's regular jobs, but for those left to a newer commit, and Passed those that pass there.
	Jobs, Passed int
	// Canceled names those that somebody canceled there.
	Canceled []types.JobName
	// Verdicts holds the newest finished run of each of them on the branch, where there is one.
	Verdicts []types.Job
	// Failures are the head's tasks whose newest result on the branch is a failure.
	Failures []Failure
}

// Failure is a failed attempt.
type Failure struct {
	Task    types.TaskName
	Attempt types.TaskID
	Commit  types.CommitID
}

// HealthOf goes back from a head along first parents, since where commits come
// faster than results the head's own are seldom in. A branch other than main is
// judged by its own commits alone, if it has any.
func (p *Planner) HealthOf(name types.Repo, head, main types.CommitID) (h Health) {
	r := p.repo(name)
	top := r.byID[head]
	if top == nil || top.File == nil {
		return h
	}
	shared := map[*commit]bool{}
	for c := r.byID[main]; c != nil && head != main; c = c.firstParent() {
		shared[c] = true
	}
	var line []*commit
	for c := top; c != nil && (c == top || !shared[c]); c = c.firstParent() {
		if c.File != nil {
			line = append(line, c)
		}
	}
	for _, j := range top.File.Jobs {
		if j.Applies(top.OnMain) {
			h.judgeJob(j, line)
		}
	}
	for _, t := range top.File.Tasks {
		h.judgeTask(t, line)
	}
	return h
}

func (c *commit) firstParent() *commit {
	if len(c.parents) == 0 || c.parents[0].ID != c.Parents[0] {
		return nil
	}
	return c.parents[0]
}

func (h *Health) judgeJob(j *spec.Job, line []*commit) {
	file := line[0].File
	for i, c := range line {
		there := j
		if c.File != file {
			there = c.File.Job(j.Name)
		}
		if there == nil || i > 0 && c.job(there) == nil {
			continue
		}
		status := c.standingStatus(there)
		if i == 0 && (status != types.JobCanceled || c.record(there).CanceledBy != "") {
			if h.Jobs++; status == types.JobCanceled {
				h.Canceled = append(h.Canceled, j.Name)
			}
		}
		if i == 0 && status == types.JobSuccess {
			h.Passed++
		}
		if status.Done() && status != types.JobCanceled {
			job := c.record(there)
			job.Status = status
			h.Verdicts = append(h.Verdicts, job)
			return
		}
	}
}

func (h *Health) judgeTask(t *spec.Task, line []*commit) {
	for _, c := range line {
		there := t
		if c.File != line[0].File {
			there = c.task(t.Name)
		}
		if there == nil {
			continue
		}
		if r := c.runsOf(there); r.passes > 0 {
			return
		} else if r.failures > 0 {
			h.Failures = append(h.Failures, Failure{Task: t.Name, Attempt: r.telling().ID, Commit: c.ID})
			return
		}
	}
}

// standingStatus is a job's status, but that it passes once all of its tasks have, as after a forced run.
func (c *commit) standingStatus(j *spec.Job) types.JobStatus {
	status := c.statusOf(j)
	if job := c.job(j); job != nil && status != types.JobSuccess {
		return job.Status
	}
	return status
}

// StandingJobsAt is JobsAt, but that a job passes once all of its tasks have, as after a forced run.
func (p *Planner) StandingJobsAt(name types.Repo, id types.CommitID) []types.Job {
	jobs, c := p.JobsAt(name, id), p.commitOf(types.RepoState{Repo: name, Commit: id})
	for i, job := range jobs {
		jobs[i].Status = c.standingStatus(c.File.Job(job.Name))
	}
	return jobs
}
