// Package retry is the one way in which the program repeats a call that has failed. A Policy gives waits that grow
// exponentially, with jitter, up to a limit. The callee marks an error with Permanent if repeating cannot help.
package retry

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"
)

// Policy says how long to wait between tries, and how many to make.
type Policy struct {
	// First is the wait after the first failure, before jitter. Each later wait is 1.5 times the one before.
	First time.Duration
	// Max is the longest wait, including jitter.
	Max time.Duration
	// Attempts is the greatest number of calls. Zero means that there is no limit.
	Attempts int
}

// Delay returns the wait after a number of failures in a row, counted from 1. Jitter adds up to 1.5 times First.
func (p Policy) Delay(failures int) time.Duration {
	const growth = 1.5
	// The seed comes from the clock. That is random enough in production, and makes a test on a fake clock
	// repeatable.
	jitter := rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), uint64(failures))).Float64()
	delay := float64(p.First) * (math.Pow(growth, float64(failures-1)) + growth*jitter)
	return time.Duration(min(delay, float64(p.Max)))
}

type permanentError struct {
	error
	// until is when another try may succeed, or zero if none ever will.
	until time.Time
}

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that another try would only repeat.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{error: err}
}

// PermanentFor marks an error that another try would repeat for the given time. Do does not retry it, and the
// caller can learn from RemainingWait when to try again.
func PermanentFor(err error, while time.Duration) error {
	return permanentError{err, time.Now().Add(while)}
}

// RemainingWait reports whether PermanentFor marked the error and, if so, how much of its time is left.
func RemainingWait(err error) (left time.Duration, passes bool) {
	marked, _ := errors.AsType[permanentError](err)
	return time.Until(marked.until), !marked.until.IsZero()
}

// IsPermanent reports whether Permanent or PermanentFor marked the error, or one that it wraps.
func IsPermanent(err error) bool { return errors.As(err, new(permanentError)) }

// Do calls try until it succeeds, fails permanently, runs out of tries, or ctx ends,
// and returns its last error. It calls warn before each wait.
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

// Sleep waits for the given time and returns true, or returns false as soon as ctx is done.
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
