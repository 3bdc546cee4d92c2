package evidence

import (
	"cmp"
	"maps"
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
