package bisect

import (
	"cmp"
	"slices"
)

// nextByPeriod reports whether the results so far repeat a pattern in time, and whether the next run fails if that goes on.
//
// A command that leaves something behind may fail on every second or third run, whatever the commit. A search that
// happens to take turns between two commits at the same pace would see a perfect culprit.
func (e *Evidence) nextByPeriod() (fails, isPeriodic bool) {
	var all []Result
	for _, c := range e.Commits {
		all = append(all, c.Results...)
	}
	slices.SortFunc(all, func(a, b Result) int { return cmp.Compare(a.Order.Began, b.Order.Began) })
	alike := func(a, b Result) bool { return a.Failed == b.Failed }
	for period := 2; 2*period <= len(all); period++ {
		if slices.EqualFunc(all[period:], all[:len(all)-period], alike) {
			return all[len(all)-period].Failed, true
		}
	}
	return false, false
}
