package window

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// This file has what the rest of the planner asks about stretches, which stretches.go explains. For a task without
// paths, each answer is the commit itself.

func (c *Commit) stretchOf(t *spec.Task) *stretch {
	if c.stretches == nil {
		return nil
	}
	return c.stretches[t.Index]
}

// SharesResult reports whether some other commit has the same result for a task, by the task's paths.
func (c *Commit) SharesResult(t *spec.Task) bool { return c.stretchOf(t) != nil }

// IsRuledOut reports whether the commit changes none of a task's paths, and so has the result of an earlier commit.
func (c *Commit) IsRuledOut(t *spec.Task) bool {
	s := c.stretchOf(t)
	return s != nil && s.commits[0] != c
}

// Origin returns the last commit up to this one that has changed the paths of a task, which the commit need not define.
func (c *Commit) Origin(name types.TaskName) *Commit {
	if c.stretches != nil {
		if t := c.Task(name); t != nil && c.IsRuledOut(t) {
			return c.stretchOf(t).commits[0]
		}
	}
	return c
}

// sourceOf returns the commit that people are told a task's result comes from. That is its Origin, unless the task has
// run at a later commit up to this one.
func (c *Commit) sourceOf(t *spec.Task) *Commit {
	if !c.IsRuledOut(t) {
		return c
	}
	if a := c.Runs(t).Representative(); a != nil {
		if ranAt := c.repo.Commit(a.Commit); ranAt.position <= c.position {
			return ranAt
		}
	}
	return c.Origin(t.Name)
}

// StandsFrom returns the earlier commit whose result stands for a task here, or "" if there is none.
func (c *Commit) StandsFrom(t *spec.Task) types.CommitID { return c.idUnlessSelf(c.sourceOf(t)) }

func (c *Commit) idUnlessSelf(other *Commit) types.CommitID {
	if other == c {
		return ""
	}
	return other.ID
}

// JobOrigin returns the newest commit from which the result of one of a job's tasks stands. It is this commit unless all do.
func (c *Commit) JobOrigin(j *spec.Job) *Commit { return c.newestOver(j, c.sourceOf) }

// newestOver returns the newest of the commits that a function gives for a job's tasks. None may be newer than this one.
func (c *Commit) newestOver(j *spec.Job, commitOf func(*spec.Task) *Commit) *Commit {
	if c.stretches == nil || len(j.Tasks) == 0 {
		return c
	}
	newest := commitOf(j.Tasks[0])
	for _, t := range j.Tasks[1:] {
		if other := commitOf(t); other.position > newest.position {
			newest = other
		}
	}
	return newest
}

// listedAs returns the commit that stands for this one in the blamelists of a task, with its definition of the task.
func (c *Commit) listedAs(t *spec.Task) (*Commit, *spec.Task) {
	if s := c.stretchOf(t); s != nil && !s.headOnly {
		return s.commits[0], s.commits[0].Task(t.Name)
	}
	return c, t
}

// ListPosition returns the position of the commit that stands for this one in the blamelists of a task.
func (c *Commit) ListPosition(t *spec.Task) int {
	listed, _ := c.listedAs(t)
	return listed.position
}

// anySharing reports whether something holds for a task at this commit, or at another that has its place in the blamelists.
func (c *Commit) anySharing(t *spec.Task, holds func(*Commit, *spec.Task) bool) bool {
	s := c.stretchOf(t)
	if s == nil || s.headOnly {
		return holds(c, t)
	}
	return slices.ContainsFunc(s.commits, func(other *Commit) bool { return holds(other, other.Task(t.Name)) })
}

// DecidesHead reports whether a task's result at this commit is also its result at a head.
func (c *Commit) DecidesHead(t *spec.Task) bool {
	return c.anySharing(t, func(other *Commit, _ *spec.Task) bool { return other.Head })
}

// RegularSite returns the commit at which the regular jobs run a task to give this commit its result, with its
// definition of the task. In a stretch that is the oldest commit where the task could start, so a skip rule, a failed
// dependency or a job that does not apply moves the run to a later one. If it can start nowhere, the answer is this commit.
func (c *Commit) RegularSite(t *spec.Task) (*Commit, *spec.Task) {
	s := c.stretchOf(t)
	if s == nil || s.headOnly || c.Runs(t).Passes()+c.Runs(t).Active() > 0 {
		return c, t
	}
	for _, other := range s.commits {
		there := other.Task(t.Name)
		if other.couldWant(there) && (!other.LacksInputs(there) || other.RouteTo(there).BlockedBy == nil) {
			return other, there
		}
	}
	return c, t
}

// SearchSite is like RegularSite, for one more run that a search wants. It prefers the commit where the fewest
// dependencies have to run first.
func (c *Commit) SearchSite(t *spec.Task) (*Commit, *spec.Task) {
	s := c.stretchOf(t)
	if s == nil || s.headOnly {
		return c, t
	}
	best, shortest := c, -1
	for _, other := range s.commits {
		there := other.Task(t.Name)
		if other.Role == history.Past || other.Priority(there) == 0 {
			continue
		}
		route := other.RouteTo(there)
		if route.BlockedBy != nil || shortest >= 0 && route.Length >= shortest {
			continue
		}
		best, shortest = other, route.Length
		if shortest <= 1 {
			break
		}
	}
	return best, best.Task(t.Name)
}
