package bisect

import (
	"cmp"
	"math"
	"slices"

	"github.com/scheduler/scheduler/internal/core/level"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Levels is the Model for a step in a number. It makes one run at a time, since runs side by side would disturb each other.
type Levels struct {
	Measure spec.Measure
	// Confidence is as in Settings.
	Confidence float64
}

// Weigh implements Model.
func (l Levels) Weigh(e *Evidence) Belief {
	q := &level.Question{
		Graph: e.Graph.Summable(), Commits: make([]level.Commit, len(e.Commits)),
		Unchanged: level.UnchangedShare, MinChange: l.Measure.MinChange, Confidence: l.Confidence,
	}
	type placed struct {
		*types.Task
		position int
	}
	var results []placed
	for i, c := range e.Commits {
		q.Commits[i] = level.Commit{Parent: -1, Prior: c.Prior * (1 - level.UnchangedShare), CanRun: c.Cost > 0}
		if parents := e.Graph.Parents(i); len(parents) > 0 {
			q.Commits[i].Parent = parents[0]
		}
		for _, r := range c.Results {
			results = append(results, placed{r.Task, i})
		}
	}
	slices.SortFunc(results, func(a, b placed) int { return cmp.Compare(a.Order.Began, b.Order.Began) })
	for _, r := range results {
		value, _ := l.Measure.ValueIn(r.Task)
		q.Runs = append(q.Runs, level.Run{Commit: r.position, Value: value, Machine: r.Machine})
	}
	belief := level.Weigh(q)
	return &levelBelief{evidence: e, minChange: q.MinChange, runs: q.Runs, belief: belief, best: belief.Best()}
}

type levelBelief struct {
	evidence  *Evidence
	minChange float64
	runs      []level.Run
	belief    *level.Belief
	best      level.Step
}

func (b *levelBelief) Weights() (commits []float64, unchanged float64) {
	return b.belief.Weights, b.belief.Unchanged
}

func (b *levelBelief) Choose(allowed func(position int) bool) int {
	if len(b.evidence.underWay) > 0 {
		return -1
	}
	return b.next(allowed)
}

func (b *levelBelief) next(allowed func(position int) bool) int {
	var machine types.MachineID
	if len(b.runs) > 0 {
		machine = b.runs[len(b.runs)-1].Machine
	}
	return b.belief.Next(machine, allowed)
}

func (b *levelBelief) Describe(answer []int) Change {
	if len(answer) > 0 {
		return Change{Before: Side{Value: b.best.Before, Runs: b.best.Pairs}, After: Side{Value: b.best.After, Runs: b.best.Pairs}, Rose: b.best.After > b.best.Before}
	}
	all := Side{Value: level.Median(b.runs), Runs: len(b.runs)}
	return Change{Before: all, After: all}
}

// IsOdd wants each number to lie above both ends, or each below both, by a change that matters. For the newest commit it
// takes the run that came next, since the machine's speed may have changed.
func (b *levelBelief) IsOdd(position, oldest, newest int) bool {
	first := level.Median(slices.DeleteFunc(slices.Clone(b.runs), func(run level.Run) bool { return run.Commit != oldest }))
	last := level.Median(slices.DeleteFunc(slices.Clone(b.runs), func(run level.Run) bool { return run.Commit != newest }))
	allAbove, allBelow := true, true
	for _, run := range slices.Backward(b.runs) {
		switch run.Commit {
		case newest:
			last = run.Value
		case position:
			high, low := max(first, last), min(first, last)
			allAbove = allAbove && run.Value > high+b.minChange*math.Abs(high)
			allBelow = allBelow && run.Value < low-b.minChange*math.Abs(low)
		}
	}
	return allAbove || allBelow
}

// RunsLeft gives no estimate, because that would depend on the noise, which is known only near the end.
func (b *levelBelief) RunsLeft([]int, float64, float64) int { return 0 }

// CheckOutage always passes, because the model itself allows for a machine whose speed changes.
func (b *levelBelief) CheckOutage() Check { return Check{} }

// Confirm wants the pairs of runs that package level asks for. A commit at the window's edge has no parent to make pairs with.
func (b *levelBelief) Confirm(answer []int) Check {
	if len(answer) == 0 || b.best.Confirmed || b.evidence.isEdge(answer[len(answer)-1]) {
		return Check{}
	}
	if next := b.next(b.evidence.withinReach); next >= 0 {
		return Check{RunAt: []int{next}}
	}
	return Check{RunAt: answer}
}

// keepNumbers drops the results that have no number. It rules out the commits that keep giving none and, if the
// first few successes all lack the number, all commits, since the measure is then at fault.
func (e *Evidence) keepNumbers(m spec.Measure) {
	const maxBlanks, maxFirstWarnings = 2, 6
	var numbers, warnings int
	for i := range e.Commits {
		c, blanks := &e.Commits[i], 0
		var kept []Result
		for _, r := range c.Results {
			if _, known := m.ValueIn(r.Task); known {
				kept = append(kept, r)
				continue
			}
			blanks++
			if m.In(r.Task).Warning != "" {
				warnings++
			}
			if e.lastWithoutResult == nil || r.Order.Ended > e.lastWithoutResult.Order.Ended {
				e.lastWithoutResult = r.Task
			}
		}
		c.Results, numbers = kept, numbers+len(kept)
		if blanks >= maxBlanks+len(kept) {
			c.Cost = 0
		}
	}
	for i := 0; i < len(e.Commits) && numbers == 0 && warnings >= maxFirstWarnings; i++ {
		e.Commits[i].Cost = 0
	}
}
