package machines

import (
	"errors"
	"fmt"

	"github.com/scheduler/scheduler/internal/workers/fleet/journal"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

var (
	// ErrNoMachine is wrapped if a name is not that of one of the fleet's machines.
	ErrNoMachine = errors.New("is none of the service's own workers")
	// ErrNotNow is wrapped if a request does not suit the present state of its machine or task.
	ErrNotNow = errors.New("not possible")
)

// Manage quarantines, releases, restarts or terminates a machine, as a person has asked.
func (s *Set) Manage(id types.MachineID, action types.Action, by types.Actor, reason string) error {
	m := s.byID[id]
	// A machine without dimensions is the embedded worker's from an earlier configuration.
	if m == nil || len(m.spec.Dimensions) == 0 {
		return fmt.Errorf("%q %w", id, ErrNoMachine)
	}
	quarantine := m.membership.Quarantine
	switch {
	case action == types.ActionQuarantine:
		s.setQuarantine(m, &journal.Quarantine{By: by, Reason: reason, Refunds: refundsOf(quarantine)})
	case action == types.ActionRelease && quarantine != nil:
		s.setQuarantine(m, nil)
	case action == types.ActionRelease && m.report.Trouble != "":
		return fmt.Errorf("%w: the worker holds itself back, since %s", ErrNotNow, m.report.Trouble)
	case action == types.ActionRelease:
		return fmt.Errorf("%w: %s is not quarantined", ErrNotNow, id)
	case m.IsEmbedded():
		return fmt.Errorf("%w: %s is the embedded worker, which goes with the service", ErrNotNow, id)
	case m.IsOffline() && action == types.ActionTerminate:
		s.remove(m, lifecycle.Interrupted())
	case m.IsOffline():
		return fmt.Errorf("%w: %s is offline", ErrNotNow, id)
	default:
		m.membership.Order = workerproto.Action(action)
		m.session.Wake()
		s.save(m)
	}
	return nil
}
