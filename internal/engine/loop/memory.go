package loop

import (
	"context"
	"errors"
	"io"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// logAttempts is how often a failed task's log is asked for, before its failure stands without it.
const logAttempts = 5

// needsLogSearch reports whether only the log can tell if a task has run out of memory.
func (f *flight) needsLogSearch(result types.TaskResult) bool {
	return result.Status == types.TaskFailure && f.pool != nil && !f.pool.OwnRunner && len(f.pool.Limits.Memory.ErrorKeys) > 0 && f.task.Resources.MemoryBytes > 0
}

// searchLog records a failure, as running out of memory if the log has one of the pool's keys.
func (s *session) searchLog(f *flight, report planner.Report, source telemetry.Source) {
	f.fetching = true
	s.tasks.Go(func() {
		policy := backoff
		policy.Attempts = logAttempts
		_ = policy.Do(s.ctx, func() error { // without the log there is no evidence
			ctx, cancel := context.WithTimeout(f.ctx, 10*f.pool.CallTimeout)
			defer cancel()
			log, err := f.pool.calls.OpenLog(ctx, report.ExecutorID, 0)
			if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, types.ErrUnknownTask) {
				return retry.Permanent(err)
			} else if err != nil {
				return err
			}
			defer log.Close()
			finder := spec.NewOutOfMemoryFinder(f.pool.Limits.Memory.ErrorKeys)
			if _, err = io.Copy(finder, log); finder.Evidence() != "" {
				report.Status, report.Reason, report.Detail, err = types.TaskMishap, types.ReasonOutOfMemory, finder.Evidence(), nil
			}
			return err
		}, s.warner(f, "cannot read the log of a task that failed"))
		if s.ctx.Err() == nil {
			s.post(func() { s.record(f, report, source) })
		}
	})
}

// maxMemory returns what the pool can give, if a task was refused only for having grown beyond that.
func maxMemory(o order, err error) int64 {
	large, is := errors.AsType[*types.TooLargeError](err)
	if is && large.MostMemoryBytes >= o.spec.Resources.MemoryBytes && large.MostMemoryBytes < o.task.Resources.MemoryBytes {
		return large.MostMemoryBytes
	}
	return 0
}
