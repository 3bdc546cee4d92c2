// Package verdict decides what an attempt's test results mean for the attempt itself, and which
// tests a retry runs (rerun.go). docs/tests.md gives the rules.
//
// A verdict is written into the attempt's record when the attempt ends, and is not worked out again.
// So the rest of the planner, and every reader of the store, sees plain successes, failures and mishaps,
// and a mute that expires does not turn old results red.
//
// # Invariant
//
// A failure becomes a pass only if every test has run, and each one that failed is muted or has passed since.
package verdict

import (
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Context is what is known around an attempt that has just ended.
type Context struct {
	// Definition and Runs are nil if the attempt belongs to no commit or request any more.
	Definition *spec.Task
	Runs       *scope.Runs
	// Mutes apply to the attempt's task.
	Mutes testresult.Mutes
	// SoundReportFails is set if a report that could be read to its end shows a failure.
	SoundReportFails bool
	// UsualTestCount returns how many tests the task had in its nearest earlier run without a failure, or 0.
	UsualTestCount func() int
	// IsKnownFlaky reports whether a test is known to fail by chance when it runs in its suite.
	IsKnownFlaky func(types.TestName) bool
}

// Judge corrects the status of an attempt that has just ended, and completes the summary of its tests.
// The attempt must have that summary to itself.
func Judge(a *scope.Attempt, c Context) {
	// A rerun command that can never start says nothing against the whole command.
	if a.IsPartial() && a.Permanent && a.Reason != types.ReasonSkipped && !a.IsEvidence() {
		a.Reason, a.Permanent = types.ReasonNoTestsRan, false
		a.Detail = "the rerun command cannot run, so the whole command takes its place: " + a.Detail
	}
	if !a.IsEvidence() {
		return
	}
	if a.IsPartial() && !ranASelectedTest(a) {
		a.Status, a.Reason, a.Permanent = types.TaskMishap, types.ReasonNoTestsRan, false
		a.Detail = "the rerun command gave no result for " + testresult.Describe(selectedNames(a)) + ", so the whole command takes its place"
		return
	}
	if a.Tests == nil {
		return
	}
	failIfReportsDo(a, c.SoundReportFails)
	noticeEarlyEnd(a, c)
	ApplyMutes(a, c.Mutes)
	switch {
	case c.Runs == nil:
	case a.IsPartial():
		judgePartialPass(a, c)
	default:
		warnOfSuiteOnlyFailures(a, c.Runs)
	}
}

func ranASelectedTest(a *scope.Attempt) bool {
	return slices.ContainsFunc(a.OnlyTests, func(test types.SelectedTest) bool {
		return a.TestResults.Find(test.Name).Status > testresult.Skipped
	})
}

// failIfReportsDo fails a command that has exited with 0 although its reports show a failure, as "pytest | tee log"
// does. A bad report, which always gives a warning, cannot overrule the exit code.
func failIfReportsDo(a *scope.Attempt, soundReportFails bool) {
	if a.Status != types.TaskSuccess || len(a.Tests.Warnings) > 0 && !soundReportFails {
		return
	}
	var cause string
	switch failed := a.TestResults.Failed(); {
	case len(failed) > 0:
		cause = testresult.Describe(testresult.Names(failed)) + " failed"
	case len(a.Tests.FirstFailures) > 0:
		// The results could not be stored, but the summary has some of them.
		cause = testresult.Describe(a.Tests.FirstFailures) + " failed"
	case len(a.Tests.Errors) > 0:
		cause = a.Tests.Errors[0] + " failed"
	case a.Tests.Incomplete && len(a.Tests.Warnings) == 0:
		cause = "the run stopped early"
	default:
		return
	}
	a.Status, a.Reason = types.TaskFailure, types.ReasonExit
	a.Detail = "the command exited with 0, but its report says that " + cause
}

// noticeEarlyEnd marks a failed run as incomplete if it seems to have stopped early, though its reports do not say so.
// A runner that is told to stop at the first failure leaves no trace of the other tests, and neither does a build tool
// that skips the modules after a failed one. Only their number shows it. A shard's number changes with each division.
func noticeEarlyEnd(a *scope.Attempt, c Context) {
	// A shell exits with 126 or 127 if it cannot start a program, and with more than that after a signal.
	// A Swarming bot gives a negative code for a crash on Windows.
	const firstCrashCode = 126
	// leastShare allows for a commit that removes a few tests.
	const leastShare = 0.9
	if !a.FailedOnlyInTests() {
		return
	}
	if a.ExitCode >= firstCrashCode || a.ExitCode < 0 {
		a.Tests.Incomplete = true
		return
	}
	if a.IsPartial() || spec.SuiteOf(a.Name) != a.Name {
		return
	}
	if count, usual := a.TestResults.Len(), c.UsualTestCount(); usual-count > 1 && float64(count) < leastShare*float64(usual) {
		a.Tests.Incomplete, a.Tests.FewerTests = true, true
		warning := fmt.Sprintf("the reports have %d tests, and had %d at the last pass; if the runner stops at a failure, tell it to go on", count, usual)
		a.Tests.Warnings = append(slices.Clip(a.Tests.Warnings), warning)
	}
}

// ApplyMutes notes which of an attempt's failed tests are muted, and makes it a success if all of them are.
// It reports whether it has changed the record. It replaces the summary rather than changing it, so that
// a shallow copy of the record stays as it was.
func ApplyMutes(a *scope.Attempt, mutes testresult.Mutes) (changed bool) {
	if a.Status != types.TaskFailure || len(mutes) == 0 || !a.FailedOnlyInTests() {
		return false
	}
	failed := testresult.Names(a.FailedTests())
	muted := slices.DeleteFunc(slices.Clone(failed), func(name types.TestName) bool { return !mutes.Cover(name) })
	if len(muted) == 0 || slices.Equal(muted, a.Tests.Muted) {
		return false
	}
	summary := *a.Tests
	summary.Muted = muted
	a.Tests = &summary
	if len(muted) == len(failed) {
		a.Status, a.Detail = types.TaskSuccess, "it passes because its only failures are muted: "+testresult.Describe(muted)
		// The pass holds only while the mutes do, so it must not stand in for a later run.
		a.ReuseKey = ""
	}
	return true
}

// judgePartialPass decides whether a partial run makes up for the failure of a whole one.
//
// A test that fails in the suite and then passes alone may be flaky. But it may just as well have been broken by
// another test that leaves something behind, and to call that a pass would be a false green. Only another whole run
// can tell. That run is saved only if the tests are known to be flaky. It is also needed if the task has outputs,
// which a command that has failed may not have made.
func judgePartialPass(a *scope.Attempt, c Context) {
	whole := c.Runs.LastWholeResult()
	if a.Status != types.TaskSuccess || a.Tests.Incomplete || whole == nil || c.Runs.Passes() > 0 || !whole.FailedOnlyInTests() {
		return
	}
	failed := testresult.Names(whole.UnmutedFailures())
	if !all(failed, func(name types.TestName) bool { return a.TestResults.Find(name).Status.IsPass() }) {
		return
	}
	if len(c.Definition.Outputs)+len(c.Definition.OutputPatterns) == 0 && whole.Outputs.IsEmpty() && all(failed, c.IsKnownFlaky) {
		a.Tests.Completes = whole.ID
		a.Detail = "the task passes, because only flaky tests had failed: " + testresult.Describe(failed)
		return
	}
	a.Detail = testresult.Describe(failed) + " passed alone, so the whole command must show whether the failure was chance"
}

// warnOfSuiteOnlyFailures warns of the tests that have failed in the suite for the second time, and passed alone between.
func warnOfSuiteOnlyFailures(a *scope.Attempt, runs *scope.Runs) {
	var names []types.TestName
	for _, test := range a.FailedTests() {
		passed := func(other *scope.Attempt) bool {
			return other.IsEvidence() && other.TestResults.Find(test.Name).Status.IsPass()
		}
		failedBefore := func(other *scope.Attempt) bool {
			return other != a && other.IsEvidence() && other.TestResults.Find(test.Name).Status == testresult.Failed
		}
		if slices.ContainsFunc(runs.Partial(), passed) && slices.ContainsFunc(runs.Whole(), failedBefore) && !slices.ContainsFunc(runs.Whole(), passed) {
			names = append(names, test.Name)
		}
	}
	if len(names) > 0 {
		warning := testresult.Describe(names) + " passed alone but failed in the suite, and may depend on what another test leaves behind"
		a.Tests.Warnings = append(slices.Clip(a.Tests.Warnings), warning)
	}
}

func all(names []types.TestName, holds func(types.TestName) bool) bool {
	return !slices.ContainsFunc(names, func(name types.TestName) bool { return !holds(name) })
}

func selectedNames(a *scope.Attempt) []types.TestName {
	names := make([]types.TestName, len(a.OnlyTests))
	for i, test := range a.OnlyTests {
		names[i] = test.Name
	}
	return names
}
