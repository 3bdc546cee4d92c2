package fleet

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// memoryOfOffline is how long a machine that was lost stays on the list.
const memoryOfOffline = 24 * time.Hour

// enrolment is what outlasts a restart of a machine's state. The JSON names here are part of the stored format.
type enrolment struct {
	// Key is the hash of a remote worker's.
	Key        types.Fingerprint `json:"key,omitempty"`
	Version    string            `json:"version,omitempty"`
	Timeout    time.Duration     `json:"timeout,omitempty"`
	Quarantine *quarantine       `json:"quarantine,omitempty"`
	// Order is restart or terminate, if somebody has asked for that.
	Order    workerproto.Action `json:"order,omitempty"`
	Offline  bool               `json:"offline,omitempty"`
	LastSeen time.Time          `json:"last_seen,omitzero"`
}

// rosterEntry lets the next service plan with a machine before it has called again.
type rosterEntry struct {
	ID         types.MachineID  `json:"id"`
	Dimensions types.Dimensions `json:"dimensions"`
	Slots      int64            `json:"slots,omitempty"`
	Resources  types.Resources  `json:"resources"`
	enrolment
}

func hashOf(text string) types.Fingerprint {
	return types.Fingerprint(fmt.Sprintf("%x", sha256.Sum256([]byte(text))))
}

func (e *Executor) rosterDir() string { return filepath.Join(e.Dir, "machines") }

func (e *Executor) rosterPath(id types.MachineID) string {
	return filepath.Join(e.rosterDir(), string(hashOf(string(id))[:32]))
}

// enrol stores and announces a change to a machine.
func (e *Executor) enrol(m *machine) {
	entry := rosterEntry{m.ID, m.Dimensions, m.Capacity.Slots, m.Capacity.Resources, m.enrolment}
	if err := writeJSON(e.rosterPath(m.ID), entry); err != nil {
		e.Log.Warn("cannot store how a machine stands; a restart may cost its tasks", "machine", m.ID, "error", err)
	}
	e.machinesChanged()
}

// Admit takes up the machines and the remote tasks of an earlier service, and serves workers from then on. It comes before Configure.
func (e *Executor) Admit() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.admitting = true
	for _, entry := range readAll[rosterEntry](e.rosterDir(), e.Log) {
		m := e.addMachine(entry.ID)
		m.resize(entry.Dimensions, types.Room{Slots: entry.Slots, Resources: entry.Resources})
		if m.enrolment = entry.enrolment; m.Quarantine != nil && !m.Quarantine.Until.IsZero() {
			e.setAlarm(&m.pause, time.Until(m.Quarantine.Until), func() { e.setQuarantine(m, nil) })
		}
		if m.Offline {
			e.forgetLater(m)
		} else if !m.isEmbedded() {
			e.hear(m)
		}
	}
	for name, r := range readAll[record](e.journal.runningDir(), e.Log) {
		t, m := newTask(types.TaskID(name), r), e.machines[r.Machine]
		if t.isGuests() && !e.journal.hasEnded(t.id) {
			m = e.addGuest(t)
			e.hear(m)
		}
		if m == nil || m.Offline || m.isEmbedded() || e.journal.hasEnded(t.id) {
			e.journal.drop(t.id)
			continue
		}
		e.tasks[t.id], t.answered, t.sent = t, true, true
		m.hold(t)
	}
}

// hear notes a sign of life.
func (e *Executor) hear(m *machine) {
	if m.Offline {
		return
	}
	m.LastSeen = now()
	e.setAlarm(&m.deadline, m.Timeout, func() {
		end := mishap(types.ReasonMachineLost, fmt.Sprintf("its worker was not heard from for %v", m.Timeout))
		if m.guestOf != nil {
			e.finish(m.guestOf, end)
			return
		}
		e.Log.Warn("a worker is lost", "machine", m.ID, "silent_for", m.Timeout, "tasks", len(m.tasks))
		e.takeOffline(m, end)
	})
}

func (e *Executor) takeOffline(m *machine, end types.TaskResult) {
	m.Offline, m.connected, m.session, m.Order = true, false, "", ""
	for _, t := range m.tasks {
		if t.sent {
			e.exit(t, end, true)
		} else {
			e.finish(t, mishap(types.ReasonInterrupted, "its worker went before it had the task"))
		}
	}
	m.wake()
	e.forgetLater(m)
	e.enrol(m)
}

// forgetLater spares a machine in quarantine, which must not come back as a new one.
func (e *Executor) forgetLater(m *machine) {
	e.setAlarm(&m.deadline, time.Until(m.LastSeen.Add(memoryOfOffline)), func() {
		if m.Quarantine == nil {
			e.remove(m, interrupted)
		}
	})
}

func (e *Executor) remove(m *machine, end types.TaskResult) {
	e.takeOffline(m, end)
	m.deadline.stop()
	m.pause.stop()
	delete(e.machines, m.ID)
	_ = os.Remove(e.rosterPath(m.ID)) // else the next service lists it as offline
}
