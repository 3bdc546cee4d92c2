package loop

import (
	"errors"
	"log/slog"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/types"
)

const (
	// longestSilence is how late a hint may be before the hints count as stalled.
	longestSilence = time.Minute
	maxMissed      = 1000
)

// hint is closed once the task's state, as of the hint, is stored.
type hint chan struct{}

// listener takes one executor's hints, and notices when they stop. To hear
// nothing proves nothing, unless polling has found ends that should have been told of.
type listener struct {
	pools []*pool
	log   *slog.Logger
	// absent is set if the executor gives no hints.
	absent, failing bool
	// missed holds the tasks that polling found ended since the last hint of one of ours.
	missed      map[types.TaskID]bool
	missedSince time.Time
	// lastEnd is when a task of the executor last ended. That machine may show as free only a little later.
	lastEnd time.Time
}

// watchExecutors starts each pool's polling, and each executor's hints.
func (s *session) watchExecutors() {
	listeners := map[types.TaskExecutor]*listener{}
	for _, config := range s.Pools {
		p := s.pools[config.Name]
		if listeners[p.Executor] == nil {
			listeners[p.Executor] = &listener{log: s.Log.With("executor", p.ExecutorName), missed: map[types.TaskID]bool{}}
		}
		p.listener = listeners[p.Executor]
		p.listener.pools = append(p.listener.pools, p)
	}
	for _, l := range listeners {
		l.setFailing(false)
		s.tasks.Go(func() { s.listen(l) })
	}
	for _, p := range s.pools {
		s.tasks.Go(func() { s.keepPolling(p) })
		s.tasks.Go(func() { s.followMachines(p) })
	}
}

func (s *session) listen(l *listener) {
	for failures := 1; ; failures++ {
		began := time.Now()
		err := l.pools[0].calls.Watch(s.ctx, func(id types.TaskID) bool { return s.awaitHint(l, id) })
		if errors.Is(err, errors.ErrUnsupported) {
			s.post(func() { l.absent = true })
			return
		}
		if time.Since(began) > backoff.Max {
			failures = 1
		}
		wait := backoff.Delay(failures)
		s.warn(l.log, "cannot receive notifications; polling goes on", err, wait)
		if s.post(func() { l.setFailing(true) }); !retry.Sleep(s.ctx, wait) {
			return
		}
	}
}

// awaitHint runs in a goroutine of the executor's.
func (s *session) awaitHint(l *listener, id types.TaskID) (handled bool) {
	h := make(hint)
	s.post(func() { s.takeHint(l, id, h) })
	select {
	case <-h:
		return true
	case <-s.ctx.Done():
		return false
	}
}

// takeHint counts on a task being stored before it is triggered: one that is not in flight has ended, or is not ours.
func (s *session) takeHint(l *listener, id types.TaskID, h hint) {
	f := s.flights[id]
	if f != nil || l.missed[id] {
		if clear(l.missed); l.failing {
			l.log.Info("notifications arrive again")
			l.setFailing(false)
		}
	}
	// One that waits for its repository is read once that wait, which may be long, is over.
	if f == nil || f.waitsForRepo {
		s.settle([]hint{h})
		return
	}
	f.hints = append(f.hints, h)
	s.look(f, telemetry.FromHint)
}

func (s *session) settle(hints []hint) {
	for _, h := range hints {
		s.afterSave = append(s.afterSave, func() { close(h) })
	}
}

func (l *listener) miss(id types.TaskID) {
	if len(l.missed) == 0 {
		l.missedSince = time.Now()
	}
	if len(l.missed) < maxMissed {
		l.missed[id] = true
	}
}

func (s *session) checkSilence(l *listener) {
	if !l.absent && !l.failing && len(l.missed) > 0 && time.Since(l.missedSince) > longestSilence {
		l.log.Warn("tasks end without a notification; polling goes on. Check the topic, who may publish to it, and its subscription",
			"tasks", len(l.missed), "since", l.missedSince)
		l.setFailing(true)
	}
}

func (l *listener) setFailing(failing bool) {
	l.failing = failing
	value := 0.0
	if failing {
		value = 1
	}
	for _, p := range l.pools {
		p.metrics.HintsFailing.Set(value)
	}
}
