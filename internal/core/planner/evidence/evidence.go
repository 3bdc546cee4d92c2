// Package evidence reads the attempts in a window as evidence about single tests.
//
// It tallies each test's results at a commit, over all shards of its suite (this file), finds the flaky tests
// (flakes.go), and compares an attempt with those at earlier commits (earlier.go). It describes a failing test, and a
// task apart from its tests, to the culprit search (group.go, runs.go, culprits.go and task.go). It has no state: every
// answer follows from the attempts' records and their test results.
package evidence

import (
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// tally sums up the results of one test at one commit.
type tally struct {
	// inSuite counts the results of whole runs, and alone the results of partial ones.
	inSuite, alone counts
	// repeatedByRunner is set if the test failed and then passed within one attempt.
	repeatedByRunner bool
	// excused is set if the test passed alone, and that made the task pass.
	excused bool
	// notSelected is set if a partial run was asked to run the test, and gave no result for it.
	notSelected bool
}

type counts struct{ passes, failures int32 }

func (c counts) any() bool        { return c.passes > 0 || c.failures > 0 }
func (c counts) onlyFailed() bool { return c.passes == 0 && c.failures > 0 }
func (c counts) mixed() bool      { return c.passes > 0 && c.failures > 0 }

// tasksOf returns the tasks of a suite at a commit. There are none if its paths rule the commit out, because the
// results there are evidence about its origin.
func tasksOf(c *window.Commit, suite types.TaskName) []*spec.Task {
	if c.File == nil {
		return nil
	}
	tasks := c.File.Suite(suite)
	if len(tasks) > 0 && c.IsRuledOut(tasks[0]) {
		return nil
	}
	return tasks
}

// attemptsOf yields the attempts at all tasks of a suite at a commit.
func attemptsOf(c *window.Commit, suite types.TaskName) func(yield func(*scope.Attempt) bool) {
	return func(yield func(*scope.Attempt) bool) {
		if !c.Tried() {
			return
		}
		for _, t := range tasksOf(c, suite) {
			for _, a := range c.Runs(t).Attempts() {
				if !yield(a) {
					return
				}
			}
		}
	}
}

func tallyOf(c *window.Commit, suite types.TaskName, name types.TestName) (t tally) {
	for a := range attemptsOf(c, suite) {
		t.add(a, name, a.TestResults.Find(name).Status)
	}
	return t
}

// add counts a test's status in an attempt.
func (t *tally) add(a *scope.Attempt, name types.TestName, status testresult.Status) {
	if !a.IsEvidence() && a.Reason != types.ReasonNoTestsRan {
		return
	}
	into := &t.inSuite
	if a.IsPartial() {
		// A selector can match more tests than were asked for. Nothing is concluded from those.
		if !a.Selected(name) {
			return
		}
		into = &t.alone
		t.notSelected = t.notSelected || status <= testresult.Skipped
		t.excused = t.excused || status.IsPass() && a.Tests.Completes != ""
	}
	switch status {
	case testresult.Failed:
		into.failures++
	case testresult.Passed, testresult.Flaky, testresult.SubtestFailed:
		// A test that fails only through its subtests has no fault of its own.
		into.passes++
		t.repeatedByRunner = t.repeatedByRunner || status == testresult.Flaky
	}
}

// isFlaky reports whether the test has both passed and failed under the same conditions.
func (t tally) isFlaky() bool {
	return t.inSuite.mixed() || t.alone.mixed() || t.repeatedByRunner || t.excused
}

// failsOnlyInSuite reports whether the test has passed alone, and has only failed in the suite.
func (t tally) failsOnlyInSuite() bool {
	return t.inSuite.onlyFailed() && t.alone.passes > 0 && t.alone.failures == 0 && !t.excused
}

// failsOnlyAlone reports whether the test has only failed alone, and has only passed in the suite.
func (t tally) failsOnlyAlone() bool {
	return t.alone.onlyFailed() && t.inSuite.passes > 0 && t.inSuite.failures == 0
}
