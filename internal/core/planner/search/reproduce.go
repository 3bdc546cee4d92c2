package search

import (
	"cmp"
	"slices"
)

// A few short outages look like flakiness, and they hit the newest commits, since those are the ones that run. But the
// failures of an outage come in a row. So the start of flakiness is named only after some lone failures, which are those with a
// pass just before and just after them in time.

// minLoneFailures is how many it takes. One of them must be at the commit that is named.
const minLoneFailures = 2

// runToReproduce returns the position at which the task must run before a commit is named for making it flaky, or -1
// if there are enough lone failures. The positions are those of the commits that have passed.
func (e *examination) runToReproduce(named int, positions []int) int {
	type placed struct {
		Attempt
		position int
	}
	var all []placed
	lone := map[int]int32{}
	for _, position := range positions {
		// A failure that is no attempt's was repeated by the test's runner, and passed at once.
		unlisted := e.Results[position].Failures
		for _, a := range e.Prober.Attempts(position) {
			all = append(all, placed{a, position})
			if a.Failed {
				unlisted--
			}
		}
		if unlisted > 0 {
			lone[position] = unlisted
		}
	}
	slices.SortStableFunc(all, func(a, b placed) int { return cmp.Compare(a.Ended, b.Ended) })
	for i := 1; i+1 < len(all); i++ {
		if all[i].Failed && !all[i-1].Failed && !all[i+1].Failed {
			lone[all[i].position]++
		}
	}
	var total int32
	later := e.descendantsOf(named)
	for position, count := range lone {
		if later[position] > 0 {
			total += count
		}
	}
	if total >= minLoneFailures && lone[named] > 0 {
		return -1
	}
	// After a failure, an older commit is the surest to give the pass.
	earlier := e.ancestorsOf(named)
	for _, position := range slices.Backward(positions) {
		if len(all) > 0 && all[len(all)-1].Failed && position != named && earlier[position] > 0 {
			return position
		}
	}
	return named
}
