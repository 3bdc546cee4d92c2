// Package retry is the one policy for trying an outside call again:
// exponential, jittered, capped and cancellable.
package retry

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"
)

// Policy says how long to wait between attempts, and how many to make.
type Policy struct {
	// First is the wait after the first failure. Each later one is half as long again.
	First time.Duration
	Max   time.Duration
	// Attempts of zero sets no limit.
	Attempts int
}

// Delay returns the wait after the given number of failures in a row, from 1.
// Jitter adds up to one and a half times First.
func (p Policy) Delay(failures int) time.Duration {
	const growth = 1.5
	// The clock's last digits are chance enough, and a simulation, which has its own, then replays.
	jitter := rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), uint64(failures))).Float64()
	delay := float64(p.First) * (math.Pow(growth, float64(failures-1)) + growth*jitter)
	return time.Duration(min(delay, float64(p.Max)))
}

type permanentError struct {
	error
	// until is zero for an error that never passes.
	until time.Time
}

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that another attempt would only repeat.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{error: err}
}

// PermanentFor marks an error that another attempt would repeat for a while.
func PermanentFor(err error, while time.Duration) error {
	return permanentError{err, time.Now().Add(while)}
}

// Lasts returns what is left of that while, and whether the error has one.
func Lasts(err error) (left time.Duration, passes bool) {
	marked, _ := errors.AsType[permanentError](err)
	return time.Until(marked.until), !marked.until.IsZero()
}

// IsPermanent reports whether Permanent marked the error, or one that it wraps.
func IsPermanent(err error) bool { return errors.As(err, new(permanentError)) }

// Do calls try until it succeeds, fails permanently, runs out of attempts, or
// ctx ends, and returns its last error. It calls warn before each wait.
func (p Policy) Do(ctx context.Context, try func() error, warn func(err error, wait time.Duration)) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil || IsPermanent(err) || failures == p.Attempts || ctx.Err() != nil {
			return err
		}
		wait := p.Delay(failures)
		warn(err, wait)
		if !Sleep(ctx, wait) {
			return err
		}
	}
}

// Sleep waits, and reports whether ctx outlasted the wait.
func Sleep(ctx context.Context, wait time.Duration) bool {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
