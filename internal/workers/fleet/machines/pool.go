package machines

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/types"
)

// DefaultTimeout is how long a worker may be silent, unless its pool says otherwise.
const DefaultTimeout = 2 * time.Minute

// Pool is the settings of a pool of the service's own workers.
type Pool struct {
	Name types.Pool
	// Dimensions are given to each of the pool's machines.
	Dimensions types.Dimensions
	// PassEnv names the worker's variables that the pool's tasks get.
	PassEnv []string
	// RemoteOnly keeps the embedded worker out of the pool.
	RemoteOnly bool
	// UpdateWorkers makes the pool's workers replace their program with the service's.
	UpdateWorkers bool
	// Timeout is how long a worker may be silent before it counts as lost. Zero means DefaultTimeout.
	Timeout time.Duration
}

// withPools returns a machine's own dimensions and the dimensions that its pools give it, each once.
func withPools(own types.Dimensions, pools []Pool) types.Dimensions {
	var all types.Dimensions
	add := func(dimensions ...types.Dimension) {
		for _, d := range dimensions {
			if !slices.Contains(all, d) {
				all = append(all, d)
			}
		}
	}
	add(own...)
	for _, p := range pools {
		add(p.Dimensions...)
		add(dimensionOf(p.Name))
	}
	return all
}

func dimensionOf(pool types.Pool) types.Dimension { return types.Dimension("pool:" + pool) }
