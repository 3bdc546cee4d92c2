package planner

import (
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Demand is the tasks that ask the same of a machine.
type Demand struct {
	Dimensions types.Dimensions
	Resources  types.Resources
	// Waiting counts the runs for which only a machine is missing, and Backfill those of them that can wait.
	Waiting, Backfill, Running int
	// Since is when the oldest of the others became due.
	Since    time.Time
	Obstacle string
}

// Demands returns one for each shape of task that a tasks file has. It looks at every task of every commit.
func (p *Planner) Demands(now time.Time) []Demand {
	p.refresh()
	p.now = now
	demands := map[*shape]*Demand{}
	for _, s := range p.shapes {
		d := &Demand{Dimensions: s.dimensions, Resources: s.key.resources, Obstacle: s.obstacle, Waiting: len(s.queues[requestClass])}
		demands[s] = d
		for _, q := range s.queues {
			for _, c := range q {
				if due := p.dueSince(c); c.purpose != types.PurposeBackfill && (d.Since.IsZero() || due.Before(d.Since)) {
					d.Since = due
				}
			}
		}
		for _, c := range s.queues[searchClass] {
			if at := c.scope.commit; at.Role != history.Scheduled || !at.due(c.task) { // else it is counted below
				d.Waiting++
			}
		}
	}
	for c, t := range p.dueTasks {
		d := demands[c.graph.shapes[t.Index]]
		if d.Waiting++; c.cells[t.Index].owner != nil && c.cells[t.Index].owner.commit != c {
			d.Backfill++
		}
	}
	for _, a := range p.attempts {
		if !a.Status.Done() && a.spec != nil {
			if d := demands[p.shapes[keyOf(p.memoryRetry(a.spec).DimensionsFor(a.spec, a.Resources.MemoryBytes), a.Resources)]]; d != nil {
				d.Running++
			}
		}
	}
	var all []Demand
	for _, d := range demands {
		all = append(all, *d)
	}
	return all
}

// dueTasks yields the regular tasks for which only a machine is missing.
func (p *Planner) dueTasks(yield func(*commit, *spec.Task) bool) {
	for _, r := range p.repos {
		for _, c := range r.commits {
			if c.Role != history.Scheduled || c.File == nil {
				continue
			}
			for _, t := range c.File.Tasks {
				if c.priorities[t.Index] > 0 && c.due(t) && (!t.HeadOnly || !c.superseded(t)) && !yield(c, t) {
					return
				}
			}
		}
	}
}

// Backlog counts the tasks for which only a machine is missing. Those that are Stranded fit none that their pool has.
// Refused is not part of it: those are the tasks of the main branches' heads that the executor would not take.
type Backlog struct{ Tasks, Stranded, Refused int }

// Backlogs returns each pool's. It looks at every task of every commit.
func (p *Planner) Backlogs() map[types.Pool]Backlog {
	p.refresh()
	counts := map[*shape]int{}
	for c, t := range p.dueTasks {
		counts[c.graph.shapes[t.Index]]++
	}
	for _, s := range p.shapes {
		counts[s] += len(s.queues[requestClass])
	}
	backlogs := map[types.Pool]Backlog{}
	for s, count := range counts {
		b := backlogs[s.pool.name]
		if b.Tasks += count; s.obstacle != "" {
			b.Stranded += count
		}
		backlogs[s.pool.name] = b
	}
	for _, r := range p.repos {
		for _, c := range r.commits {
			if !c.Head || !c.OnMain || c.graph == nil {
				continue
			}
			for t, cause := range c.graph.refusals {
				if b := backlogs[t.Dimensions.Pool()]; cause != "" {
					b.Refused++
					backlogs[t.Dimensions.Pool()] = b
				}
			}
		}
	}
	return backlogs
}

// Fitting returns, for each demand, the machines that could serve it once idle.
func Fitting(machines []types.Machine, demands []Demand) [][]types.MachineID {
	m, fitting := newMatcher(machines), make([][]types.MachineID, len(demands))
	for i, d := range demands {
		for _, machine := range m.groupOf(newShape(d.Dimensions, d.Resources)).machines {
			fitting[i] = append(fitting[i], machine.ID)
		}
	}
	return fitting
}
