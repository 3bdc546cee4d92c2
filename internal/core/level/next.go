package level

import (
	"math"
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/types"
)

const (
	// pairsFrom is the weight from which the best step is tested by pairs of runs.
	pairsFrom = 0.7
	// doubtFrom is the weight of "nothing changed" from which the runs go to the two ends, which tell most about that.
	doubtFrom = 0.4
	// sideTolerance is the chance of lying on the other side that a commit may have, if it is to show one side's level.
	sideTolerance = 0.01
)

// Next returns the commit to run next on a machine, or -1 if none can run. Runs are meant to be made one at a time.
// Apart from the pairs, it considers only the commits for which allowed is true.
//
// It usually halves the weight. But a number means something only beside others from the same machine and time, so
// some runs go to commits whose side is known. Once one step leads, its commit and the parent take turns.
func (b *Belief) Next(machine types.MachineID, allowed func(commit int) bool) int {
	var earlier []int
	for _, run := range b.question.Runs {
		if !run.Casual && run.Machine == machine {
			earlier = append(earlier, run.Commit)
		}
	}
	best := b.Best()
	if best.Confidence >= pairsFrom && best.Testable {
		return b.nextOfPair(best, machine, earlier)
	}
	choices, chances := b.openStretch(func(commit int) bool { return b.canRun(commit) && allowed(commit) })
	if len(choices) == 0 {
		return -1
	}
	earlier = slices.DeleteFunc(earlier, func(commit int) bool { return b.stretches[commit] != b.stretches[choices[0]] })
	tolerance := sideTolerance
	if b.Unchanged >= doubtFrom {
		tolerance = 0
	}
	low, middle, high := divide(choices, chances, tolerance)

	recent := earlier[max(0, len(earlier)-2):]
	sideIsKnown := func(commit int) bool { return chances[commit] <= chances[low] || chances[commit] >= chances[high] }
	isStuck := len(recent) == 2 && recent[0] == middle && recent[1] == middle
	needsLevel := len(earlier) < 2 || (b.wandering > 0.5 || isStuck) && !slices.ContainsFunc(recent, sideIsKnown)
	if b.Unchanged < doubtFrom && !needsLevel && !isStuck {
		return middle
	}
	// The two sides take turns.
	for _, commit := range slices.Backward(earlier) {
		if chances[commit] >= chances[high] {
			return low
		}
		if chances[commit] <= chances[low] {
			return high
		}
	}
	return high
}

func (b *Belief) canRun(commit int) bool { return commit >= 0 && b.question.Commits[commit].CanRun }

// nextOfPair completes a pair, or begins one with the commit that ended the last. The order thus alternates, and a
// steady drift adds to one pair what it takes from the next.
func (b *Belief) nextOfPair(step Step, machine types.MachineID, earlier []int) int {
	for _, p := range b.pairsByMachine(step.parent, step.child) {
		if p.machine != machine {
			continue
		}
		lastWasParent, completes := earlier[len(earlier)-1] == step.parent, p.single >= 0
		if lastWasParent != completes {
			return step.parent
		}
	}
	return step.child
}

// openStretch returns the commits that can run in the stretch with the most weight. It also returns the chance that
// each commit comes after the step, if that is in this stretch.
func (b *Belief) openStretch(isChoice func(commit int) bool) (choices []int, chances []float64) {
	totals, canRun := map[uint64]float64{}, map[uint64]bool{}
	for i, stretch := range b.stretches {
		canRun[stretch] = canRun[stretch] || isChoice(i)
	}
	var open uint64
	var most float64
	for i, stretch := range b.stretches {
		totals[stretch] += b.Weights[i]
		if canRun[stretch] && totals[stretch] > most {
			open, most = stretch, totals[stretch]
		}
	}
	if most == 0 {
		return nil, nil
	}
	shares := make([]float64, len(b.Weights))
	for i, stretch := range b.stretches {
		if stretch != open {
			continue
		}
		shares[i] = b.Weights[i] / most
		if isChoice(i) {
			choices = append(choices, i)
		}
	}
	return choices, changepoint.SumAncestors(b.question.Graph, shares)
}

// divide returns the commit whose side is least certain, and the nearest ones that are before and after the step,
// within some tolerance.
func divide(choices []int, chances []float64, tolerance float64) (low, middle, high int) {
	least, most := math.Inf(1), math.Inf(-1)
	middle = choices[0]
	for _, i := range choices {
		least, most = min(least, chances[i]), max(most, chances[i])
		if math.Abs(chances[i]-0.5) < math.Abs(chances[middle]-0.5) {
			middle = i
		}
	}
	high = -1
	for _, i := range choices {
		if chances[i] <= least+tolerance {
			low = i
		}
		if high < 0 && chances[i] >= most-tolerance {
			high = i
		}
	}
	return low, middle, high
}
