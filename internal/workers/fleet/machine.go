package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// State says why a machine takes no tasks.
type State string

// The states of a machine that is out of service.
const (
	Quarantined State = "quarantined"
	Draining    State = "draining"
	Offline     State = "offline"
)

type machine struct {
	types.Machine
	enrolment
	tasks map[types.TaskID]*task
	health
	// guestOf is the one task of a guest.
	guestOf *task
	// memoryLimits says how it keeps tasks to their memory.
	memoryLimits string

	// The rest is for remote workers. session is empty until it has shaken hands with this service.
	session  string
	sequence int64
	// connected is set from a poll's start until one is cut off, or the worker has to shake hands.
	connected bool
	// polls wakes the poll that is held.
	polls chan struct{}
	// deadline is when it counts as lost or, if it is offline, is forgotten.
	deadline alarm

	draining bool
	trouble  string
	// wanted is the hash of the program that it should have, if another. note says why it will not get it.
	wanted, failedUpdate, note string
}

func (e *Executor) addMachine(id types.MachineID) *machine {
	e.machines[id] = &machine{Machine: types.Machine{ID: id}, tasks: map[types.TaskID]*task{}}
	return e.machines[id]
}

func (m *machine) isEmbedded() bool { return m.Key == "" }

func (m *machine) hold(t *task) {
	m.tasks[t.id], t.machine = t, m
	m.Take(t.Resources)
}

// resize gives it other dimensions and capacity. Its tasks go on.
func (m *machine) resize(dimensions types.Dimensions, capacity types.Room) {
	m.Machine = types.Machine{ID: m.ID, Dimensions: dimensions, Capacity: capacity}
	for _, t := range m.tasks {
		m.Take(t.Resources)
	}
}

func (m *machine) wake() {
	select {
	case m.polls <- struct{}{}:
	default:
	}
}

// state is empty for a machine in service, though it may be busy or briefly away.
func (m *machine) state() (_ State, why string) {
	switch {
	case m.Offline:
		return Offline, "it has not been heard from since " + m.LastSeen.Format(time.RFC3339)
	case m.Quarantine != nil:
		return Quarantined, m.Quarantine.String()
	case m.trouble != "":
		return Quarantined, m.trouble
	case m.draining || m.Order == workerproto.Terminate:
		return Draining, "it leaves once its tasks have ended"
	case m.pending() != "":
		return "", "it will " + string(m.pending()) + " once its tasks have ended"
	}
	return "", m.note
}

func (m *machine) inService() bool {
	return !m.Offline && m.Quarantine == nil && m.trouble == "" && !m.draining && m.Order != workerproto.Terminate
}

// pending returns what it is to do once it has no tasks, if anything.
func (m *machine) pending() workerproto.Action {
	if m.Order == "" && m.wanted != "" && m.wanted != m.failedUpdate && !m.draining {
		return workerproto.Update
	}
	return m.Order
}

func (m *machine) isFree() bool {
	return m.inService() && (m.connected || m.isEmbedded()) && m.pending() == "" && !m.pause.isSet() && m.HasRoom()
}

func (e *Executor) list(pool types.Pool, wanted func(*machine) bool) []types.Machine {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	all, inPool := make([]types.Machine, 0, len(e.machines)), types.Dimension("pool:"+pool)
	for _, m := range e.machines {
		if wanted(m) && slices.Contains(m.Dimensions, inPool) {
			all = append(all, m.Machine)
		}
	}
	return all
}

// GetAllMachines implements types.MachineLister. It has those that are in service.
func (e *Executor) GetAllMachines(_ context.Context, pool types.Pool) ([]types.Machine, error) {
	all := e.list(pool, (*machine).inService)
	slices.SortFunc(all, func(a, b types.Machine) int { return cmp.Compare(a.ID, b.ID) })
	return all, nil
}

// GetFreeMachines implements types.TaskExecutor.
func (e *Executor) GetFreeMachines(_ context.Context, pool types.Pool) ([]types.Machine, error) {
	return e.list(pool, (*machine).isFree), nil
}

// Machine is one as people see it.
type Machine struct {
	types.Machine
	// State is empty for one in service.
	State                       State
	Note, Version, MemoryLimits string
	Tasks                       []types.TaskID
}

// Machines returns all of a pool's, in service or not.
func (e *Executor) Machines(pool types.Pool) (all []Machine) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, m := range e.machines {
		if slices.Contains(m.Dimensions, types.Dimension("pool:"+pool)) {
			state, note := m.state()
			all = append(all, Machine{m.Machine, state, note, m.Version, m.memoryLimits, slices.Sorted(maps.Keys(m.tasks))})
		}
	}
	return all
}

// machinesChanged is for any change in which machines there are, or whether they take tasks.
func (e *Executor) machinesChanged() {
	e.reviewQueue()
	for changed := range e.machineWatchers {
		(*changed)()
	}
}
