package machines

import (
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

// Description is a machine as people see it.
type Description struct {
	types.Machine
	// State is empty for a machine that is in service.
	State State
	// Note explains the state, or describes another problem with the machine.
	Note string
	// Version is that of the worker's program.
	Version string
	// MemoryLimits says how the worker keeps tasks to their memory.
	MemoryLimits string
	Tasks        []types.TaskID
}

// ListInService returns the pool's machines that the planner may count on, in no order.
func (s *Set) ListInService(pool types.Pool) []types.Machine {
	return s.list(pool, (*Machine).inService)
}

// ListFree returns the pool's machines that could be given a task at this moment, in no order.
func (s *Set) ListFree(pool types.Pool) []types.Machine { return s.list(pool, (*Machine).IsFree) }

func (s *Set) list(pool types.Pool, wanted func(*Machine) bool) []types.Machine {
	inPool := dimensionOf(pool)
	listed := make([]types.Machine, 0, len(s.byID))
	for _, m := range s.byID {
		if wanted(m) && slices.Contains(m.spec.Dimensions, inPool) {
			listed = append(listed, m.spec)
		}
	}
	return listed
}

// Describe returns all of a pool's machines, in service or not, in no order.
func (s *Set) Describe(pool types.Pool) []Description {
	return s.describe(pool, func(*Machine) bool { return true })
}

// DescribeOutOfService returns the pool's machines that ListInService leaves out, in no order.
func (s *Set) DescribeOutOfService(pool types.Pool) []Description {
	return s.describe(pool, func(m *Machine) bool { return !m.inService() })
}

func (s *Set) describe(pool types.Pool, wanted func(*Machine) bool) []Description {
	inPool := dimensionOf(pool)
	var all []Description
	for _, m := range s.byID {
		if !wanted(m) || !slices.Contains(m.spec.Dimensions, inPool) {
			continue
		}
		state, note := m.state()
		all = append(all, Description{
			Machine: m.spec, State: state, Note: note, Version: m.membership.Version, MemoryLimits: m.memoryLimits, Tasks: m.Tasks(),
		})
	}
	return all
}

func (m *Machine) state() (_ State, note string) {
	switch {
	case m.membership.Offline:
		return Offline, "it has not been heard from since " + m.membership.LastSeen.Format(time.RFC3339)
	case m.membership.Quarantine != nil:
		return Quarantined, m.membership.Quarantine.String()
	case m.report.Trouble != "":
		return Quarantined, m.report.Trouble
	case m.report.Draining || m.membership.Order == workerproto.Terminate:
		return Draining, "it leaves once its tasks have ended"
	case m.PendingAction() != "":
		return "", "it will " + string(m.PendingAction()) + " once its tasks have ended"
	}
	return "", m.updateNote
}
