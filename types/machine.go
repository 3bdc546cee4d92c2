package types

import "math"

// Resources is an amount of CPU and memory. A field that is zero is not stated.
type Resources struct {
	// MilliCPU is in thousandths of a core.
	MilliCPU    int64 `json:"milli_cpu,omitempty"`
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
}

// Room is a number of tasks together with their resources. It describes the capacity of a machine, or the
// part of that which is used.
type Room struct {
	// Slots counts tasks.
	Slots int64
	Resources
}

// Machine is something that runs tasks.
type Machine struct {
	ID         MachineID
	Dimensions Dimensions
	// Capacity is how much the machine can run at once. Only the fields that are not zero set a limit. If
	// it states CPU, a task that states none has the machine to itself. If it states neither slots nor
	// CPU, the machine runs one task at a time.
	Capacity Room
	// Used is the part of the capacity that is taken.
	Used Room
}

// Holds returns how many more tasks of that size the machine has room for.
func (m *Machine) Holds(task Resources) int64 {
	need, count := m.demand(task), int64(math.MaxInt64)
	limit := func(capacity, used, each int64) {
		if capacity > 0 && each > 0 {
			count = min(count, max(0, capacity-used)/each)
		}
	}
	slots := m.Capacity.Slots
	if slots == 0 && m.Capacity.MilliCPU == 0 {
		slots = 1
	}
	limit(slots, m.Used.Slots, need.Slots)
	limit(m.Capacity.MilliCPU, m.Used.MilliCPU, need.MilliCPU)
	limit(m.Capacity.MemoryBytes, m.Used.MemoryBytes, need.MemoryBytes)
	return count
}

// CanEverHold reports whether a task of that size fits once the machine is idle.
func (m *Machine) CanEverHold(task Resources) bool {
	idle := Machine{Capacity: m.Capacity}
	return idle.Holds(task) > 0
}

// HasRoom reports whether the smallest of tasks would fit.
func (m *Machine) HasRoom() bool { return m.Holds(Resources{MilliCPU: 1}) > 0 }

// Take counts a task of that size as running on the machine.
func (m *Machine) Take(task Resources) { m.add(task, 1) }

// Release undoes Take.
func (m *Machine) Release(task Resources) { m.add(task, -1) }

func (m *Machine) add(task Resources, sign int64) {
	need := m.demand(task)
	m.Used.Slots += sign * need.Slots
	m.Used.MilliCPU += sign * need.MilliCPU
	m.Used.MemoryBytes += sign * need.MemoryBytes
}

// demand returns the part of the capacity that a task takes. A task that states no CPU takes all of it.
func (m *Machine) demand(task Resources) Room {
	if task.MilliCPU == 0 {
		task.MilliCPU = m.Capacity.MilliCPU
	}
	return Room{Slots: 1, Resources: task}
}
