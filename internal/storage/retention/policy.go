package retention

import (
	"math"
	"time"
)

const day = 24 * time.Hour

// Policy holds a service's limits, and how often they are applied.
type Policy struct {
	// Records limits what the store holds. Its Size is a number of attempts.
	Records Limit
	// Logs limits the attempts' logs.
	Logs Limit
	// Blobs limits the content store, which holds the tasks' inputs and outputs.
	Blobs Limit
	// Caches limits the named caches that tasks keep between runs.
	Caches Limit
	// Interval is the time between two sweeps.
	Interval time.Duration
}

// Defaults returns the policy of a configuration that sets none.
func Defaults() Policy {
	return Policy{
		Records:  Limit{Age: 365 * day, Size: 5_000_000},
		Logs:     Limit{Age: 90 * day, Size: 20 << 30},
		Blobs:    Limit{Age: 30 * day, Size: 20 << 30},
		Caches:   Limit{Age: 30 * day, Size: 20 << 30},
		Interval: 15 * time.Minute,
	}
}

// None returns the limit that keeps everything.
func None() Limit { return Limit{Size: math.MaxInt64} }
