package planner

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Job returns an unfinished job that is not regular, or any regular job of a scheduled commit.
func (p *Planner) Job(id types.JobID) (types.Job, bool) {
	if _, job := p.requestWith(id); job != nil {
		return *job, true
	}
	if c, j := p.regularJob(id); c != nil {
		return c.record(j), true
	}
	return types.Job{}, false
}

// OpenJobs returns the unfinished jobs that are not regular, oldest first. They remain the planner's.
func (p *Planner) OpenJobs() (jobs []*types.Job) {
	for _, r := range p.requests {
		jobs = append(jobs, r.jobs...)
	}
	slices.SortFunc(jobs, func(a, b *types.Job) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return jobs
}

func (p *Planner) requestWith(id types.JobID) (*request, *types.Job) {
	for _, r := range p.requests {
		for _, job := range r.jobs {
			if job.ID == id {
				return r, job
			}
		}
	}
	return nil, nil
}

func (p *Planner) regularJob(id types.JobID) (*commit, *spec.Job) {
	for _, r := range p.repos {
		for _, c := range r.commits {
			if c.File == nil || c.Role != history.Scheduled || !strings.HasPrefix(string(id), c.ID.Short()) {
				continue
			}
			for _, j := range c.File.Jobs {
				if j.Applies(c.OnMain) && types.RegularJobID(r.name, c.ID, j.Name) == id {
					return c, j
				}
			}
		}
	}
	return nil, nil
}

// CancelJob ends an unfinished job. It returns those of its unfinished tasks that
// no other job needs, now marked as canceled: the caller has them stopped.
func (p *Planner) CancelJob(now time.Time, id types.JobID, by types.Actor, reason string) (canceled types.Job, stop []*types.Task) {
	var s *scope
	var j *spec.Job
	var needed func(*spec.Task) bool
	end := func(job *types.Job) {
		job.CanceledBy, job.Detail = by, reason
		p.setStatus(now, job, types.JobCanceled)
		canceled = *job
	}
	if r, job := p.requestWith(id); job != nil {
		end(job)
		r.jobs = slices.DeleteFunc(r.jobs, func(other *types.Job) bool { return other == job })
		p.markRequestStale(r)
		s, j, needed = &r.scope, r.graph.file.Job(job.Name), r.needs
	} else if c, regular := p.regularJob(id); c != nil && !c.record(regular).Status.Done() {
		if c.job(regular) == nil {
			c.setJob(regular, c.newJob(regular))
		}
		end(c.job(regular))
		p.prioritize(c)
		s, j, needed = &c.scope, regular, func(t *spec.Task) bool { return c.priorities[t.Index] > 0 }
	} else {
		return canceled, nil
	}
	for _, t := range j.Tasks {
		for _, a := range s.runsOf(t).attempts {
			if !a.Status.Done() && a.ForcedJob == s.forcedJob && a.CanceledBy == "" && !needed(t) {
				a.CanceledBy, stop = by, append(stop, a.Task)
				p.changes.task(a.Task)
			}
		}
	}
	return canceled, stop
}

// CancelLeftover marks an unfinished task as canceled, if the forced, try or periodic jobs that it was for have all ended.
func (p *Planner) CancelLeftover(id types.TaskID, by types.Actor) bool {
	a := p.attempts[id]
	if a == nil || a.Purpose != types.PurposeRequest || a.Status.Done() || a.CanceledBy != "" || a.request != nil && a.request.needs(a.spec) {
		return false
	}
	a.CanceledBy = by
	p.changes.task(a.Task)
	return true
}

// IsOfJob reports whether a task is one of a job's. It may be, if its definition is not known.
func (p *Planner) IsOfJob(id types.TaskID, name types.JobName) bool {
	a := p.attempts[id]
	return a != nil && (a.spec == nil || slices.ContainsFunc(a.spec.Jobs, func(j *spec.Job) bool { return j.Name == name }))
}

func (r *request) needs(t *spec.Task) bool {
	return slices.ContainsFunc(r.jobs, func(job *types.Job) bool {
		return slices.ContainsFunc(t.Jobs, func(j *spec.Job) bool { return j.Name == job.Name })
	})
}

// Stuck reports whether an unfinished job that is not regular has nothing under way, and cannot end as things stand.
func (p *Planner) Stuck(id types.JobID) bool {
	r, job := p.requestWith(id)
	if job == nil {
		return false
	}
	tasks := r.graph.file.Job(job.Name).Tasks
	return !slices.ContainsFunc(tasks, func(t *spec.Task) bool { return r.runsOf(t).active > 0 }) &&
		slices.ContainsFunc(tasks, func(t *spec.Task) bool { return r.runsOf(t).passes == 0 && r.routeTo(t).blockedBy != nil })
}
