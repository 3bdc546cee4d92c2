package evidence

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
)

// maxRunsWithoutResult is how many whole runs at one commit may end without a result for a test that is known
// to be there, as when something else crashes first. The commit then counts as one where the test cannot run.
const maxRunsWithoutResult = 2

// Probe tells the search whether a task can run at a commit. The task may be nil.
func Probe(c *window.Commit, t *spec.Task) search.Probe {
	if t != nil {
		c, t = c.SearchSite(t)
	}
	// The search starts nothing that only a trigger would, or whose jobs were canceled.
	if t == nil || c.Priority(t) == 0 {
		return search.Probe{}
	}
	route := c.RouteTo(t)
	if route.BlockedBy != nil {
		return search.Probe{}
	}
	return search.Probe{
		Testable: true, Ready: route.Next != nil, Busy: route.Busy,
		HasAttemptsLeft: !c.Runs(t).Exhausted(), Cost: route.Length,
	}
}

// Probe implements search.Prober.
func (g *Group) Probe(position int) search.Probe {
	t, _ := g.RunAt(position)
	return Probe(g.repo.Commits()[position], t)
}

// Attempts implements search.Prober.
func (g *Group) Attempts(position int) (attempts []search.Attempt) {
	for a := range attemptsOf(g.repo.Commits()[position], g.suite) {
		var t tally
		t.add(a, g.name(), a.TestResults.Find(g.name()).Status)
		result := t.inSuite
		if a.IsPartial() && !g.misleading {
			result = t.alone
		}
		if result.any() && a.ReusedFrom == "" {
			attempts = append(attempts, search.Attempt{Failed: result.onlyFailed(), Machine: a.Machine, Order: a.Order})
		}
	}
	return attempts
}

// RunAt returns the task that gives the group another result at a position, or nil if none can. It also
// reports whether a partial run of that task will do.
func (g *Group) RunAt(position int) (t *spec.Task, partial bool) {
	view := &g.commits[position]
	if view.lacks || view.blind {
		return nil, false
	}
	if t := g.shardToRuleOutRename(position); t != nil {
		return t, false
	}
	if t := g.partialTask(position); t != nil && !g.needsWholeFailure(position) {
		return t, true
	}
	return g.wholeTask(position), false
}

// candidates returns the tasks of the suite that can run at a position. The tests' last known shard
// comes first, because a test seldom moves.
func (g *Group) candidates(position int) (tasks []*spec.Task) {
	c := g.repo.Commits()[position]
	for _, t := range tasksOf(c, g.suite) {
		switch {
		case !Probe(c, t).Testable:
		case t.Name == g.home:
			tasks = slices.Insert(tasks, 0, t)
		default:
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// partialTask returns a task whose rerun command can test the group at a position, or nil. Any shard will do.
func (g *Group) partialTask(position int) *spec.Task {
	if g.misleading || g.unselectable || g.commits[position].notSelected {
		return nil
	}
	for _, t := range g.candidates(position) {
		if t.Rerun != nil {
			return t
		}
	}
	return nil
}

// wholeTask returns the task that has run the tests at a position or, if none has, the next shard that may hold them.
func (g *Group) wholeTask(position int) (untried *spec.Task) {
	c := g.repo.Commits()[position]
	for _, t := range g.candidates(position) {
		with, without := g.countRuns(c.Runs(t))
		switch {
		case with > 0 && without < maxRunsWithoutResult:
			return t
		case with == 0 && without == 0 && untried == nil && !g.commits[position].inSuite.any():
			untried = t
		}
	}
	return untried
}

// countRuns counts the whole runs that have passed or failed, with and without a result for the tests.
func (g *Group) countRuns(runs *scope.Runs) (with, without int) {
	for _, a := range runs.Whole() {
		switch {
		case !a.IsEvidence():
		case a.TestResults.Find(g.name()).Status > testresult.Skipped:
			with++
		default:
			without++
		}
	}
	return with, without
}
