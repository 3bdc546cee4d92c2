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
// of that failure. If it passes there, the failure is a strike against the first machine.
//
// Enough strikes put the machine in quarantine, and its failures are refunded. They must come with
// no pass at all in between, or be for one task with no pass of that task in between. The second
// rule catches a machine that lacks something which only some tasks need. It does not add up the
// strikes of different tasks, since among thousands of tasks a few are always flaking.
//
// That takes time, and a broken machine fails fast, so it could use up the first attempt of every
// task meanwhile. A machine that fails several tasks in a row therefore also pauses between them.

const (
	// MaxStrikes is how many strikes put a machine in quarantine.
	MaxStrikes = 5
	// flakyStrikes is how many strikes for a flaky task count as one. Whatever its rate of flakes, such a task is
	// less likely to give a healthy machine a strike than a pass. So 20 in a row have less than one chance in a million.
	flakyStrikes = 4
	// QuarantineTime is how long an automatic quarantine lasts.
	QuarantineTime = time.Hour
	// pauseAfter is the number of failures in a row from which a machine pauses. The first
	// pause lasts a second, and each later one twice as long, up to maxPause.
	pauseAfter = 3
	maxPause   = time.Minute
	// maxRememberedFailures bounds health.failures.
	maxRememberedFailures = 1000
)

// health tracks the failures that a machine is suspected of. It is not stored.
type health struct {
	// failures holds the attempts that failed here, oldest first. One is dropped when its retry
	// fails elsewhere too, or when its task passes here.
	failures []failure
	// streak counts the failures since the machine last passed a task, or was cleared of one.
	streak int
	// pause is set while the machine pauses, or is in an automatic quarantine, which it ends.
	pause alarm.Alarm
}

type failure struct {
	id   types.TaskID
	task taskName
	// strike is set once the retry has passed elsewhere.
	strike bool
	// otherPassed is set once another task has passed on the machine.
	otherPassed bool
}

func (h *health) find(id types.TaskID) int {
	return slices.IndexFunc(h.failures, func(f failure) bool { return f.id == id })
}

// IsSuspectedOf reports whether a task failed on the machine, and nothing has cleared the machine since.
func (m *Machine) IsSuspectedOf(id types.TaskID) bool { return m.health.find(id) >= 0 }

// Judge learns from a task that has ended on a machine. The request is nil if an earlier service
// started the task. Judge reports whether the machine was under suspicion, and is cleared by a pass.
func (s *Set) Judge(m *Machine, id types.TaskID, request *types.TaskRequest, result types.TaskResult) (cleared bool) {
	passed := result.Status == types.TaskSuccess
	if !passed && !result.BlamesMachine() {
		return false
	}
	task, failedElsewhere := nameOf(request), false
	if request != nil {
		for _, earlier := range request.Failures {
			if earlier.Machine != m.ID() && (!passed || !earlier.OtherCommand) {
				failedElsewhere = true
				s.judgeEarlierFailure(earlier, task, passed)
			}
		}
	}
	h := &m.health
	switch {
	case passed:
		return s.judgePass(m, task, request)
	case m.membership.Quarantine.IsAutomatic():
		// The task was still running when the quarantine began.
		extended := *m.membership.Quarantine
		extended.Refunds = append(slices.Clip(extended.Refunds), id)
		m.membership.Quarantine = &extended
		s.save(m)
	case !failedElsewhere:
		h.failures = append(h.failures[max(0, len(h.failures)+1-maxRememberedFailures):], failure{id: id, task: task})
		h.streak++
		if h.streak >= pauseAfter && s.hasHealthyPeer(m, request) {
			pause := min(time.Second<<min(h.streak-pauseAfter, 10), maxPause)
			s.options.Clock.Set(&h.pause, pause, s.NotifyChanged)
		}
	}
	return false
}

// judgePass clears a machine of a task that has passed on it, and reports whether it was suspected of that task.
func (s *Set) judgePass(m *Machine, task taskName, request *types.TaskRequest) (cleared bool) {
	h := &m.health
	// The task is flaky if this machine passes it, after failing it at a commit where it can pass.
	flaked := request != nil && slices.ContainsFunc(request.Failures, func(f types.Failure) bool { return f.Machine == m.ID() && !f.OtherCommand })
	kept := h.failures[:0]
	for _, f := range h.failures {
		if f.task == task {
			cleared = true
			flaked = flaked || f.strike
			continue
		}
		f.otherPassed = true
		kept = append(kept, f)
	}
	h.failures, h.streak = kept, 0
	s.passes.add(task, m.ID(), flaked)
	return cleared
}

// judgeEarlierFailure weighs a failure on one machine, once its retry has ended on another.
func (s *Set) judgeEarlierFailure(earlier types.Failure, task taskName, retryPassed bool) {
	m := s.byID[earlier.Machine]
	if m == nil || !m.IsSuspectedOf(earlier.Task) {
		return
	}
	h := &m.health
	i := h.find(earlier.Task)
	if !retryPassed {
		h.failures = slices.Delete(h.failures, i, i+1)
		h.streak = 0
		if m.membership.Quarantine == nil && h.pause.IsSet() {
			h.pause.Stop()
			s.NotifyChanged()
		}
		return
	}
	// The failure lacks its task's name if an earlier service started it.
	h.failures[i].task, h.failures[i].strike = task, true
	if m.membership.Quarantine != nil {
		return
	}
	inARow, rowIsEnough := s.countStrikes(h, func(f failure) bool { return !f.otherPassed })
	ofTask, taskIsEnough := s.countStrikes(h, func(f failure) bool { return f.task == task })
	switch {
	case rowIsEnough:
		s.quarantineForStrikes(m, fmt.Sprintf("%d tasks failed here in a row, and passed elsewhere", inARow))
	case taskIsEnough:
		s.quarantineForStrikes(m, fmt.Sprintf("the task %q failed here %d times in a row, and passed elsewhere", task.name, ofTask))
	}
}

// countStrikes counts the strikes among some of a machine's failures, and reports whether they call for a quarantine.
func (s *Set) countStrikes(h *health, counts func(failure) bool) (strikes int, enough bool) {
	flaky := 0
	for _, f := range h.failures {
		if !f.strike || !counts(f) {
			continue
		}
		strikes++
		if s.passes.isFlaky(f.task) {
			flaky++
		}
	}
	return strikes, strikes-flaky+flaky/flakyStrikes >= MaxStrikes
}

// hasHealthyPeer reports whether another machine could run a task, and is not failing all of its own.
func (s *Set) hasHealthyPeer(m *Machine, request *types.TaskRequest) bool {
	return request != nil && s.Any(func(other *Machine) bool {
		return other != m && other.health.streak < pauseAfter && other.Fits(request)
	})
}

// quarantineForStrikes refunds the failures since the machine's last pass, and those of each task that has a strike.
func (s *Set) quarantineForStrikes(m *Machine, evidence string) {
	q := &journal.Quarantine{By: types.TheScheduler, Until: journal.Now().Add(QuarantineTime)}
	q.Reason = fmt.Sprintf("%s; it is tried again at %s", evidence, q.Until.Format(time.RFC3339))
	struck := map[taskName]bool{}
	for _, f := range m.health.failures {
		struck[f.task] = struck[f.task] || f.strike
	}
	for _, f := range m.health.failures {
		if !f.otherPassed || struck[f.task] {
			q.Refunds = append(q.Refunds, f.id)
		}
	}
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
