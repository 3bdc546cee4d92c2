package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/types"
)

// maxDoubt is how long a rejection is not believed, while the executor also refuses to say whether an earlier
// trigger of the same task arrived.
const maxDoubt = 10 * time.Minute

// find asks the executor for the task until it gets an answer. An error means that the executor does not know the
// task, or is unable to look for it.
func (d *Dispatcher) find(h *Handle) (result types.TaskResult, err error) {
	err = pool.Backoff().Do(h.ctx, func() (err error) {
		result, err = h.pool.Calls.FindTask(h.ctx, h.pool.Name, h.id)
		if errors.Is(err, types.ErrUnknownTask) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, types.ErrRejected) {
			return retry.Permanent(err)
		}
		return err
	}, d.beforeRetry(h, "cannot look for a task"))
	return result, err
}

// trigger sends the same request until the executor answers.
//
// A trigger that fails may have arrived all the same, with only its reply lost. To record such a task as ended
// would leave it running where nobody looks, beside its own retry. Sending it again is harmless, because the
// task's ID is its idempotency key. So once a trigger may have arrived, the task is given up only after the
// executor has been asked for it and does not have it.
func (d *Dispatcher) trigger(h *Handle, request *types.TaskRequest, expires time.Time, mayHaveArrived bool) (planner.Report, error) {
	t := &triggering{dispatcher: d, handle: h, request: request, expires: expires, mayHaveArrived: mayHaveArrived}
	err := pool.Backoff().Do(h.ctx, t.try, d.beforeRetry(h, "cannot trigger a task"))
	return t.report, err
}

// triggering is the state of one task's trigger, across its retries.
type triggering struct {
	dispatcher *Dispatcher
	handle     *Handle
	request    *types.TaskRequest
	expires    time.Time

	// mayHaveArrived is set once a trigger was sent whose fate is unknown.
	mayHaveArrived bool
	// rejectedSince is when the executor first rejected a task that may have arrived before.
	rejectedSince time.Time
	// report is the outcome, once try has returned nil.
	report planner.Report
}

// try makes one attempt. It returns nil when the report is set, a permanent error when the task cannot start, and
// any other error to be called again.
func (t *triggering) try() error {
	h, options := t.handle, &t.dispatcher.options
	if h.isCanceled() && t.endIfCanceled() {
		return nil
	}
	if options.Leads != nil && !options.Leads() {
		return errors.New("another instance may be leading")
	}
	var err error
	t.report.TaskResult, err = h.pool.Trigger(h.ctx, t.request)
	if err == nil {
		return nil
	}
	if errors.Is(err, types.ErrRejected) || isOverQuota(err) {
		return t.afterRejection(err)
	}
	h.pool.Metrics.TriggersFailed.Inc()
	t.mayHaveArrived = true
	if options.Now().Before(t.expires) {
		return err
	}
	return t.afterExpiry(err)
}

// endIfCanceled settles a canceled task without triggering it, and reports whether it could. With an executor that
// cannot look for tasks, only another trigger finds out whether the task arrived. The loop then stops it.
func (t *triggering) endIfCanceled() bool {
	err := types.ErrUnknownTask
	if t.mayHaveArrived {
		t.report.TaskResult, err = t.dispatcher.find(t.handle)
	}
	if errors.Is(err, types.ErrUnknownTask) {
		t.report = Mishap(types.ReasonCanceled, errors.New("its job was canceled before it started"))
		return true
	}
	return err == nil
}

// afterRejection decides whether a rejection is final. A full quota, for example, also refuses the repeat of a
// task that is already running.
func (t *triggering) afterRejection(rejection error) error {
	if !t.mayHaveArrived {
		return retry.Permanent(rejection)
	}
	t.rejectedSince = cmp.Or(t.rejectedSince, time.Now())
	var err error
	t.report.TaskResult, err = t.dispatcher.find(t.handle)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, types.ErrRejected) && time.Since(t.rejectedSince) <= maxDoubt:
		return rejection
	}
	return retry.Permanent(rejection)
}

// afterExpiry gives up a task that could not be triggered in time, provided that the executor does not have it.
func (t *triggering) afterExpiry(failure error) error {
	var err error
	t.report.TaskResult, err = t.dispatcher.find(t.handle)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, types.ErrUnknownTask):
		t.report = Mishap(types.ReasonExpired, fmt.Errorf("the executor did not take the task in %v: %w", t.request.Expiration, failure))
		return nil
	}
	return failure
}
