package planner

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/lock"
	"github.com/scheduler/scheduler/internal/core/planner/measure"
	"github.com/scheduler/scheduler/types"
)

// Steps returns the confirmed steps in the tasks' numbers, by repository, task, measure and commit.
func (p *Planner) Steps() []measure.Step {
	p.refresh()
	return p.measures.Steps()
}

// Measures returns how all measures stand, by repository, task and name.
func (p *Planner) Measures() []measure.Report {
	p.refresh()
	return p.measures.Reports()
}

// wantsToMeasure reports whether a search for a step waits for an idle machine of a pool.
func (p *Planner) wantsToMeasure(name types.Pool) bool {
	return slices.ContainsFunc(p.measures.Wishes(), func(w measure.Wish) bool {
		pool := w.Shape().Pool()
		return pool.Name() == name && !pool.Paused() && p.ledger.Locks().Holder(lock.KeyOf(w.Candidate)) == nil
	})
}

// measureOnIdleMachines gives the machines that nothing else wants to the searches for steps. Each run has its machine
// to itself. A search stays with one machine for as long as the pool has that machine, even if others are idle first.
func (r *round) measureOnIdleMachines() {
	for _, wish := range r.measures.Wishes() {
		shape := wish.Shape()
		isOpen := slices.ContainsFunc(r.open, func(s openShape) bool { return s.Shape == shape })
		// An earlier wish may have started the same task, as its dependency.
		if !isOpen || wish.Scope.Runs(wish.Task).Active() > 0 || !r.isLockUnwanted(wish.Candidate) {
			continue
		}
		machines := r.matcher.GroupOf(shape.Requirements)
		idle := r.matcher.FindIdle(machines, wish.Machine)
		canWait := slices.ContainsFunc(shape.Pool().Machines(), func(m types.Machine) bool { return m.ID == wish.Machine && shape.Fits(&m) })
		if idle == "" || idle != wish.Machine && canWait {
			continue
		}
		admitted := r.askGate(shape)
		if admitted {
			r.start(wish.Candidate, r.matcher.PlaceAlone(machines, idle))
		}
	}
}
