package pool

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
)

// Backoff returns the policy that paces every call that the loop repeats.
func Backoff() retry.Policy {
	return retry.Policy{First: 500 * time.Millisecond, Max: 30 * time.Second}
}

// WarnOfRetry logs a failed call that will be repeated. It is silent once ctx has ended, because calls then fail
// only on account of the shutdown.
func WarnOfRetry(ctx context.Context, log *slog.Logger, message string, err error, wait time.Duration) {
	if ctx.Err() == nil {
		log.Warn(message, "error", err, "retry_in", wait.Round(time.Millisecond))
	}
}

// FailedCall is a call to an executor that failed and will be repeated. "scheduler why" shows it.
type FailedCall struct {
	Err     error
	RetryAt time.Time
}

func (c *FailedCall) String() string {
	return fmt.Sprintf("%v. The next try is in %v.", c.Err, max(0, time.Until(c.RetryAt)).Round(time.Second))
}
