package dispatch

import (
	"context"
	"errors"
	"io"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/types"
)

// maxLogTries is the most times that we ask for a failed task's log. After that, the failure is recorded as it is.
const maxLogTries = 5

// NeedsLogSearch reports whether only a task's log can show if it failed for lack of memory. p may be nil.
func NeedsLogSearch(p *pool.Client, task *types.Task, result types.TaskResult) bool {
	return result.Status == types.TaskFailure && p != nil && !p.OwnRunner &&
		len(p.Limits.Memory.ErrorKeys) > 0 && task.Resources.MemoryBytes > 0
}

// SearchLog reads a failed task's log. If that has one of the pool's error keys, the failure is returned as a
// mishap for lack of memory. Otherwise the report is returned as it was.
func (d *Dispatcher) SearchLog(h *Handle, report planner.Report) planner.Report {
	policy := pool.Backoff()
	policy.Attempts = maxLogTries
	evidence := ""
	// If the log cannot be read there is no evidence, so the error does not matter.
	_ = policy.Do(h.ctx, func() (err error) {
		evidence, err = findOutOfMemory(h, report.ExecutorID)
		return err
	}, d.beforeRetry(h, "cannot read the log of a task that failed"))
	if evidence != "" {
		report.Status = types.TaskMishap
		report.Reason = types.ReasonOutOfMemory
		report.Detail = evidence
	}
	return report
}

func findOutOfMemory(h *Handle, id types.ExecutorTaskID) (evidence string, err error) {
	ctx, cancel := context.WithTimeout(h.ctx, 10*h.pool.CallTimeout)
	defer cancel()
	log, err := h.pool.Calls.OpenLog(ctx, id, 0)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, types.ErrUnknownTask) {
		return "", retry.Permanent(err)
	}
	if err != nil {
		return "", err
	}
	defer log.Close()
	finder := process.NewOutOfMemoryFinder(h.pool.Limits.Memory.ErrorKeys)
	_, err = io.Copy(finder, log)
	if evidence := finder.Evidence(); evidence != "" {
		return evidence, nil
	}
	return "", err
}

// memoryLimitOf returns the most memory that the pool can give, if err refuses a task only because its memory has
// grown beyond that since the tasks file asked for less. Otherwise it returns zero.
func memoryLimitOf(order Order, err error) int64 {
	tooLarge, is := errors.AsType[*types.TooLargeError](err)
	if is && tooLarge.MostMemoryBytes >= order.Spec.Resources.MemoryBytes && tooLarge.MostMemoryBytes < order.Task.Resources.MemoryBytes {
		return tooLarge.MostMemoryBytes
	}
	return 0
}
