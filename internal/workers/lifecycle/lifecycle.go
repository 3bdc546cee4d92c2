// Package lifecycle is the state machine of a task's process on the service's own workers.
// It has the phases and how a process can end, and the values that a task publishes while it runs.
package lifecycle

import (
	"slices"
	"time"
)

// Phase is how far a process has come.
type Phase string

// The phases, in order. A process goes through each, but may exit from any.
const (
	// Initializing lasts while the task's ID is being claimed.
	Initializing Phase = "initializing"
	// Queued lasts while the task waits for a machine.
	Queued Phase = "queued"
	// Matched begins when the task has a machine, which then fetches its inputs.
	Matched Phase = "matched"
	// Created begins when the task's folder is ready.
	Created Phase = "created"
	// Started begins when the task's command runs.
	Started Phase = "started"
	// Exited is the last phase. An Ending says how it came about.
	Exited Phase = "exited"
)

func beforeExit() []Phase { return []Phase{Initializing, Queued, Matched, Created, Started} }

// Ending says how a process came to exit.
type Ending string

const (
	// NeverScheduled means that the command is known not to have started.
	NeverScheduled Ending = "never_scheduled"
	// StatusLost means that nobody can tell what became of the process.
	StatusLost Ending = "status_lost"
	// ProcessEnded means that the process started, and is known to be gone.
	ProcessEnded Ending = "process_ended"
)

// Transition is the start of a phase. The JSON names here are part of the stored format.
type Transition struct {
	Phase Phase     `json:"phase"`
	Time  time.Time `json:"time"`
}

// Process is the history of one task's process. The zero value is in no phase yet.
type Process struct {
	// Transitions is only appended to, and its times never decrease.
	Transitions []Transition `json:"transitions,omitempty"`
	// Ending is empty until the process has exited.
	Ending Ending `json:"ending,omitempty"`
}

// Reached reports whether the process has been in a phase.
func (p *Process) Reached(phase Phase) bool { return !p.TimeOf(phase).IsZero() }

// TimeOf returns when a phase began, or zero.
func (p *Process) TimeOf(phase Phase) time.Time {
	for _, t := range p.Transitions {
		if t.Phase == phase {
			return t.Time
		}
	}
	return time.Time{}
}

// Enter moves on to a phase before the exit, through any that lie between, and
// reports whether it did. A report that is late or repeated changes nothing.
func (p *Process) Enter(phase Phase, at time.Time) (moved bool) {
	phases := beforeExit()
	for p.Ending == "" && len(p.Transitions) <= slices.Index(phases, phase) {
		p.add(phases[len(p.Transitions)], at)
		moved = true
	}
	return moved
}

// Exit ends the process, and reports whether it did: a second exit is ignored.
// Set lost if nobody can tell what became of the process.
func (p *Process) Exit(lost bool, at time.Time) bool {
	switch {
	case p.Ending != "":
		return false
	case lost && p.Reached(Matched):
		p.Ending = StatusLost
	case p.Reached(Started):
		p.Ending = ProcessEnded
	default:
		p.Ending = NeverScheduled
	}
	p.add(Exited, at)
	return true
}

// add moves a time that is too early forward, since the times come from two machines' clocks.
func (p *Process) add(phase Phase, at time.Time) {
	if n := len(p.Transitions); n > 0 && at.Before(p.Transitions[n-1].Time) {
		at = p.Transitions[n-1].Time
	}
	p.Transitions = append(p.Transitions, Transition{phase, at})
}
