package evidence

import (
	"cmp"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// FlakyTests returns, in order, the tests of a suite that have both passed and failed at a commit.
func FlakyTests(c *window.Commit, suite types.TaskName) []types.TestName {
	candidates := map[types.TestName]bool{}
	for a := range attemptsOf(c, suite) {
		for _, test := range slices.Concat(a.FailedTests(), a.TestResults.Flaky()) {
			candidates[test.Name] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(candidates)), func(name types.TestName) bool {
		return !tallyOf(c, suite, name).isFlaky()
	})
}

// IsKnownFlaky reports whether a test's failure in the suite at a commit is most likely chance. The commit may be nil.
//
// The test must have both passed and failed in whole runs of one commit. It must also have passed in the nearest
// other whole run. Without that rule, a flaky test that has come to fail in the suite every time would pass for ever.
func IsKnownFlaky(repo *window.Repo, suite types.TaskName, name types.TestName, at *window.Commit) bool {
	var flaked bool
	var nearest counts
	for _, c := range repo.Commits() {
		t := tallyOf(c, suite, name)
		flaked = flaked || t.repeatedByRunner || t.inSuite.passes > 0 && t.inSuite.failures > 0
		isEarlier := at == nil || c.Position() < at.Position()
		if c != at && t.inSuite.any() && (isEarlier || !nearest.any()) {
			nearest = t.inSuite
		}
	}
	return flaked && nearest.passes > 0
}

// maxTracedFlaky is how many flaky tests of one suite have the start of their flakiness traced at a time.
const maxTracedFlaky = 10

// addFlakiest adds the tests that have failed in the most attempts, and at least twice, to the failing ones.
func addFlakiest(failing map[types.TestName]failingTest, repo *window.Repo, suite types.TaskName) {
	flaky, failures := map[types.TestName]failingTest{}, map[types.TestName]int{}
	for _, c := range repo.Commits() {
		for a := range attemptsOf(c, suite) {
			for _, tests := range [][]testresult.Test{a.FailedTests(), a.TestResults.Flaky()} {
				for _, test := range tests {
					if _, isFailing := failing[test.Name]; !isFailing && a.IsEvidence() && !a.IsMuted(test.Name) {
						flaky[test.Name] = failingTest{test, a.Name}
						failures[test.Name]++
					}
				}
			}
		}
	}
	names := slices.SortedFunc(maps.Keys(flaky), func(a, b types.TestName) int { return cmp.Or(failures[b]-failures[a], cmp.Compare(a, b)) })
	for _, name := range names[:min(len(names), maxTracedFlaky)] {
		if failures[name] > 1 {
			failing[name] = flaky[name]
		}
	}
}
