package verdict

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// maxSelectionBytes bounds the names and selectors of a partial run. They go into its record and onto its command
// line, which on Windows ends at 32,767 characters.
const maxSelectionBytes = 24 << 10

// TestsToRetry returns the tests that the next attempt at a task runs, or nil if it runs the whole command.
//
// A retry is partial if the last whole run has failed only in tests, and every partial run
// here so far has failed again. After any other outcome only the whole command can settle the task.
func TestsToRetry(t *spec.Task, runs *scope.Runs) []types.SelectedTest {
	if t.Rerun == nil || runs.Passes() > 0 {
		return nil
	}
	whole := runs.LastWholeResult()
	if whole == nil || !whole.FailedOnlyInTests() {
		return nil
	}
	failed := whole.UnmutedFailures()
	didNotRepeat := func(a *scope.Attempt) bool {
		hasEnded := a.IsEvidence() || a.Reason == types.ReasonNoTestsRan
		isAbout := slices.ContainsFunc(failed, func(test testresult.Test) bool { return a.Selected(test.Name) })
		return hasEnded && isAbout && !a.RepeatedAFailure()
	}
	if slices.ContainsFunc(runs.Partial(), didNotRepeat) {
		return nil
	}
	return Select(failed)
}

// Select returns the selection that runs some tests, or nil if a partial run cannot be asked for them.
func Select(tests []testresult.Test) (selection []types.SelectedTest) {
	bytes := 0
	for _, test := range tests {
		bytes += len(test.Name) + len(test.Selector)
		if test.Selector == "" || bytes > maxSelectionBytes {
			return nil
		}
		selection = append(selection, types.SelectedTest{Name: test.Name, Selector: test.Selector})
	}
	return selection
}
