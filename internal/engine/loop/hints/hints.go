// Package hints receives the messages with which executors announce that a task has changed, and notices when
// they stop coming.
//
// A hint only prompts the loop to read the task, so one that is late, repeated or lost does no harm: polling finds
// the result a little later. That also makes broken hints easy to overlook, which is why they are watched.
package hints

import (
	"errors"
	"log/slog"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/types"
)

const (
	// MaxSilence is how late a hint may be, before the executor's hints count as failing.
	MaxSilence = time.Minute
	// maxMissed bounds the number of tasks that are remembered as having had no hint.
	maxMissed = 1000
)

// Listeners holds one listener for each executor. It is for the loop's goroutine only.
type Listeners struct {
	byPool map[types.Pool]*listener
}

// listener judges one executor's hints. Silence alone proves nothing, since no task may have ended. The hints count
// as failing only when polling has found an end, and no hint for any of our tasks has arrived for MaxSilence since.
type listener struct {
	pools []*pool.Client
	log   *slog.Logger
	// unsupported is set if the executor gives no hints at all.
	unsupported bool
	failing     bool
	// missed holds the tasks whose end polling has found since the last hint. The first was found at missedSince.
	missed      map[types.TaskID]bool
	missedSince time.Time
}

// Listen starts to receive the hints of all executors, and posts each as an event.
func Listen(events *event.Queue, pools []*pool.Client, log *slog.Logger) *Listeners {
	ls := &Listeners{byPool: map[types.Pool]*listener{}}
	byExecutor := map[types.TaskExecutor]*listener{}
	for _, p := range pools {
		l := byExecutor[p.Executor]
		if l == nil {
			l = &listener{log: log.With("executor", p.ExecutorName), missed: map[types.TaskID]bool{}}
			byExecutor[p.Executor] = l
			events.Go(func() { receive(events, p, l.log) })
		}
		l.pools = append(l.pools, p)
		ls.byPool[p.Name] = l
		p.Metrics.HintsFailing.Set(0)
	}
	return ls
}

// receive passes on the hints of a pool's executor until the session ends, and reconnects after an error.
func receive(events *event.Queue, p *pool.Client, log *slog.Logger) {
	ctx, backoff := events.Context(), pool.Backoff()
	// The executor calls this from goroutines of its own, and acknowledges a hint only if it returns true.
	deliver := func(id types.TaskID) bool {
		handled := make(chan struct{})
		events.Post(event.HintReceived{Pool: p.Name, Task: id, Handled: handled})
		select {
		case <-handled:
			return true
		case <-ctx.Done():
			return false
		}
	}
	for failures := 1; ; failures++ {
		began := time.Now()
		err := p.Calls.Watch(ctx, deliver)
		unsupported := errors.Is(err, errors.ErrUnsupported)
		events.Post(event.HintsStopped{Pool: p.Name, Unsupported: unsupported})
		if unsupported {
			return
		}
		if time.Since(began) > backoff.Max {
			failures = 1
		}
		wait := backoff.Delay(failures)
		pool.WarnOfRetry(ctx, log, "cannot receive notifications; polling goes on", err, wait)
		if !retry.Sleep(ctx, wait) {
			return
		}
	}
}

// Received notes a hint. Only a hint for one of our tasks shows that hints work, because a subscription may carry the
// hints of other services too. isRunning says whether the task is one of our unfinished ones.
func (ls *Listeners) Received(e event.HintReceived, isRunning bool) {
	l := ls.byPool[e.Pool]
	if !isRunning && !l.missed[e.Task] {
		return
	}
	clear(l.missed)
	if l.failing {
		l.log.Info("notifications arrive again")
		l.setFailing(false)
	}
}

// Stopped notes that an executor delivers no hints.
func (ls *Listeners) Stopped(e event.HintsStopped) {
	if e.Unsupported {
		ls.byPool[e.Pool].unsupported = true
	} else {
		ls.byPool[e.Pool].setFailing(true)
	}
}

// TaskEnded notes whether polling had to find a task's end.
func (ls *Listeners) TaskEnded(e event.TaskEnded) {
	if e.Source != telemetry.FromPoll {
		return
	}
	l := ls.byPool[e.Task.Pool]
	if len(l.missed) == 0 {
		l.missedSince = time.Now()
	}
	if len(l.missed) < maxMissed {
		l.missed[e.Task.ID] = true
	}
}

// CheckSilence warns once if the executor of a pool has been ending tasks without hints.
func (ls *Listeners) CheckSilence(name types.Pool) {
	l := ls.byPool[name]
	if !l.unsupported && !l.failing && len(l.missed) > 0 && time.Since(l.missedSince) > MaxSilence {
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
		p.Metrics.HintsFailing.Set(value)
	}
}
