package spec

import (
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestAStrangerHoldsALockOnlyWithinThePoolsLimits(t *testing.T) {
	const long = 1000 * time.Hour
	limitsOf := func(lock types.LockName, untrusted bool) []time.Duration {
		attempt := &types.Task{Lock: lock}
		attempt.Patch = types.Patch{Ref: "refs/pull/1/head", Untrusted: untrusted}
		task := &Task{Name: "a", Script: "x", Lock: lock, Timeout: long, Expiration: long}
		r := task.Request(attempt, Limits{Timeout: time.Hour, Expiration: 4 * time.Hour})
		return []time.Duration{r.Timeout, r.Expiration}
	}
	assert.Equal(t, "a stranger's", limitsOf("staging", true), []time.Duration{time.Hour, 4 * time.Hour})
	assert.Equal(t, "a trusted one", limitsOf("staging", false), []time.Duration{long, long})
	assert.Equal(t, "without a lock", limitsOf("", true), []time.Duration{long, long})
}
