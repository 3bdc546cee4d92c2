package running

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/types"
)

const (
	// maxWaitsPerKind is how many waits are kept for each combination of dimensions and resources.
	maxWaitsPerKind = 50
	// maxKinds bounds the memory. When there are that many combinations, all are forgotten.
	maxKinds = 10_000
)

// RecentWaits remembers how long the latest tasks waited for a machine. Backfill is left out, since it is meant to
// wait. The zero value is ready to use, and a nil one remembers nothing.
type RecentWaits struct {
	byKind map[taskKind][]time.Duration
}

type taskKind struct {
	dimensions string
	resources  types.Resources
}

// Of returns the latest waits of the tasks that ask for these dimensions and resources, oldest first.
func (w *RecentWaits) Of(dimensions types.Dimensions, resources types.Resources) []time.Duration {
	if w == nil {
		return nil
	}
	return slices.Clone(w.byKind[taskKind{dimensions.String(), resources}])
}

func (w *RecentWaits) add(t *Task, wait time.Duration) {
	if w == nil || t.spec == nil || t.record.Purpose == types.PurposeBackfill || t.record.Purpose == types.PurposeMeasure {
		return
	}
	if w.byKind == nil || len(w.byKind) >= maxKinds {
		w.byKind = map[taskKind][]time.Duration{}
	}
	kind := taskKind{t.spec.Dimensions.String(), t.spec.Resources}
	earlier := w.byKind[kind]
	w.byKind[kind] = append(earlier[max(0, len(earlier)+1-maxWaitsPerKind):], wait)
}
