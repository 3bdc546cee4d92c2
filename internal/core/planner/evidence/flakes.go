package evidence

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// FlakyTests returns, in order, the tests of a suite that have both passed and failed at a commit.
func FlakyTests(c *window.Commit, suite types.TaskName) []types.TestName {
	var candidates []types.TestName
	for a := range attemptsOf(c, suite) {
		candidates = append(candidates, testresult.Names(a.TestResults.Flaky())...)
		// A suite can have hundreds of steady failures at every commit, and this spares looking each of them up.
		for other := range attemptsOf(c, suite) {
			if mayContradict(other, a) {
				candidates = append(candidates, testresult.Names(a.FailedTests())...)
				break
			}
		}
	}
	slices.Sort(candidates)
	return slices.DeleteFunc(slices.Compact(candidates), func(name types.TestName) bool {
		return !tallyOf(c, suite, name).isFlaky()
	})
}

// mayContradict reports whether a pass in one attempt could show that a failure in another was chance.
func mayContradict(a, failed *scope.Attempt) bool {
	if a.TestResults == nil || a.TestResults == failed.TestResults {
		return false
	}
	isAlike := a.IsPartial() == failed.IsPartial() && (a.IsPartial() || a.Name == failed.Name)
	return a.Tests.Completes != "" || isAlike && !slices.Equal(a.FailedTests(), failed.FailedTests())
}
