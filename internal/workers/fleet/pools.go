package fleet

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/types"
)

// defaultTimeout is how long a worker may be silent, unless its pool says otherwise.
const defaultTimeout = 2 * time.Minute

// Pool is what a pool says of its workers.
type Pool struct {
	Name types.Pool
	// Dimensions are given to each of its machines.
	Dimensions types.Dimensions
	PassEnv    []string
	// RemoteOnly keeps the embedded worker out.
	RemoteOnly, UpdateWorkers bool
	Timeout                   time.Duration
}

// Configure replaces the pools, and the embedded worker's machine, which may be nil. Tasks that run go on.
func (e *Executor) Configure(pools []Pool, embedded *types.Machine) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	version := fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%#v", pools)))
	for _, m := range e.machines {
		if m.isEmbedded() {
			m.resize(nil, m.Capacity)
		} else if version != e.configVersion {
			m.connected = false
			m.wake()
		}
	}
	if e.pools, e.configVersion = pools, version; embedded != nil {
		m := e.machines[embedded.ID]
		if m != nil && !m.isEmbedded() {
			e.remove(m, mishap(types.ReasonInterrupted, "the embedded worker took its machine's name"))
		}
		if m == nil || !m.isEmbedded() {
			m = e.addMachine(embedded.ID)
		}
		m.Version, m.memoryLimits = executable.Version(), string(e.Embedded.Memory.Kind)
		m.resize(withPools(embedded.Dimensions, slices.DeleteFunc(slices.Clone(pools), func(p Pool) bool { return p.RemoteOnly })), embedded.Capacity)
	}
	e.machinesChanged()
}

func withPools(own types.Dimensions, pools []Pool) (all types.Dimensions) {
	own = slices.Clone(own)
	for _, p := range pools {
		own = append(append(own, p.Dimensions...), types.Dimension("pool:"+p.Name))
	}
	for _, d := range own {
		if !slices.Contains(all, d) {
			all = append(all, d)
		}
	}
	return all
}
