package retry

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelaysGrowAndStayWithinTheCap(t *testing.T) {
	p := Policy{First: time.Second, Max: 10 * time.Second}
	for failures, least := range map[int]time.Duration{1: time.Second, 3: 2250 * time.Millisecond, 7: p.Max, 10_000: p.Max} {
		if got := p.Delay(failures); got < least || got > min(p.Max, least+1500*time.Millisecond) {
			t.Errorf("after %d failures: %v", failures, got)
		}
	}
}

func TestDoStops(t *testing.T) {
	failure := errors.New("failure")
	for name, c := range map[string]struct {
		attempts  int
		third     error
		wantCalls int
		want      error
	}{
		"on success":           {0, nil, 3, nil},
		"on a permanent error": {0, fmt.Errorf("wrapped: %w", Permanent(failure)), 3, failure},
		"out of attempts":      {5, failure, 5, failure},
		"with its context":     {0, failure, 11, failure},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10500*time.Millisecond)
			defer cancel()
			calls := 0
			err := Policy{First: time.Second, Max: time.Second, Attempts: c.attempts}.Do(ctx, func() error {
				calls++
				if calls == 3 {
					return c.third
				}
				return failure
			}, func(error, time.Duration) {})
			if calls != c.wantCalls || !errors.Is(err, c.want) {
				t.Errorf("%s: %d calls, %v", name, calls, err)
			}
		})
	}
}
