package evidence

import (
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Failure is one way in which a task fails: in a test, or as a whole if Test is empty.
type Failure struct {
	Task types.TaskName
	Test types.TestName
}

// FailuresIn returns the ways in which a task has failed. There are none if it has passed, or has no result.
func FailuresIn(t *spec.Task, runs *scope.Runs) (failures []Failure) {
	if runs.Passes() > 0 || runs.Failures() == 0 {
		return nil
	}
	last := runs.LastWholeResult()
	if last != nil {
		for _, test := range last.UnmutedFailures() {
			failures = append(failures, Failure{t.Name, test.Name})
		}
	}
	if len(failures) == 0 || !last.FailedOnlyInTests() {
		failures = append(failures, Failure{Task: t.Name})
	}
	return failures
}

// presence says whether a commit has a Failure.
type presence int

const (
	unknown presence = iota
	absent
	present
)

// presenceAt counts a failure only once the task has used up its attempts, since until then it may be chance.
func (f Failure) presenceAt(c *window.Commit) presence {
	c = c.Origin(f.Task)
	tasks := tasksOf(c, spec.SuiteOf(f.Task))
	if t := c.Task(f.Task); f.Test == "" && t != nil {
		tasks = []*spec.Task{t} // a test may move to another shard, but each shard fails as a whole by itself
	}
	found := absent
	for _, t := range tasks {
		runs := c.Runs(t)
		if runs.Passes() == 0 && (runs.Failures() == 0 || !runs.Exhausted()) {
			found = unknown
			continue
		}
		for _, other := range FailuresIn(t, runs) {
			if other.Test == f.Test {
				return present
			}
		}
	}
	return found
}

// SharedWith returns a commit that shows the failure to be there at c, or nil if it is not or that is not known yet.
//
// One run may stand for several commits, so c need not have a result. It is then taken to fail if both the nearest
// result before it and the later run that covers it do. The earlier alone would not do, since c may be the fix.
func (f Failure) SharedWith(repo *window.Repo, c *window.Commit) *window.Commit {
	c = c.Origin(f.Task)
	switch f.presenceAt(c) {
	case present:
		return c
	case absent:
		return nil
	case unknown:
	}
	t := c.Task(f.Task)
	if t == nil || !c.IsCoveredElsewhere(t) {
		return nil
	}
	if position, definition := c.Owner(t).Place(); definition == nil || f.presenceAt(repo.Commits()[position]) != present {
		return nil
	}
	earlier := c.FirstParent()
	for earlier != nil && f.presenceAt(earlier) == unknown {
		earlier = earlier.FirstParent()
	}
	if earlier == nil || f.presenceAt(earlier) == absent {
		return nil
	}
	return earlier.Origin(f.Task)
}
