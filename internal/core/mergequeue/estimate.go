package mergequeue

import (
	"slices"
	"time"
)

const (
	// An estimate rests on the newest landings only, because tasks and machines change.
	maxEstimateSamples = 20
	maxSampleAge       = 7 * 24 * time.Hour
	// minEstimateSamples is the smallest number of landings whose median ignores one that was unusual.
	minEstimateSamples = 3
)

// Estimate says how much longer the waiting entries of one target are likely to wait. Those must be in the order of
// landing, and ended holds entries that have left the same queue, in any order.
//
// An entry's estimate is the median time to land of the recent landings that took longer than the entry has waited so
// far, less that wait. Its place matters little, since one run can land many changes, but it cannot land before the
// entry ahead of it. If there are too few such landings, the entry has no estimate, and neither has any entry behind it.
// So the result may be shorter than waiting.
func Estimate(now time.Time, waiting, ended []Entry) (remaining []time.Duration) {
	samples := recentTimesToLand(now, ended)
	var ahead time.Duration
	for _, entry := range waiting {
		waited := max(0, now.Sub(entry.Enqueued))
		firstLonger, _ := slices.BinarySearch(samples, waited+1)
		longer := samples[firstLonger:]
		if len(longer) < minEstimateSamples {
			break
		}
		ahead = max(ahead, longer[len(longer)/2]-waited)
		remaining = append(remaining, ahead)
	}
	return remaining
}

// recentTimesToLand returns how long the newest landings took, shortest first.
func recentTimesToLand(now time.Time, ended []Entry) (times []time.Duration) {
	landed := slices.DeleteFunc(slices.Clone(ended), func(e Entry) bool { return e.State != Landed || now.Sub(e.Ended) > maxSampleAge })
	slices.SortFunc(landed, func(a, b Entry) int { return b.Ended.Compare(a.Ended) })
	for _, entry := range landed[:min(len(landed), maxEstimateSamples)] {
		times = append(times, entry.Ended.Sub(entry.Enqueued))
	}
	slices.Sort(times)
	return times
}
