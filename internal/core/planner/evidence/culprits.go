package evidence

import (
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// The methods here describe a group's culprit, which is the commit at a position where its failure begins.

// FailsOnlyInSuite reports whether the tests pass when they run alone.
func (g *Group) FailsOnlyInSuite() bool { return g.suiteOnly }

// FailureAt returns the attempt that shows the tests' failure at a position: the newest whole run, or else the newest partial one.
func (g *Group) FailureAt(position int) types.TaskID {
	var best *scope.Attempt
	for a := range attemptsOf(g.repo.Commits()[position], g.suite) {
		switch {
		case !a.IsEvidence() || a.TestResults.Find(g.name()).Status != testresult.Failed:
		case best == nil, best.IsPartial() && !a.IsPartial(), best.IsPartial() == a.IsPartial() && scope.CompareAge(a, best) > 0:
			best = a
		}
	}
	return best.ID
}

// IsNewAt reports whether the commit at a position has the tests, and none of its parents does.
func (g *Group) IsNewAt(position int) bool {
	parents := g.repo.GraphOf(g.suite).Parents(position)
	return len(parents) > 0 && !slices.ContainsFunc(parents, func(parent int) bool { return !g.commits[parent].lacks })
}

// IsGoneSince reports whether no head is left with the failure at a position, if a commit that lacks the tests ends it too.
func (g *Group) IsGoneSince(position int) bool {
	graph, results := g.repo.GraphOf(g.suite), slices.Clone(g.Results)
	// failsAgain marks the commits after which the tests come back and fail, with no pass between.
	failsAgain := make([]bool, len(results))
	for i := len(results) - 1; i > position; i-- {
		if g.commits[i].lacks && !failsAgain[i] {
			results[i].Passes++
		}
		for _, parent := range graph.Parents(i) {
			failsAgain[parent] = failsAgain[parent] || results[i].Passes == 0 && (results[i].Failures > 0 || failsAgain[i])
		}
	}
	return search.IsFixedSince(graph, results, position)
}

// RenamedFrom returns the tests that these seem to have been before the commit at a position, and the position of the
// parent at which those failed. It returns no tests if the commit does not look like a rename.
//
// A report does not say that a test was renamed or moved. But a commit that takes away as many failing tests as it adds
// has very likely done that, and to name its author would be to blame them for somebody else's break.
func (g *Group) RenamedFrom(position int) (old []types.TestName, parent int) {
	if !hasRunCompletely(g.repo.Commits()[position], g.suite) {
		return nil, 0
	}
	return g.vanishedAt(position)
}

// vanishedAt is like RenamedFrom, but takes every test that has no result at the commit to be gone.
func (g *Group) vanishedAt(position int) (old []types.TestName, parent int) {
	if !g.commits[position].inSuite.onlyFailed() || !g.IsNewAt(position) {
		return nil, 0
	}
	commits := g.repo.Commits()
	for _, parent := range g.repo.GraphOf(g.suite).Parents(position) {
		vanished := map[types.TestName]bool{}
		for a := range attemptsOf(commits[parent], g.suite) {
			for _, test := range a.FailedTests() {
				wasFailing := tallyOf(commits[parent], g.suite, test.Name).inSuite.onlyFailed()
				if wasFailing && !tallyOf(commits[position], g.suite, test.Name).inSuite.any() {
					vanished[test.Name] = true
				}
			}
		}
		if len(vanished) >= len(g.Tests) {
			return slices.Sorted(maps.Keys(vanished)), parent
		}
	}
	return nil, 0
}

// shardToRuleOutRename returns a shard that has to run at a position to show whether the commit is a rename, or nil.
func (g *Group) shardToRuleOutRename(position int) *spec.Task {
	if old, _ := g.vanishedAt(position); len(old) == 0 {
		return nil
	}
	for _, t := range g.candidates(position) {
		if g.repo.Commits()[position].Runs(t).LastWholeResult() == nil {
			return t
		}
	}
	return nil
}
