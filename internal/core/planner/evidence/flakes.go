package evidence

import (
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/window"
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
