// Package shard divides a list of tests, files or packages among shards, so that they take about equally long.
//
// Every shard works the division out by itself. They agree because it depends only on the set of names and on the
// timings, which are the same for all shards of a commit, and not on the order of the names.
package shard

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Divide returns the shard of each name, counted from 1.
//
// It hands the names out from the slowest to the fastest, each to the shard that has the least so far. A name
// without a timing counts as the mean of the others.
func Divide(names []string, shards int, timings []Timing) map[string]int {
	index := newIndex(timings)
	costs := map[string]time.Duration{}
	var total, known time.Duration
	for _, name := range names {
		if _, repeated := costs[name]; !repeated {
			costs[name] = index.costOf(name)
			total += costs[name]
			known += min(costs[name], 1)
		}
	}
	mean := max(total/max(known, 1), 1)
	for name, cost := range costs {
		costs[name] = cmp.Or(cost, mean)
	}

	slowestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(costs[b], costs[a]), cmp.Compare(a, b)) }
	loads := make([]time.Duration, shards)
	shardOf := make(map[string]int, len(costs))
	for _, name := range slices.SortedFunc(maps.Keys(costs), slowestFirst) {
		least := slices.Index(loads, slices.Min(loads))
		loads[least] += costs[name]
		shardOf[name] = least + 1
	}
	return shardOf
}
