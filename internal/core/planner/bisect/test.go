package bisect

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/verdict"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxRunsWithoutResult is how many whole runs in a row may stop before they reach the test, as after a build
	// error, before their commit counts as untestable.
	maxRunsWithoutResult = 2
	// maxTrials is how often the test is run alone to see it repeat a failure, or a pass, that it has had in its suite.
	maxTrials = 8
	// leastDisagreement is how many whole runs at a commit must contradict all partial ones there, to end partial runs.
	leastDisagreement = 3
)

// followedTest is the one test that a bisection follows. A nil one stands for the whole task.
//
// A commit that lacks the test, or skips it, has not passed it, and so is untestable.
//
// A test can behave differently alone than in its suite. So partial runs count only once the test has both passed and
// failed in the suite, and has repeated both alone. They stop counting if the two kinds of run disagree at a commit.
type followedTest struct {
	// names holds the tests that are selected, in order. The other fields are about the first.
	names []types.TestName
	// hasReports is set if some attempt has a list of tests.
	hasReports bool
	// selection runs the test alone. It is nil if that cannot be done, or if such runs have been seen to mislead.
	selection []types.SelectedTest
	// inSuite and alone hold the results of whole and of partial runs, by position.
	inSuite, alone map[int]changepoint.Counts
	// notAlone holds the positions at which a partial run gave no result.
	notAlone map[int]bool
	// trusted is set if partial runs count.
	trusted bool
}

// findTest works out which test is meant, and whether it can be run alone.
func (b *Bisection) findTest(repo *window.Repo) *followedTest {
	f := &followedTest{inSuite: map[int]changepoint.Counts{}, alone: map[int]changepoint.Counts{}, notAlone: map[int]bool{}}
	attempts := map[int][]*scope.Attempt{}
	for i, c := range repo.Commits() {
		t := c.Task(b.settings.Task)
		if t == nil {
			continue
		}
		for _, a := range c.Runs(t).Attempts() {
			if !a.Status.Done() || a.CanceledBy != "" {
				continue
			}
			attempts[i] = append(attempts[i], a)
			f.hasReports = f.hasReports || a.TestResults != nil
			for _, test := range b.selectedIn(a.TestResults) {
				f.names = append(f.names, test.Name)
				if t.Rerun != nil {
					f.selection = verdict.Select([]testresult.Test{test})
				}
			}
		}
	}
	slices.Sort(f.names)
	f.names = withoutSubtests(slices.Compact(f.names))
	for position, list := range attempts {
		for _, a := range list {
			f.tally(position, a)
		}
	}
	if f.runsDisagree() {
		f.selection = nil
	}
	f.trusted = f.selection != nil && hasBoth(sum(f.inSuite)) && hasBoth(sum(f.alone))
	return f
}

// selectedIn returns the tests of a list that the settings select, without their subtests. The list may be nil.
func (b *Bisection) selectedIn(set *testresult.Set) []testresult.Test {
	tests, known := b.selected[set]
	if known || set == nil {
		return tests
	}
	var names []types.TestName
	for _, test := range set.All() {
		if testresult.Selects(b.settings.Test, test.Name) {
			names = append(names, test.Name)
		}
	}
	for _, name := range withoutSubtests(names) {
		tests = append(tests, set.Find(name))
	}
	b.selected[set] = tests
	return tests
}

// withoutSubtests drops the tests that are part of another in a list, which is in order and without repeats.
func withoutSubtests(names []types.TestName) (kept []types.TestName) {
	for _, name := range names {
		isParent := func(other types.TestName) bool {
			return strings.HasPrefix(string(name), string(other)) && testresult.Selects(string(other), name)
		}
		if !slices.ContainsFunc(kept, isParent) {
			kept = append(kept, name)
		}
	}
	return kept
}

// statusIn returns the test's status in an attempt that has ended.
func (f *followedTest) statusIn(a *scope.Attempt) testresult.Status {
	if len(f.names) == 0 || !a.IsEvidence() {
		return testresult.Absent
	}
	return a.TestResults.Find(f.names[0]).Status
}

// resultOf reports whether the test failed in an attempt, and whether the attempt counts. A test that passed only
// when its runner repeated it has failed.
func (f *followedTest) resultOf(a *scope.Attempt) (failed, counts bool) {
	status := f.statusIn(a)
	return status != testresult.Passed, status > testresult.Skipped && (!a.IsPartial() || f.trusted)
}

func (f *followedTest) tally(position int, a *scope.Attempt) {
	counts := f.inSuite
	if a.IsPartial() {
		counts = f.alone
	}
	switch status := f.statusIn(a); {
	case status == testresult.Passed:
		counts[position] = counts[position].Plus(changepoint.Counts{Passes: 1})
	case status > testresult.Skipped:
		counts[position] = counts[position].Plus(changepoint.Counts{Failures: 1})
	case a.IsPartial() && (a.IsEvidence() || a.Reason == types.ReasonNoTestsRan):
		f.notAlone[position] = true
	}
}

// isMissingFrom reports whether the whole runs at a commit show that the test gives no result there.
func (f *followedTest) isMissingFrom(runs *scope.Runs) bool {
	if f == nil {
		return false
	}
	without, lacks := 0, false
	for _, a := range runs.Whole() {
		switch {
		case !a.IsEvidence() || a.CanceledBy != "":
		case f.statusIn(a) > testresult.Skipped:
			return false
		default:
			without++
			lacks = lacks || a.Status == types.TaskSuccess || a.FailedOnlyInTests()
		}
	}
	return lacks || without >= maxRunsWithoutResult
}

// runsDisagree reports whether the test has only passed alone at a commit where it keeps failing in the suite, or the reverse.
func (f *followedTest) runsDisagree() bool {
	for position, alone := range f.alone {
		whole := f.inSuite[position]
		opposite := alone.Failures == 0 && whole.Passes == 0 || alone.Passes == 0 && whole.Failures == 0
		if opposite && whole.Runs() >= leastDisagreement {
			return true
		}
	}
	return false
}

// nextTrial returns a partial run that may show that partial runs can be trusted, or nil.
func (f *followedTest) nextTrial(e *Evidence) *Run {
	if f == nil || f.selection == nil || f.trusted || !hasBoth(sum(f.inSuite)) || slices.ContainsFunc(e.underWay, (*scope.Attempt).IsPartial) {
		return nil
	}
	alone := sum(f.alone)
	if int(alone.Runs())+len(f.notAlone) >= maxTrials {
		return nil
	}
	// The trial is at the commit that has most often shown, in the suite, what has yet to be seen alone.
	best, bestShare := -1, 0.0
	for i, c := range e.Commits {
		whole := f.inSuite[i]
		wanted := whole.Passes
		if alone.Failures == 0 {
			wanted = whole.Failures
		}
		if share := float64(wanted) / float64(whole.Runs()+1); share > bestShare && c.Cost > 0 && !f.notAlone[i] {
			best, bestShare = i, share
		}
	}
	if best < 0 {
		return nil
	}
	return &Run{Position: best, OnlyTests: f.selection}
}

// selectionAt returns the tests that an ordinary run of the search runs at a position, or nil for the whole task.
func (f *followedTest) selectionAt(position int) []types.SelectedTest {
	if f == nil || !f.trusted || f.notAlone[position] {
		return nil
	}
	return f.selection
}

func sum(byPosition map[int]changepoint.Counts) (total changepoint.Counts) {
	for _, counts := range byPosition {
		total = total.Plus(counts)
	}
	return total
}

func hasBoth(c changepoint.Counts) bool { return c.Passes > 0 && c.Failures > 0 }
