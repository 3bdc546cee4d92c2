package machines

import (
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/workers/fleet/alarm"
	"github.com/scheduler/scheduler/internal/workers/fleet/journal"
	"github.com/scheduler/scheduler/types"
)

// A failure alone says nothing about a machine, since the commit may be at fault. The evidence
// comes from the retry. If the retry fails on another machine too, the first machine is cleared
// of that failure. If it passes there, the failure is a strike against the first machine. Enough
// strikes without a pass in between put the machine in quarantine, and its failures are refunded.
//
// That takes time, and a broken machine fails fast, so it could use up the first attempt of every
// task meanwhile. A machine that fails several tasks in a row therefore also pauses between them.

const (
	// MaxStrikes is how many strikes put a machine in quarantine.
	MaxStrikes = 5
	// QuarantineTime is how long an automatic quarantine lasts.
	QuarantineTime = time.Hour
	// pauseAfter is the number of failures in a row from which a machine pauses. The first
	// pause lasts a second, and each later one twice as long, up to maxPause.
	pauseAfter = 3
	maxPause   = time.Minute
	// maxRememberedFailures bounds health.failed.
	maxRememberedFailures = 1000
)

// health tracks the failures on a machine since a task last passed there. It is not stored.
type health struct {
	// failed holds the tasks that failed here, except for tasks that failed elsewhere too.
	failed []types.TaskID
	// strikes holds the tasks in failed whose retry passed elsewhere.
	strikes []types.TaskID
	// streak counts the failures since the machine last passed a task, or was cleared of one.
	streak int
	// pause is set while the machine pauses, or is in an automatic quarantine, which it ends.
	pause alarm.Alarm
}

// IsSuspectedOf reports whether a task failed on the machine, and nothing has cleared the machine since.
func (m *Machine) IsSuspectedOf(id types.TaskID) bool { return slices.Contains(m.health.failed, id) }

// Judge learns from a task that has ended on a machine. The request is nil if an earlier service
// started the task. Judge reports whether the machine was under suspicion, and is cleared by a pass.
func (s *Set) Judge(m *Machine, id types.TaskID, request *types.TaskRequest, result types.TaskResult) (cleared bool) {
	passed := result.Status == types.TaskSuccess
	if !passed && !result.BlamesMachine() {
		return false
	}
	failedElsewhere := false
	if request != nil {
		for _, failure := range request.Failures {
			if failure.Machine != m.ID() {
				failedElsewhere = true
				s.judgeEarlierFailure(failure, passed)
			}
		}
	}
	h := &m.health
	switch {
	case passed:
		cleared = len(h.failed) > 0
		h.failed, h.strikes, h.streak = nil, nil, 0
	case m.membership.Quarantine.IsAutomatic():
		// The task was still running when the quarantine began.
		extended := *m.membership.Quarantine
		extended.Refunds = append(slices.Clip(extended.Refunds), id)
		m.membership.Quarantine = &extended
		s.save(m)
	case !failedElsewhere:
		h.failed = append(h.failed[max(0, len(h.failed)+1-maxRememberedFailures):], id)
		h.streak++
		if h.streak >= pauseAfter && s.hasHealthyPeer(m, request) {
			pause := min(time.Second<<min(h.streak-pauseAfter, 10), maxPause)
			s.options.Clock.Set(&h.pause, pause, s.NotifyChanged)
		}
	}
	return cleared
}

// judgeEarlierFailure weighs a failure on one machine, once its retry has ended on another.
func (s *Set) judgeEarlierFailure(failure types.Failure, retryPassed bool) {
	m := s.byID[failure.Machine]
	if m == nil || !m.IsSuspectedOf(failure.Task) {
		return
	}
	h := &m.health
	if !retryPassed {
		h.failed = slices.DeleteFunc(h.failed, func(id types.TaskID) bool { return id == failure.Task })
		h.streak = 0
		if m.membership.Quarantine == nil && h.pause.IsSet() {
			h.pause.Stop()
			s.NotifyChanged()
		}
		return
	}
	if slices.Contains(h.strikes, failure.Task) {
		return
	}
	h.strikes = append(h.strikes, failure.Task)
	if len(h.strikes) >= MaxStrikes && m.membership.Quarantine == nil {
		s.quarantineForStrikes(m)
	}
}

// hasHealthyPeer reports whether another machine could run a task, and is not failing all of its own.
func (s *Set) hasHealthyPeer(m *Machine, request *types.TaskRequest) bool {
	return request != nil && s.Any(func(other *Machine) bool {
		return other != m && other.health.streak < pauseAfter && other.Fits(request)
	})
}

func (s *Set) quarantineForStrikes(m *Machine) {
	q := &journal.Quarantine{By: types.TheScheduler, Until: journal.Now().Add(QuarantineTime), Refunds: m.health.failed}
	q.Reason = fmt.Sprintf("%d tasks failed here in a row, and passed elsewhere; it is tried again at %s", len(m.health.strikes), q.Until.Format(time.RFC3339))
	s.options.Log.Warn("a machine is quarantined", "machine", m.ID(), "reason", q.Reason, "refunded", len(q.Refunds))
	s.setQuarantine(m, q)
}

// setQuarantine quarantines a machine, or with nil releases it. Either resets its health.
func (s *Set) setQuarantine(m *Machine, q *journal.Quarantine) {
	m.health.pause.Stop()
	m.health = health{}
	m.membership.Quarantine = q
	s.releaseLater(m)
	s.save(m)
	if m.IsOffline() {
		s.forgetLater(m)
	}
}

// releaseLater ends a machine's quarantine when it is due, if it has an automatic one.
func (s *Set) releaseLater(m *Machine) {
	if q := m.membership.Quarantine; q.IsAutomatic() {
		s.options.Clock.Set(&m.health.pause, time.Until(q.Until), func() { s.setQuarantine(m, nil) })
	}
}

// Refunds returns the failed tasks that are blamed on quarantined machines, as far as that is stored.
func (s *Set) Refunds() []types.TaskID {
	var all []types.TaskID
	for _, m := range s.byID {
		all = append(all, m.storedRefunds...)
	}
	return all
}

func refundsOf(q *journal.Quarantine) []types.TaskID {
	if q == nil {
		return nil
	}
	return q.Refunds
}
