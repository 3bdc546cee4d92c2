package mergeline

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/types"
)

const (
	// leastSpareGain is how many bits a run must be expected to tell, if its search has another run under way.
	leastSpareGain = 0.15
	// leastGain is the same for the only run of a search.
	leastGain = 0.001
	// narrowed is the probability of the suspect from which no other commit is looked for.
	narrowed = 0.9
	// repeatsAtOnce is how many runs may repeat a failure while the steps ahead of it wait for machines.
	repeatsAtOnce = 2
	// targetRunsAtOnce is how often the target may fail a task before each further run there has to wait.
	targetRunsAtOnce = 3
)

// addSearch offers the runs that bring an inquiry nearer to its answer.
func (o *offers) addSearch(n *inquiry) {
	if n.proven {
		o.addTrials(n)
		return
	}
	if n.doubtsMachine {
		// Runs that start together would get the same two machines each time. One at a time, the suspect either gets
		// another machine, or its parent gets the one in doubt.
		if n.q.Commits[n.suspect-1].UnderWay == 0 {
			o.addConfirmation(n)
		}
		return
	}
	o.addRepeat(n)
	if n.belief.Weights[n.suspect] >= likely {
		o.addConfirmation(n)
		o.addTrials(n)
	}
	// The steps before the first failure divide the range. Runs at later ones only add to the confidence, and one
	// or two of those at a time are enough.
	first, underWay := n.firstFailure(), int32(0)
	for _, c := range n.q.Commits[first:] {
		underWay += c.UnderWay
	}
	o.addChoice(n, func(number int) bool {
		if number < first {
			return n.belief.Weights[n.suspect] < narrowed
		}
		return underWay < repeatsAtOnce
	})
}

// addFurtherSearch offers the runs of an inquiry that can wait for the required tasks of the steps ahead of it.
func (o *offers) addFurtherSearch(n *inquiry) {
	if n.proven || n.doubtsMachine {
		return
	}
	o.addChoice(n, func(int) bool { return true })
	if !n.isBusy() {
		o.addConfirmation(n)
	}
	// The search may be held up by a commit that cannot be tested, while the last step would pass.
	if tip := &n.spots[n.end]; n.q.Commits[n.end].Runs() == 0 {
		o.add(tip.site, tip.task, n.testsAt(n.end), maxRunsAtOnce)
	}
}

// addChoice offers the run that the model expects to tell the most, among the allowed commits, if that is enough.
func (o *offers) addChoice(n *inquiry, allowed func(number int) bool) {
	least := leastGain
	if n.isBusy() {
		least = leastSpareGain
	}
	if number, gain := n.belief.Choose(allowed); number >= 0 && gain >= least {
		o.addAt(n, number)
	}
}

// firstFailure returns the number of the first commit after good where the task has failed.
func (n *inquiry) firstFailure() int {
	return n.good + 1 + slices.IndexFunc(n.q.Commits[n.good+1:], func(c changepoint.Commit) bool { return c.Failures > 0 })
}

func (n *inquiry) isBusy() bool {
	for _, c := range n.q.Commits {
		if c.UnderWay > 0 {
			return true
		}
	}
	return false
}

// addRepeat offers a whole run at the newest commit whose pass does not count yet.
func (o *offers) addRepeat(n *inquiry) {
	for number := n.end; number > n.good; number-- {
		if s := &n.spots[number]; s.awaitsRepeat() {
			o.add(s.site, s.task, nil, maxRunsAtOnce)
			return
		}
	}
}

// addConfirmation offers the suspect and its parent in turn, since each failure must follow a pass of the parent. The
// suspect need not wait for the end of that pass, so two machines do both at once.
func (o *offers) addConfirmation(n *inquiry) {
	if n.suspect == 0 || n.spots[n.suspect-1].task == nil {
		o.addAt(n, n.suspect)
		return
	}
	s, parent := &n.spots[n.suspect], &n.spots[n.suspect-1]
	var lastEnd int64
	for _, a := range slices.Concat(s.results, s.partial) {
		lastEnd = max(lastEnd, a.Order.Ended)
	}
	isControl := func(a *scope.Attempt) bool {
		return a.Order.Began > lastEnd && a.ReusedFrom == "" && (!a.Status.Done() || a.Status == types.TaskSuccess)
	}
	switch {
	case lastEnd == 0 || slices.ContainsFunc(parent.attempts(), isControl):
		o.addAt(n, n.suspect)
	case n.q.Commits[n.suspect].UnderWay == 0:
		var tests []types.SelectedTest
		if n.testsAt(n.suspect) != nil {
			tests = n.testsAt(n.suspect - 1)
		}
		o.add(parent.site, parent.task, tests, maxRunsAtOnce)
	}
}

func (o *offers) addAt(n *inquiry, number int) {
	s := &n.spots[number]
	o.add(s.site, s.task, n.testsAt(number), maxRunsAtOnce)
}

// testsAt returns the tests that the search runs at a commit, or nil for the whole task. A failure of the tests alone
// is followed by a whole run, because nothing is blamed on a partial run alone.
func (n *inquiry) testsAt(number int) []types.SelectedTest {
	s := &n.spots[number]
	if s.task == nil || s.task.Rerun == nil || s.counts.Failures == 0 && n.q.Commits[number].Failures > 0 {
		return nil
	}
	gaveNoResult := func(a *scope.Attempt) bool {
		return a.Reason == types.ReasonNoTestsRan || a.IsPartial() && a.IsEvidence() && n.showsOfTests(a).Runs() == 0
	}
	if slices.ContainsFunc(s.attempts(), gaveNoResult) {
		return nil
	}
	return n.tests
}

// addProbes offers the runs that end a stall. The last step may mend the task, and the cause may go away by itself.
func (o *offers) addProbes(n *inquiry) {
	o.addRepeat(n)
	tip, base := &n.spots[n.end], &n.spots[0]
	o.add(tip.site, tip.task, nil, tip.task.MaxAttempts)
	if base.task != nil && (!base.accepted || base.streak(true) > 0 || n.inOutage) {
		o.add(base.site, base.task, nil, targetRunsAtOnce)
	}
}

// addEarlierProbes offers one run at each earlier step, in case one of them mends the task and a later one breaks it again.
func (o *offers) addEarlierProbes(n *inquiry) {
	for number := n.end - 1; number > max(n.good, o.passed); number-- {
		if s := &n.spots[number]; len(s.results) == 0 {
			o.add(s.site, s.task, nil, 1)
		}
	}
}
