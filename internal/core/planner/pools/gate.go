package pools

import "github.com/scheduler/scheduler/types"

// Gate describes which tasks a pool's quota lets start in one round.
type Gate struct {
	// Room is how many tasks may start.
	Room int
	// Admits reports whether a task of some size is worth offering to the executor.
	Admits func(types.Resources) bool
	// Starves reports whether a task that is not admitted has waited so long that
	// tasks of a lower rank must not overtake it.
	Starves func(types.Resources) bool
}

// Admission is a gate's answer for one task.
type Admission int

const (
	// Admitted means that the task may start.
	Admitted Admission = iota
	// ShapeWaits means that tasks of this size must wait, while smaller ones may start.
	ShapeWaits
	// PoolWaits means that no more tasks of the pool may start in this round.
	PoolWaits
)

// SetGate limits which tasks start in the pool, until Registry.RemoveGates.
func (p *Pool) SetGate(gate Gate) { p.gate = &gate }

// Admit says whether a task of some size may start. A pool without a gate admits everything.
func (p *Pool) Admit(size types.Resources) Admission {
	switch {
	case p.gate == nil, p.gate.Room > 0 && p.gate.Admits(size):
		return Admitted
	case p.gate.Room <= 0, p.gate.Starves(size):
		return PoolWaits
	}
	return ShapeWaits
}

// PassGate uses up the room of one task that starts.
func (p *Pool) PassGate() {
	if p.gate != nil {
		p.gate.Room--
	}
}
