package planner

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/ledger"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

type (
	// Start is a task to trigger, once the changes that include its record are stored.
	Start = ledger.Start
	// Report is news of a task.
	Report = ledger.Report
)

// Update applies news of an unfinished task, and reports whether it did. It
// returns false, and changes nothing, if the task is unknown or has already finished.
func (p *Planner) Update(now time.Time, id types.TaskID, report Report) bool {
	applied, resized := p.ledger.Update(now, id, report)
	if resized {
		p.reshape()
	}
	return applied
}

// Forgive stops a task's mishap from counting against its budget, because the cause has been mended.
func (p *Planner) Forgive(now time.Time, id types.TaskID) { p.ledger.Forgive(now, id) }

// Refund is for a task that did not succeed on a machine which turned out to be bad. It
// becomes a mishap that says nothing of its commit, and counts against no budget.
func (p *Planner) Refund(now time.Time, id types.TaskID) { p.ledger.Refund(now, id) }

// LoseOutputs notes that the outputs of a success are gone. The task runs again once something needs them.
func (p *Planner) LoseOutputs(now time.Time, id types.TaskID) { p.ledger.LoseOutputs(now, id) }

// Resume returns what is needed to trigger an unfinished task again, if the planner still knows that.
func (p *Planner) Resume(id types.TaskID) (Start, bool) { return p.ledger.Resume(id) }

// CancelLeftover marks an unfinished task as canceled, if the forced, try or
// periodic jobs that it was for have all ended. It reports whether it did.
func (p *Planner) CancelLeftover(id types.TaskID, by types.Actor) bool {
	return p.ledger.CancelLeftover(id, by)
}

// IsOfJob reports whether the job of some name needs a task. If the planner knows
// the task but not its definition, the job may need it, and the answer is true.
func (p *Planner) IsOfJob(id types.TaskID, name types.JobName) bool {
	task, definition := p.ledger.Find(id)
	if definition == nil {
		return task != nil
	}
	return slices.ContainsFunc(definition.Jobs, func(j *spec.Job) bool { return j.Name == name })
}
