package scope

import (
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// A task that has used up its budget of mishaps is given up, and its jobs end. At the head of a branch that
// would leave the branch red until somebody pushes, although the cause, such as a full disk, may soon be gone.
// So a head gets late retries: one more attempt at a time, each after a longer wait than the last.
//
// The time of a late retry follows from the records of the mishaps alone. The task stays Hopeless, and its jobs
// stay ended, until an attempt has a result. People are thus told once that it broke and once that it works.

const (
	// firstRetryWait is the wait before the first late retry. Each further mishap doubles it, up to maxRetryWait.
	firstRetryWait = 15 * time.Second
	maxRetryWait   = time.Hour
	// maxDoublings is enough to get from the one to the other.
	maxDoublings = 8
)

// SetRetryClock gives the scope late retries, or with nil takes them away. A retry is due once the
// time that the clock points to has reached it. The caller owns the clock, and moves it.
func (s *Scope) SetRetryClock(clock *time.Time) { s.retryClock = clock }

// HasLateRetries reports whether the scope has a retry clock.
func (s *Scope) HasLateRetries() bool { return s.retryClock != nil }

// RetryTime returns when a task that was given up may have its next late retry. It is zero if there will be none.
func (s *Scope) RetryTime(t *spec.Task) time.Time {
	r := s.Runs(t)
	if s.retryClock == nil || r.retryAfter == nil {
		return time.Time{}
	}
	return r.retryAfter.RetryTime(int(r.doublings))
}

// RetryTime returns when the wait after a finished attempt is over, if that wait has been doubled some number of times.
func (a *Attempt) RetryTime(doublings int) time.Time {
	ended := a.Finished
	// The end is by the executor's clock, which may be behind ours.
	if ended.Before(a.Created) {
		ended = a.Created
	}
	return ended.Add(min(firstRetryWait<<min(doublings, maxDoublings), maxRetryWait))
}

func (s *Scope) isRetryDue(t *spec.Task) bool {
	at := s.RetryTime(t)
	return !at.IsZero() && !s.retryClock.Before(at)
}

// mayHaveRun reports whether the command of an attempt that ended as a mishap may have been started.
func (a *Attempt) mayHaveRun() bool {
	switch a.Reason {
	case types.ReasonSetupFailed, types.ReasonInputsMissing, types.ReasonNoResource, types.ReasonExpired,
		types.ReasonImagePullFailed, types.ReasonUnschedulable:
		return false
	case types.ReasonMachineFailed:
		return !a.Started.IsZero()
	}
	return true
}

// countMishaps works out whether a task is hopeless, and whether it can have a late retry. Only the mishaps after
// the attempt numbered lastResult use the budget, since a result shows that the earlier trouble had passed.
func (r *Runs) countMishaps(forcedJob types.JobID, t *spec.Task, lastResult int) {
	var newest *Attempt
	var count, mayHaveRun int
	for _, a := range r.attempts {
		if a.ForcedJob != forcedJob || a.Failed() || !a.usesMishapBudget(t) {
			continue
		}
		if a.Permanent {
			r.hopeless = true
			return
		}
		if a.Attempt < lastResult {
			continue
		}
		count++
		if a.mayHaveRun() {
			mayHaveRun++
		}
		if newest == nil || a.Attempt > newest.Attempt {
			newest = a
		}
	}
	r.hopeless = count >= mishapBudget
	// A head-only task may deploy something each time that its command runs, so that must not go on without end.
	if r.hopeless && !r.exhausted && (!t.HeadOnly || mayHaveRun < mishapBudget) {
		r.retryAfter, r.doublings = newest, uint8(min(count-mishapBudget, maxDoublings))
	}
}
