package repos

import (
	"slices"

	"github.com/scheduler/scheduler/types"
)

// Barrier identifies the snapshots that had been published, but not yet applied, at one moment.
//
// Somebody who pushes a commit and then asks about it expects the loop to know that commit. So a request waits
// for the barrier of the moment at which it arrived. Snapshots that are published later do not delay it further.
type Barrier map[types.Repo]int64

// Barrier returns the barrier of this moment. It is empty if the planner has all snapshots.
func (rs *Repos) Barrier() (barrier Barrier) {
	for _, r := range rs.all {
		if latest := rs.options.Feed.get(r.name); latest.snapshot != r.applied.snapshot {
			if barrier == nil {
				barrier = Barrier{}
			}
			barrier[r.name] = latest.sequence
		}
	}
	return barrier
}

// Passed reports whether a request need wait no longer. A repository that is stalled in git is not waited for,
// unless it is among the required ones.
func (rs *Repos) Passed(barrier Barrier, required []types.Repo) bool {
	for name, sequence := range barrier {
		r := rs.byName[name]
		stalled := r.loading != nil && r.loading.stalled && !slices.Contains(required, name)
		if r.applied.sequence < sequence && !stalled {
			return false
		}
	}
	return true
}
