package planner

import (
	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/types"
)

// bisectionActor is who cancels the runs that a bisection no longer needs.
const bisectionActor types.Actor = "bisect"

// Bisection returns how the bisection of Settings.Bisect stands. It is nil if there is none, or no history yet.
// It returns the same pointer for as long as nothing has changed.
func (p *Planner) Bisection() *bisect.State {
	p.refresh()
	return p.ranker.Bisection()
}

// CancelBisectionRuns marks the attempts as canceled that are still under way although the bisection has
// ended. It returns those that were not marked before, and the caller must stop them.
func (p *Planner) CancelBisectionRuns() []*types.Task {
	state := p.Bisection()
	if state == nil {
		return nil
	}
	return p.ledger.Cancel(state.Unneeded(), bisectionActor)
}
