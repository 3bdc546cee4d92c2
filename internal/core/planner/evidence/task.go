package evidence

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// scatteredFailures is how often a task must fail at one commit, each time in other tests, before that
// commit is named. Fewer are more likely to be a few flaky tests than a change that makes any test fail.
const scatteredFailures = 4

// LeaveOutTests changes a task's results, which are indexed by position, so that they keep only the failures
// that no test's own search will explain: crashes, time-outs, build errors, and runs in which another test fails
// each time. A commit that fails only in its tests counts as a pass here, so a crash in a task that is already
// red gets a search of its own.
func LeaveOutTests(results []search.Result, repo *window.Repo, name types.TaskName) {
	var failing []int
	for i, r := range results {
		if r.Passes > 0 || r.Failures == 0 {
			continue
		}
		// Nothing tells whether a failure from before the task had reports was in a test, and so whether
		// a later failure in a test is the same one. It is taken to be.
		if !repo.Commits()[i].Task(name).HasReports() {
			return
		}
		failing = append(failing, i)
	}
	runsAt := func(position int) *scope.Runs {
		c := repo.Commits()[position]
		return c.Runs(c.Task(name))
	}
	failuresOf := map[types.TestName]int{}
	for _, i := range failing {
		for _, a := range runsAt(i).Attempts() {
			for _, test := range a.FailedTests() {
				failuresOf[test.Name]++
			}
		}
	}
	for _, i := range failing {
		leaveOutTestsAt(&results[i], runsAt(i), failuresOf)
	}
	if len(failing) == 0 {
		return
	}
	for i, c := range repo.Commits() {
		if results[i].Passes > 0 && IsInDoubt(c, name) {
			results[i].Passes, results[i].Failures = 0, 0
		}
	}
}

// IsInDoubt reports whether a shard has run at a commit without a crash, while another shard of its suite crashes there.
// The test or package that crashes can move from one shard to the other. So such a commit can neither bound
// a search for the shard's own crash nor show that it is fixed, and further runs there would not help.
func IsInDoubt(c *window.Commit, name types.TaskName) bool {
	t := c.Task(name)
	if t == nil || t.Shards < 2 || !t.HasReports() || c.Runs(t).LastWholeResult() == nil || onlyCrashes(c.Runs(t)) {
		return false
	}
	return slices.ContainsFunc(tasksOf(c, spec.SuiteOf(name)), func(other *spec.Task) bool { return onlyCrashes(c.Runs(other)) })
}

func onlyCrashes(runs *scope.Runs) bool {
	failedInTests := func(a *scope.Attempt) bool { return a.Failed() && !isCrash(a) }
	return runs.Passes() == 0 && runs.Failures() > 0 && !slices.ContainsFunc(runs.Whole(), failedInTests)
}

// isCrash reports whether a failure goes beyond single tests. A commit that removes many
// tests looks just like a runner that stops at its first failure, and neither is a crash.
func isCrash(failure *scope.Attempt) bool {
	return !failure.FailedOnlyInTests() && (failure.Tests == nil || !failure.Tests.FewerTests)
}

func leaveOutTestsAt(r *search.Result, runs *scope.Runs, failuresOf map[types.TestName]int) {
	var crashes, inTests int32
	// steady is set if a test fails here that has failed more than once, and has not passed here.
	steady := false
	for _, a := range runs.Whole() {
		switch {
		case !a.Failed():
		case isCrash(a):
			crashes++
		default:
			inTests++
			for _, test := range a.FailedTests() {
				steady = steady || failuresOf[test.Name] > 1 && !hasPassed(runs, test.Name)
			}
		}
	}
	switch {
	case steady:
		r.Passes, r.Failures = inTests, crashes
	case crashes == 0 && inTests == 1:
		// The test's own search will show which kind of failure this is.
		r.Failures = 0
	default:
		r.Failures = crashes + inTests
		r.Unconfirmed = inTests > 0 && r.Failures < scatteredFailures
	}
}

// TaskAttempts returns the whole runs of a task at a commit, for the search. If the search takes the commit for
// good, a run that failed only in its tests is a pass, as LeaveOutTests explains.
func TaskAttempts(runs *scope.Runs, isGood bool) (attempts []search.Attempt) {
	for _, a := range runs.Whole() {
		if a.IsEvidence() && a.ReusedFrom == "" {
			attempts = append(attempts, search.Attempt{Failed: a.Failed() && (!isGood || isCrash(a)), Machine: a.Machine, Order: a.Order})
		}
	}
	return attempts
}

// IsReused reports whether an attempt has taken over another's result, and has not run.
func IsReused(a *scope.Attempt) bool { return a.ReusedFrom != "" }

func hasPassed(runs *scope.Runs, name types.TestName) bool {
	var t tally
	for _, a := range runs.Whole() {
		t.add(a, name, a.TestResults.Find(name).Status)
	}
	return t.inSuite.passes > 0
}
