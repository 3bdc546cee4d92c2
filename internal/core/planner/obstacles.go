package planner

import (
	"cmp"
	"fmt"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Obstacle says why a task that a head needs will not run as things stand.
type Obstacle struct {
	Repo   types.Repo     `json:"repo"`
	Commit types.CommitID `json:"commit"`
	Task   types.TaskName `json:"task"`
	Cause  string         `json:"cause"`
}

// SetRefusal holds a task back at every commit with the same tasks file, since
// its executor would refuse it there too. An empty cause lets it go again.
func (p *Planner) SetRefusal(name types.Repo, t *spec.Task, cause string) {
	for _, g := range p.repo(name).graphs {
		if g.file.Task(t.Name) == t && g.refusals[t] != cause {
			g.refusals[t] = cause
			p.markAllStale()
		}
	}
}

// Defines reports whether a commit or a job of the repository still has that very definition.
func (p *Planner) Defines(name types.Repo, t *spec.Task) bool {
	for file := range p.repo(name).graphs {
		if file.Task(t.Name) == t {
			return true
		}
	}
	return false
}

// Obstacles lists the tasks at a repository's heads that wait in vain.
func (p *Planner) Obstacles(name types.Repo) []Obstacle {
	var obstacles []Obstacle
	for _, c := range p.repo(name).commits {
		if !c.Head || c.File == nil {
			continue
		}
		for _, t := range c.File.Tasks {
			r := c.runsOf(t)
			if c.priorities[t.Index] == 0 || r.passes > 0 || r.active > 0 || r.exhausted {
				continue
			}
			if cause := c.causeOfWait(t); cause != "" {
				obstacles = append(obstacles, Obstacle{Repo: name, Commit: c.ID, Task: t.Name, Cause: cause})
			}
		}
	}
	return obstacles
}

func (c *commit) causeOfWait(t *spec.Task) string {
	if t.HeadOnly && c.superseded(t) {
		return "it is head_only, and a newer commit takes its place"
	}
	blocker := c.routeTo(t).blockedBy
	if blocker == nil {
		return ""
	}
	cause := cmp.Or(c.graph.refusals[blocker], c.graph.shapes[blocker.Index].obstacle)
	if rule := c.skippedBy(blocker); rule != nil {
		cause = fmt.Sprintf("the skip rule %q holds it back", rule.name)
	}
	switch {
	case blocker == t:
		return cause
	case c.runsOf(blocker).exhausted:
		return fmt.Sprintf("its dependency %q did not succeed", blocker.Name)
	}
	return fmt.Sprintf("its dependency %q cannot run: %s", blocker.Name, cause)
}

// HasWork reports whether a candidate waits that some machine of the pool may yet take.
func (p *Planner) HasWork(pool types.Pool) bool {
	p.refresh()
	for _, s := range p.shapes {
		for _, q := range s.queues {
			if len(q) > 0 && s.pool.name == pool && s.obstacle == "" && !s.pool.paused {
				return true
			}
		}
	}
	return false
}
