package format

import (
	"fmt"
	"math"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/types"
)

// EntryState says in a few words how a change stands, as in "is number 2 in the queue of main".
func EntryState(e *pb.QueueEntry) string {
	switch mergequeue.State(e.State) {
	case mergequeue.Waiting:
		return fmt.Sprintf("is number %d in the queue of %s", e.Place, e.Into)
	case mergequeue.Landed:
		return fmt.Sprintf("has landed on %s as %s", e.Into, types.CommitID(e.LandedAs).Short())
	case mergequeue.Rejected:
		return "was rejected by the queue of " + e.Into
	}
	return fmt.Sprintf("was %s from the queue of %s", e.State, e.Into)
}

// Estimate says how much longer a change is likely to wait, or returns "" if that is not known. It is coarse, so that
// it does not seem more exact than it is.
func Estimate(e *pb.QueueEntry) string {
	if e.EstimateSeconds == nil {
		return ""
	}
	remaining := time.Duration(*e.EstimateSeconds * float64(time.Second))
	switch {
	case remaining < time.Minute:
		return "under a minute"
	case remaining < 90*time.Minute:
		return "about " + Count(int(math.Round(remaining.Minutes())), "minute")
	}
	return "about " + Count(int(math.Round(remaining.Hours())), "hour")
}

// Waited says how long a change that has left its queue was in it.
func Waited(e *pb.QueueEntry) string { return Elapsed(e.Ended.AsTime().Sub(e.Queued.AsTime())) }
