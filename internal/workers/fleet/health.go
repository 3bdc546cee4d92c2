package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxStrikes is how many of a machine's failures in a row have to pass elsewhere, for it to be at fault.
	maxStrikes = 5
	// A machine pauses after this many failures in a row, for twice as long each time, so that it cannot use up every task's first attempt.
	pauseAfter   = 3
	longestPause = time.Minute
	// probation is how long an automatic quarantine lasts.
	probation     = time.Hour
	maxRemembered = 1000
)

// health is what a machine's tasks have shown since the last one that passed.
type health struct {
	// failed leaves out those that have failed elsewhere too. strikes are those that have passed there.
	failed, strikes []types.TaskID
	streak          int
	// pause also ends an automatic quarantine.
	pause alarm
}

// quarantine is part of the stored format.
type quarantine struct {
	By     types.Actor `json:"by"`
	Reason string      `json:"reason,omitempty"`
	// These are set for an automatic one.
	Until   time.Time      `json:"until,omitzero"`
	Refunds []types.TaskID `json:"refunds,omitempty"`
}

func (q *quarantine) String() string {
	if q.Reason == "" {
		return "by " + string(q.By)
	}
	return fmt.Sprintf("by %s: %s", q.By, q.Reason)
}

// judge learns from a task that has ended on a machine.
func (e *Executor) judge(m *machine, t *task) {
	passed, elsewhere := t.Status == types.TaskSuccess, false
	if !passed && !t.BlamesMachine() {
		return
	}
	for _, f := range t.earlierFailures() {
		other := e.machines[f.Machine]
		if elsewhere = elsewhere || f.Machine != m.ID; other == nil || other == m || !slices.Contains(other.failed, f.Task) {
			continue
		}
		if !passed {
			e.clear(other, f.Task)
		} else if !slices.Contains(other.strikes, f.Task) {
			if other.strikes = append(other.strikes, f.Task); len(other.strikes) >= maxStrikes && other.Quarantine == nil {
				e.condemn(other)
			}
		}
	}
	switch q := m.Quarantine; {
	case passed:
		suspected := len(m.failed) > 0
		if m.failed, m.strikes, m.streak = nil, nil, 0; suspected {
			e.fillAll()
		}
	case q != nil && !q.Until.IsZero():
		q.Refunds = append(q.Refunds, t.id)
		e.enrol(m)
	case !elsewhere:
		m.failed = append(m.failed[max(0, len(m.failed)+1-maxRemembered):], t.id)
		if m.streak++; m.streak >= pauseAfter && e.hasSoundPeer(m, t) {
			e.setAlarm(&m.pause, min(time.Second<<min(m.streak-pauseAfter, 10), longestPause), e.machinesChanged)
		}
	}
}

func (t *task) earlierFailures() []types.Failure {
	if t.request == nil {
		return nil
	}
	return t.request.Failures
}

// clear lets a machine off a failure that another has had too.
func (e *Executor) clear(m *machine, id types.TaskID) {
	m.failed, m.streak = slices.DeleteFunc(m.failed, func(other types.TaskID) bool { return other == id }), 0
	if m.Quarantine == nil && m.pause.isSet() {
		m.pause.stop()
		e.machinesChanged()
	}
}

// hasSoundPeer reports whether another machine could do a task, and is not failing all of its own.
func (e *Executor) hasSoundPeer(m *machine, t *task) bool {
	return t.request != nil && e.hasMachine(func(other *machine) bool { return other != m && other.streak < pauseAfter && t.fits(other) })
}

func (e *Executor) condemn(m *machine) {
	q := &quarantine{By: types.TheScheduler, Until: now().Add(probation), Refunds: m.failed}
	q.Reason = fmt.Sprintf("%d tasks failed here in a row, and passed elsewhere; it is tried again at %s", len(m.strikes), q.Until.Format(time.RFC3339))
	e.Log.Warn("a machine is quarantined", "machine", m.ID, "reason", q.Reason, "refunded", len(q.Refunds))
	e.setQuarantine(m, q)
}

// setQuarantine takes nil to release the machine. Either gives it a clean slate.
func (e *Executor) setQuarantine(m *machine, q *quarantine) {
	m.pause.stop()
	if m.Quarantine, m.health = q, (health{}); q != nil && !q.Until.IsZero() {
		e.setAlarm(&m.pause, time.Until(q.Until), func() { e.setQuarantine(m, nil) })
	}
	if e.enrol(m); m.Offline {
		e.forgetLater(m)
	}
}

// Refunds implements types.MachineKeeper.
func (e *Executor) Refunds(context.Context) (all []types.TaskID, _ error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, m := range e.machines {
		if m.Quarantine != nil {
			all = append(all, m.Quarantine.Refunds...)
		}
	}
	return all, nil
}

// Errors of what people ask of the fleet.
var (
	ErrNoMachine = errors.New("is none of the service's own workers")
	ErrNotNow    = errors.New("not possible")
)

// Manage quarantines, releases, restarts or terminates a machine.
func (e *Executor) Manage(id types.MachineID, action types.Action, by types.Actor, reason string) error {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	switch m := e.machines[id]; {
	case m == nil || len(m.Dimensions) == 0:
		return fmt.Errorf("%q %w", id, ErrNoMachine)
	case action == types.ActionQuarantine:
		q := &quarantine{By: by, Reason: reason}
		if m.Quarantine != nil {
			q.Refunds = m.Quarantine.Refunds
		}
		e.setQuarantine(m, q)
	case action == types.ActionRelease && m.trouble != "" && m.Quarantine == nil:
		return fmt.Errorf("%w: the worker holds itself back, since %s", ErrNotNow, m.trouble)
	case action == types.ActionRelease && m.Quarantine == nil:
		return fmt.Errorf("%w: %s is not quarantined", ErrNotNow, id)
	case action == types.ActionRelease:
		e.setQuarantine(m, nil)
	case m.isEmbedded():
		return fmt.Errorf("%w: %s is the embedded worker, which goes with the service", ErrNotNow, id)
	case m.Offline && action == types.ActionTerminate:
		e.remove(m, interrupted)
	case m.Offline:
		return fmt.Errorf("%w: %s is offline", ErrNotNow, id)
	default:
		m.Order = workerproto.Action(action)
		m.wake()
		e.enrol(m)
	}
	return nil
}
