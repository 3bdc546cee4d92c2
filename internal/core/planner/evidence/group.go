package evidence

import (
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/internal/core/planner/verdict"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Group is one or more failing tests of a suite that have had the same result in every attempt. They share one
// search. As soon as one attempt tells them apart, they are in different groups.
//
// # Results of partial runs
//
// A test can behave differently alone than in its suite, and a search that mixed the two would name an innocent
// commit. So a commit at which the two disagree puts the group's search back on whole runs. And before a commit is
// named, it must have failed in a way in which the test is known to be able to pass: alone if the test has
// ever passed alone, and otherwise in the suite.
//
// # Commits without the test
//
// A commit that lacks the test, or skips it, has not passed it. If the test was already failing before that commit,
// the commit says nothing, so neither a removal nor a rename is a fix. Otherwise it shows that the failure begins
// later, and bounds the search as a pass would.
type Group struct {
	// Tests are in order of name.
	Tests []testresult.Test
	// Results is indexed by position.
	Results []search.Result

	repo  *window.Repo
	suite types.TaskName
	// home is the task, or shard, in which the first test failed at the newest commit.
	home    types.TaskName
	commits []commitView
	// suiteOnly is set if some commit fails only in the suite, and misleading if partial runs
	// disagree with whole ones in either direction, or cannot be compared with them.
	suiteOnly, misleading bool
	// unselectable is set if the rerun command cannot be asked for the tests, or seems unable to run them.
	unselectable bool
	passedAlone  bool
}

// commitView is what a group knows of one commit.
type commitView struct {
	tally
	// lacks is set if all of the suite has run here, without the tests.
	lacks bool
	// reused is set if the tests have passed here in a result that was reused.
	reused bool
	// blind is set if the suite has no reports here and is failing, so that a run cannot tell about a single test.
	blind bool
}

// failingTest is a test that has only failed at some commit.
type failingTest struct {
	testresult.Test
	home types.TaskName
}

// Groups returns the groups of a suite's failing tests, in order of their first tests' names.
// With withFlaky, the flakiest tests have groups too.
func Groups(repo *window.Repo, suite types.TaskName, withFlaky bool) (groups []*Group) {
	failing := failingTests(repo, suite)
	if withFlaky {
		addFlakiest(failing, repo, suite)
	}
	if len(failing) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(failing))
	lookup := testresult.NewLookup(names)
	fingerprints := fingerprintsOf(repo, suite, names, lookup)
	byFingerprint := map[string]*Group{}
	for i, name := range names {
		fingerprint := string(fingerprints[i])
		g := byFingerprint[fingerprint]
		if g == nil {
			g = &Group{repo: repo, suite: suite, home: failing[name].home}
			g.viewCommits(name, func(a *scope.Attempt) testresult.Status { return lookup.In(a.TestResults)[i] })
			byFingerprint[fingerprint] = g
			groups = append(groups, g)
		}
		g.Tests = append(g.Tests, failing[name].Test)
	}
	for _, g := range groups {
		g.compareWithPartialRuns()
		g.sumUp()
	}
	return groups
}

// failingTests returns the tests that have failed at a commit where they have not passed in the suite. A failure that
// was muted when it happened does not count, because it is not retried and so may well be chance.
func failingTests(repo *window.Repo, suite types.TaskName) map[types.TestName]failingTest {
	failing := map[types.TestName]failingTest{}
	for _, c := range slices.Backward(repo.Commits()) {
		for a := range attemptsOf(c, suite) {
			if !a.IsEvidence() || a.IsPartial() {
				continue
			}
			failed := a.FailedTests()
			if len(failed) > 0 && len(a.Tests.Muted) > 0 && !a.Tests.MutedLater {
				failed = a.UnmutedFailures()
			}
			for _, test := range failed {
				if _, known := failing[test.Name]; known {
					continue
				}
				if t := tallyOf(c, suite, test.Name); t.inSuite.passes == 0 && !t.excused {
					failing[test.Name] = failingTest{test, a.Name}
				}
			}
		}
	}
	return failing
}

// fingerprintsOf returns a value for each of some names. Two values are equal if every attempt has treated the tests alike.
func fingerprintsOf(repo *window.Repo, suite types.TaskName, names []types.TestName, lookup *testresult.Lookup) [][]byte {
	const selected = 1 << 7
	fingerprints := make([][]byte, len(names))
	for _, c := range repo.Commits() {
		for a := range attemptsOf(c, suite) {
			if !a.Status.Done() {
				continue
			}
			// Both lists are in order, so one pass compares them.
			selection := a.OnlyTests
			for i, status := range lookup.In(a.TestResults) {
				for len(selection) > 0 && selection[0].Name < names[i] {
					selection = selection[1:]
				}
				mark := byte(status)
				if len(selection) > 0 && selection[0].Name == names[i] {
					mark |= selected
				}
				fingerprints[i] = append(fingerprints[i], mark)
			}
		}
	}
	return fingerprints
}

// name returns the test that represents the group.
func (g *Group) name() types.TestName { return g.Tests[0].Name }

// viewCommits fills in the commits from the statuses of one of the tests.
func (g *Group) viewCommits(name types.TestName, statusIn func(*scope.Attempt) testresult.Status) {
	graph := g.repo.GraphOf(g.suite)
	g.commits = make([]commitView, graph.Len())
	for i, c := range g.repo.Commits() {
		view := &g.commits[i]
		for a := range attemptsOf(c, g.suite) {
			status := statusIn(a)
			view.add(a, name, status)
			view.reused = view.reused || IsReused(a) && status.IsPass()
		}
		tasks := tasksOf(c, g.suite)
		if len(tasks) == 0 {
			continue
		}
		view.lacks = !view.inSuite.any() && hasRunCompletely(c, g.suite)
		if runs := c.Runs(tasks[0]); !tasks[0].HasReports() && runs.Passes() == 0 {
			afterBlind := slices.ContainsFunc(graph.Parents(i), func(parent int) bool { return g.commits[parent].blind })
			view.blind = runs.Failures() > 0 || afterBlind
		}
	}
}

// hasRunCompletely reports whether every task of a suite has a run at a commit from which no failing test can be missing.
func hasRunCompletely(c *window.Commit, suite types.TaskName) bool {
	for _, t := range tasksOf(c, suite) {
		complete := false
		for _, a := range c.Runs(t).Whole() {
			passed := a.Status == types.TaskSuccess && (a.Tests == nil || len(a.Tests.Muted) == 0)
			listsAll := a.IsEvidence() && a.TestResults != nil && !a.Tests.Incomplete && len(a.Tests.Errors) == 0
			complete = complete || passed || listsAll
		}
		if !complete {
			return false
		}
	}
	return true
}

func (g *Group) compareWithPartialRuns() {
	var failedAlone, flakesInSuite, notSelected bool
	for _, view := range g.commits {
		g.suiteOnly = g.suiteOnly || view.failsOnlyInSuite()
		g.misleading = g.misleading || view.failsOnlyInSuite() || view.failsOnlyAlone()
		g.unselectable = g.unselectable || view.notSelected && view.inSuite.any()
		g.passedAlone = g.passedAlone || view.alone.passes > 0
		failedAlone = failedAlone || view.alone.failures > 0
		flakesInSuite = flakesInSuite || view.isFlaky() && view.inSuite.failures > 0
		notSelected = notSelected || view.notSelected
	}
	g.unselectable = g.unselectable || notSelected && !g.passedAlone && !failedAlone || verdict.Select(g.Tests) == nil
	// A test that flakes in the suite, and has never failed alone, may need the suite in order to fail at all.
	g.misleading = g.misleading || flakesInSuite && !failedAlone
	if !g.passedAlone || failedAlone {
		return
	}
	// Passes alone are worth nothing if no partial run can show that the failure happens alone too.
	for i, view := range g.commits {
		g.misleading = g.misleading || view.inSuite.onlyFailed() && g.partialTask(i) == nil
	}
}

// sumUp fills in the Results.
func (g *Group) sumUp() {
	graph := g.repo.GraphOf(g.suite)
	g.Results = make([]search.Result, graph.Len())
	// failing marks the commits that have a failure among their ancestors, with no pass between.
	failing := make([]bool, graph.Len())
	for i, c := range g.repo.Commits() {
		failing[i] = slices.ContainsFunc(graph.Parents(i), func(parent int) bool { return failing[parent] })
		tasks := tasksOf(c, g.suite)
		if len(tasks) == 0 {
			continue
		}
		view, sum := &g.commits[i], g.countsAt(i)
		r := search.Result{Passes: sum.passes, Failures: sum.failures, Defined: true, HeadOnly: tasks[0].HeadOnly}
		switch {
		case sum.passes == 1 && sum.failures == 0:
			r.Reused = view.reused
		case sum.onlyFailed():
			needsPartialFailure := g.passedAlone && view.alone.failures == 0 && g.partialTask(i) != nil
			r.Unconfirmed = needsPartialFailure || g.needsWholeFailure(i) || g.shardToRuleOutRename(i) != nil
		case !sum.any() && view.lacks && !failing[i]:
			r.Passes, r.Absent = 1, true
		}
		if sum.any() {
			failing[i] = sum.onlyFailed()
		}
		g.Results[i] = r
	}
}

// countsAt returns the results at a position that the search may use.
func (g *Group) countsAt(position int) counts {
	view := &g.commits[position]
	sum := view.inSuite
	switch {
	case !g.misleading:
		sum.passes += view.alone.passes
		sum.failures += view.alone.failures
	// A failure that a partial pass has excused may be the first of a test that fails only in the suite.
	case view.excused && !g.suiteOnly:
		sum.passes++
	}
	if view.repeatedByRunner {
		sum.failures++
	}
	return sum
}

// needsWholeFailure reports whether the tests have failed at a position only alone, which they may always do.
func (g *Group) needsWholeFailure(position int) bool {
	view := &g.commits[position]
	return !g.passedAlone && view.alone.failures > 0 && view.inSuite.failures == 0
}
