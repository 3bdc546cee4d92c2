package evidence

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/types"
)

// startOf returns the positions from which to look back for results that compare with an attempt's own. Those are the
// parents of its commit, or the commit to which a try job applies its patch. The head of the main branch stands in
// for a commit that is not in the window.
func startOf(repo *window.Repo, at types.RepoState) []int {
	c := repo.Commit(cmp.Or(at.Patch.Merge.Onto, at.Commit))
	switch {
	case c != nil && at.IsTry():
		return []int{c.Position()}
	case c != nil:
		return repo.Graph().Parents(c.Position())
	}
	for i, c := range slices.Backward(repo.Commits()) {
		if c.OnMain {
			return []int{i}
		}
	}
	return nil
}

// lookBack calls visit for the commits at some positions and for their ancestors, newest first. It leaves out the
// ancestors of each commit for which visit reports that it has found something.
func lookBack(repo *window.Repo, start []int, visit func(*window.Commit) (found bool)) {
	const wanted, hidden = 1, 2
	marks := make([]uint8, len(repo.Commits()))
	for _, i := range start {
		marks[i] = wanted
	}
	for i, c := range slices.Backward(repo.Commits()) {
		if marks[i] == wanted && visit(c) {
			marks[i] = hidden
		}
		for _, parent := range repo.Graph().Parents(i) {
			marks[parent] = max(marks[parent], marks[i])
		}
	}
}

// UsualTestCount returns how many tests an attempt's task had in its nearest earlier whole run without any failure, or 0.
// Runs on other branches do not count. Where two lines have merged, the larger number does.
func UsualTestCount(repo *window.Repo, key types.TaskKey) (count int) {
	isClean := func(a *scope.Attempt) bool {
		return a.Status == types.TaskSuccess && a.TestResults != nil && len(a.TestResults.Failed()) == 0
	}
	lookBack(repo, startOf(repo, key.RepoState), func(c *window.Commit) bool {
		t := c.Task(key.Name)
		if t == nil {
			return false
		}
		runs := c.Runs(t).Whole()
		i := slices.IndexFunc(runs, isClean)
		if i >= 0 {
			count = max(count, runs[i].TestResults.Len())
		}
		return i >= 0
	})
	return count
}

// IsKnownFlaky reports whether a test's failure in the suite at a commit or patch is most likely chance.
//
// The test must have both passed and failed in whole runs of one commit. It must also have passed in the nearest whole
// run on each line that leads here. Without that rule, a flaky test that has come to fail in the suite every time would
// pass for ever.
func IsKnownFlaky(repo *window.Repo, suite types.TaskName, name types.TestName, at types.RepoState) bool {
	var passed, failed bool
	lookBack(repo, startOf(repo, at), func(c *window.Commit) bool {
		nearest := tallyOf(c, suite, name).inSuite
		passed, failed = passed || nearest.passes > 0, failed || nearest.onlyFailed()
		return nearest.any()
	})
	return passed && !failed && slices.ContainsFunc(repo.Commits(), func(c *window.Commit) bool {
		t := tallyOf(c, suite, name)
		return t.repeatedByRunner || t.inSuite.mixed()
	})
}
