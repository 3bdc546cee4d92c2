package planner

import (
	"container/heap"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

type requestKey struct {
	state     types.RepoState
	forcedJob types.JobID
}

// request is the scope of a batch of isolated jobs, or of the try jobs of one patch. It is
// kept while one of its jobs or tasks is unfinished.
type request struct {
	scope
	jobs       []*types.Job
	candidates []*candidate
	stale      bool
}

// AddJob adds an unfinished forced, try or periodic job, with the tasks file of its state.
// A job with no Version yet is new, and becomes one of the changes. The stored
// tasks that it can share must be restored before the next round.
func (p *Planner) AddJob(now time.Time, job *types.Job, file *spec.File) error {
	if file == nil || file.Job(job.Name) == nil {
		return fmt.Errorf("commit %s has no job %q", job.Commit.Short(), job.Name)
	}
	key := requestKey{job.RepoState, job.TaskKey("").ForcedJob}
	if key.forcedJob == "" && !job.IsTry() {
		return fmt.Errorf("job %s is neither isolated nor of a patch", job.ID)
	}
	r := p.requests[key]
	if r == nil {
		r = &request{scope: p.newScope(p.repo(job.Repo), job.RepoState, file)}
		r.forcedJob = key.forcedJob
		p.requests[key] = r
	}
	if job.Version == 0 {
		p.changes.job(job)
	}
	if p.setStatus(now, job, r.statusOf(r.graph.file.Job(job.Name))); !job.Status.Done() {
		r.jobs = append(r.jobs, job)
	}
	p.markRequestStale(r)
	return nil
}

func (p *Planner) markRequestStale(r *request) {
	if !r.stale {
		r.stale = true
		p.staleRequests = append(p.staleRequests, r)
	}
}

func (p *Planner) settleRequest(now time.Time, r *request) {
	r.jobs = slices.DeleteFunc(r.jobs, func(job *types.Job) bool {
		p.setStatus(now, job, r.statusOf(r.graph.file.Job(job.Name)))
		return job.Status.Done()
	})
	p.markRequestStale(r)
}

func (p *Planner) rankRequest(r *request) {
	if r.state.IsTry() {
		p.growTry(r)
	}
	var candidates []*candidate
	byTask := map[*spec.Task]*candidate{}
	for _, job := range r.jobs {
		j := r.graph.file.Job(job.Name)
		priority := j.Priority
		if job.IsTry() {
			priority = spec.DefaultPriority
		}
		for _, t := range j.Tasks {
			if byTask[t] == nil && r.due(t) {
				next := t
				if r.lacksOutputs(t) {
					next = r.routeTo(t).next
				}
				if next != nil {
					byTask[t] = &candidate{
						scope: &r.scope, request: r, task: next, behalf: t.Name,
						purpose: types.PurposeRequest, class: requestClass, time: job.Created,
					}
					candidates = append(candidates, byTask[t])
				}
			}
			if c := byTask[t]; c != nil {
				c.hourly = combine(c.hourly, priority)
				if job.Created.Before(c.time) {
					c.time = job.Created
				}
			}
		}
	}
	for t, c := range byTask {
		c.base = forcedBase
		if r.jobs[0].Kind == types.JobPeriodic {
			c.base = periodicBase
		} else if r.state.IsTry() {
			c.base = tryBase
			c.hourly *= math.Pow(tryRetryFactor, float64(r.runsOf(t).failures))
		}
		p.scoreRequest(c)
	}
	replace(&r.candidates, candidates)
	p.dropIfFinished(r)
}

func (p *Planner) dropIfFinished(r *request) {
	if len(r.jobs) > 0 {
		return
	}
	for a := range r.allAttempts {
		if !a.Status.Done() {
			return
		}
	}
	delete(p.requests, requestKey{r.state, r.forcedJob})
	for a := range r.allAttempts {
		a.request = nil
		p.forgetIfUnused(a)
	}
}

func (p *Planner) scoreRequest(c *candidate) {
	c.score = (c.base + max(0, p.now.Sub(c.time).Hours())) * c.hourly
	c.rank = c.score
}

// rescore brings a queue of requests, whose order changes as they wait, up to the round's time.
func (p *Planner) rescore(q *queue) {
	for _, c := range *q {
		p.scoreRequest(c)
	}
	heap.Init(q)
}
