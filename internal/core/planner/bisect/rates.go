package bisect

import (
	"math"

	"github.com/scheduler/scheduler/internal/core/changepoint"
)

// FailureRates is the Model for a change in how often something fails: a break, a fix, or anything between.
type FailureRates struct{}

// Weigh implements Model.
func (FailureRates) Weigh(e *Evidence) Belief {
	q := &changepoint.Question{
		Graph: e.Graph.Summable(), Commits: make([]changepoint.Commit, len(e.Commits)),
		Unchanged: changepoint.UnchangedShare, Rates: changepoint.AnyChange,
	}
	for i, c := range e.Commits {
		q.Commits[i] = changepoint.Commit{
			Counts: count(c.Results), Prior: c.Prior * (1 - changepoint.UnchangedShare), UnderWay: int32(c.UnderWay), Cost: c.Cost,
		}
	}
	return &rateBelief{evidence: e, belief: changepoint.Weigh(q)}
}

func count(results []Result) (counts changepoint.Counts) {
	for _, r := range results {
		if r.Failed {
			counts.Failures++
		} else {
			counts.Passes++
		}
	}
	return counts
}

type rateBelief struct {
	evidence *Evidence
	belief   *changepoint.Belief
}

func (b *rateBelief) Weights() (commits []float64, unchanged float64) {
	return b.belief.Weights, b.belief.Unchanged
}

func (b *rateBelief) Choose(allowed func(position int) bool) int {
	position, _ := b.belief.Choose(allowed)
	return position
}

func (b *rateBelief) Describe(answer []int) Change {
	if len(answer) == 0 {
		return Change{Before: sideOf(b.belief.Total()), After: sideOf(b.belief.Total())}
	}
	at := b.belief.At(answer[0])
	return Change{Before: sideOf(at.Before), After: sideOf(at.After), Rose: at.Rose}
}

func sideOf(c changepoint.Counts) Side {
	return Side{Value: float64(c.Failures) / float64(max(1, c.Runs())), Runs: int(c.Runs()), Failures: int(c.Failures)}
}

// RunsLeft divides the bits that the answer's odds lack by the bits that one run tells about its side of the change.
func (b *rateBelief) RunsLeft(answer []int, weight, wanted float64) int {
	// Below this many bits a run, the two sides have shown no difference to go by.
	const leastBits = 0.02
	change := b.Describe(answer)
	before, after := change.Before.Value, change.After.Value
	perRun := entropy((before+after)/2) - (entropy(before)+entropy(after))/2
	if change.Before.Runs == 0 || change.After.Runs == 0 || perRun < leastBits {
		return 0
	}
	lacking := math.Log2(wanted/(1-wanted)) - math.Log2(min(weight, wanted)/(1-min(weight, wanted)))
	return max(1, int(math.Ceil(lacking/perRun)))
}

func (b *rateBelief) IsOdd(position, oldest, newest int) bool {
	commits := b.evidence.Commits
	own, first, last := count(commits[position].Results), count(commits[oldest].Results), count(commits[newest].Results)
	if own.Failures == 0 {
		return first.Failures > first.Passes && last.Failures > last.Passes
	}
	return own.Passes == 0 && first.Passes > first.Failures && last.Passes > last.Failures
}

// entropy returns the uncertainty of one run with a failure rate, in bits.
func entropy(rate float64) float64 {
	if rate == 0 || rate == 1 {
		return 0
	}
	return -rate*math.Log2(rate) - (1-rate)*math.Log2(1-rate)
}

// Confirm wants three whole runs, each begun after the one before had ended: a failure on the side of the change that fails
// more often, a pass on the other side, and a failure on the first again. No single outage can explain all
// three. They must be whole runs, since a test may behave differently alone. A commit that cannot run is left out.
// If the results repeat a pattern in time, it also wants a run at which the pattern and the answer disagree.
func (b *rateBelief) Confirm(answer []int) Check {
	if len(answer) == 0 {
		return Check{}
	}
	e, rose, named := b.evidence, b.belief.At(answer[0]).Rose, answer[len(answer)-1]
	failing, passing := named, e.TestableBefore(answer)
	if !rose {
		failing, passing = passing, failing
	}
	var ended int64
	for _, position := range []int{failing, passing, failing} {
		if position < 0 || e.Commits[position].Cost == 0 {
			continue
		}
		ended = firstEndAfter(e.Commits[position].Results, ended, position == failing)
		if ended == math.MaxInt64 {
			return Check{RunAt: []int{position}}
		}
	}
	if fails, isPeriodic := e.nextByPeriod(); isPeriodic {
		position := failing
		if fails {
			position = passing
		}
		if position >= 0 && e.Commits[position].Cost > 0 {
			return Check{RunAt: []int{position}}
		}
	}
	return Check{}
}

// firstEndAfter returns the earliest end of a whole run that began after an event and has failed, or has passed.
// It returns math.MaxInt64 if there is none.
func firstEndAfter(results []Result, event int64, failed bool) int64 {
	first := int64(math.MaxInt64)
	for _, r := range results {
		if r.Failed == failed && !r.IsPartial() && r.Order.Began > event {
			first = min(first, r.Order.Ended)
		}
	}
	return first
}

// CheckOutage looks at the failures since the last pass, at the commits that have passed before. If those are
// unlikely, it asks for the commit with the best record to be run, until that passes or the doubt is gone.
func (b *rateBelief) CheckOutage() Check {
	// suspicious is the chance of the failures below which the search pauses. certain is the chance below which it
	// ends, once divided by the square of the earlier runs. That division keeps the sum of the risks small,
	// although a long search looks at many streaks of failures.
	const suspicious, certain = 0.03, 0.02
	e := b.evidence
	var lastPass int64
	for _, c := range e.Commits {
		for _, r := range c.Results {
			if !r.Failed {
				lastPass = max(lastPass, r.Order.Began)
			}
		}
	}
	var earlier changepoint.Counts
	var earlierRuns, since int32
	best, bestRate := -1, 1.0
	for i, c := range e.Commits {
		counts, late := count(c.Results), int32(0)
		for _, r := range c.Results {
			if r.Order.Began > lastPass {
				late++
			}
		}
		counts.Failures -= late
		earlierRuns += counts.Runs()
		if counts.Passes == 0 {
			continue
		}
		if late > 0 {
			earlier, since = earlier.Plus(counts), since+late
		}
		if rate := float64(counts.Failures+1) / float64(counts.Runs()+2); c.Cost > 0 && rate < bestRate {
			best, bestRate = i, rate
		}
	}
	if since == 0 || best < 0 {
		return Check{}
	}
	chance := changepoint.AnyChange.ChanceOfFailures(earlier, since)
	switch {
	case chance >= suspicious:
		return Check{}
	case chance*float64(earlierRuns)*float64(earlierRuns) < certain && hasFailedSince(e.Commits[best], lastPass):
		return Check{Outage: true}
	}
	return Check{RunAt: []int{best}}
}

// hasFailedSince reports whether a commit has failed in several runs that began after an event. The model
// takes a commit that has only passed to be steady, so that a few failures of a rare flake would surprise it too much.
func hasFailedSince(c Commit, event int64) bool {
	const leastFailures = 8
	failures := 0
	for _, r := range c.Results {
		if r.Failed && r.Order.Began > event {
			failures++
		}
	}
	return failures >= leastFailures
}
