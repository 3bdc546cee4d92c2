package mergeline

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/verdict"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

const (
	// confidence is how sure the search must be before a change is rejected.
	confidence = 0.999
	// breakPrior is the chance that one change breaks one task, against a weight of 1 for "nothing changed".
	breakPrior = 0.01
	// newTaskPrior takes its place for the change that adds the task, which has never passed anywhere.
	newTaskPrior = 1
	// likely is the probability from which a step is treated as broken, for the choice of runs.
	likely = 0.5
	// targetFailures is how many failures in a row show that the target fails a task, and outageFailures is the same
	// for a target where it had passed convincingly.
	targetFailures = 2
	outageFailures = 5
	// maxFailuresOnOneMachine is how many failures on one machine are enough if the suspect adds the task, or changes
	// what it needs. There may be only one such machine, and the parent may never run there.
	maxFailuresOnOneMachine = 10
)

// inquiry asks which commit has broken a task, among those after the last where it counts as passed.
type inquiry struct {
	*track
	// good is the number of that last commit, or -1. end is the number of the last commit that is looked at.
	good, end int
	// tests, if set, are the failing tests, which can be run in place of the whole task.
	tests []types.SelectedTest
	// belief and q have one commit for each number up to end.
	q      *changepoint.Question
	belief *changepoint.Belief
	// suspect is the likeliest commit.
	suspect int
	// stall is set if no search can blame a step as things stand.
	stall mergequeue.WaitKind
	// proven is set if the suspect has broken the task beyond doubt.
	proven bool
	// doubtsMachine is set if it would be proven, but one bad machine could explain its failures.
	doubtsMachine bool
}

// inquire returns the inquiry into the commits up to end, or nil if no failure there is left unexplained.
func (t *track) inquire(end int) *inquiry {
	good := end
	for good >= 0 && !t.spots[good].accepted {
		good--
	}
	open := t.spots[good+1 : end+1]
	first := slices.IndexFunc(open, func(s spot) bool { return s.counts.Failures > 0 })
	if first < 0 {
		return nil
	}
	n := &inquiry{track: t, good: good, end: end, q: t.question(good, end)}
	n.followTests(&open[first])
	n.offerRuns()
	n.belief = changepoint.Weigh(n.q)
	n.suspect = slices.Index(n.belief.Weights, slices.Max(n.belief.Weights))
	n.stall = n.findStall()
	if n.stall == "" && n.isProven() {
		n.doubtsMachine = n.mayBeTheMachine()
		n.proven = !n.doubtsMachine
	}
	return n
}

// question asks whether the task's rate of failure has risen at one of the commits after good, up to end.
func (t *track) question(good, end int) *changepoint.Question {
	parents := func(number int) []int {
		if number == 0 {
			return nil
		}
		return []int{number - 1}
	}
	q := &changepoint.Question{
		Graph: changepoint.NewGraph(end+1, parents), Commits: make([]changepoint.Commit, end+1),
		Unchanged: 1, Rates: changepoint.Break, Before: t.history,
	}
	for number, s := range t.spots[:end+1] {
		// The failures that an accepted commit follows may be those of a break that it has mended.
		if number > good || s.accepted {
			q.Commits[number].Counts = s.counts
		}
		switch {
		case number <= good || s.task == nil || t.line.isRuledOut(number, s.task):
		case number > 0 && t.spots[number-1].task == nil:
			q.Commits[number].Prior = newTaskPrior
		default:
			q.Commits[number].Prior = breakPrior
		}
	}
	return q
}

// followTests narrows the search to the tests that have failed at a spot, and adds the results of their partial runs.
// It does neither once those have disagreed with whole runs, since a test may behave differently alone.
func (n *inquiry) followTests(failed *spot) {
	whole := failed.lastWholeFailure()
	if failed.task.Rerun == nil || !whole.FailedOnlyInTests() {
		return
	}
	n.tests = verdict.Select(whole.UnmutedFailures())
	alone := make([]changepoint.Counts, n.end+1)
	for number := max(n.good, 0); number <= n.end; number++ {
		s := &n.spots[number]
		for _, a := range s.partial {
			alone[number] = alone[number].Plus(n.showsOfTests(a))
		}
		if alone[number].Passes > 0 && n.failsInSuite(s) || alone[number].Failures > 0 && s.counts.Passes > 0 {
			n.tests = nil
			return
		}
	}
	for number, counts := range alone {
		n.q.Commits[number].Counts = n.q.Commits[number].Plus(counts)
	}
}

// showsOfTests returns one failure if one of the followed tests has failed in an attempt, and one pass if all have passed.
func (n *inquiry) showsOfTests(a *scope.Attempt) changepoint.Counts {
	passed := len(n.tests) > 0
	for _, test := range n.tests {
		status := a.TestResults.Find(test.Name).Status
		if status == testresult.Failed {
			return changepoint.Counts{Failures: 1}
		}
		passed = passed && status.IsPass()
	}
	if passed {
		return changepoint.Counts{Passes: 1}
	}
	return changepoint.Counts{}
}

func (n *inquiry) failsInSuite(s *spot) bool {
	return s.counts.Passes == 0 && slices.ContainsFunc(s.results, func(a *scope.Attempt) bool { return n.showsOfTests(a).Failures > 0 })
}

// offerRuns tells the question where the task can run, and where it is running.
func (n *inquiry) offerRuns() {
	for number := max(n.good, 0); number <= n.end; number++ {
		s, c := &n.spots[number], &n.q.Commits[number]
		route := n.line.routeTo(s.site, s.task)
		if route.Busy {
			c.UnderWay = 1
		} else if route.Next != nil && c.Runs() < maxRunsAtOnce {
			c.Cost = float64(route.Length)
		}
	}
}

// doubt returns the probability that the task is broken at a commit.
func (n *inquiry) doubt(number int) (sum float64) {
	for _, weight := range n.belief.Weights[:number+1] {
		sum += weight
	}
	return sum
}

// findStall says whether the failures lie with the target or the world, and not with any step.
func (n *inquiry) findStall() mergequeue.WaitKind {
	base := &n.spots[0]
	switch {
	case n.inOutage:
		return mergequeue.WaitOutage
	case n.good > 0:
		return ""
	case base.counts.Passes > 0 && base.streak(true) >= outageFailures:
		return mergequeue.WaitOutage
	case !base.accepted && base.streak(true) >= targetFailures, n.failingShardOfBase() != nil:
		return mergequeue.WaitTargetFails
	}
	return ""
}

// failingShardOfBase returns a failure at the base in another shard of the task's suite, or nil. A test can move from
// one shard to another, so a pass of this shard at the base would not show that a step has broken it.
func (n *inquiry) failingShardOfBase() *scope.Attempt {
	base, suite := n.spots[0].site, spec.SuiteOf(n.name)
	if base.file() == nil {
		return nil
	}
	for _, t := range base.file().Suite(suite) {
		if runs := base.Runs(t); t.Name != n.name && !t.AllowFailure && runs.Passes() == 0 && runs.Failures() >= min(targetFailures, t.MaxAttempts) {
			return runs.Representative()
		}
	}
	return nil
}
