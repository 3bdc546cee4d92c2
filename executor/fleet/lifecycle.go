package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/types"
)

// The methods here, but for run and expire, need the executor's mutex.

var interrupted = mishap(types.ReasonInterrupted, "the service stopped before the task ended")

func mishap(reason types.Reason, detail string) types.TaskResult {
	return types.TaskResult{Status: types.TaskMishap, Reason: reason, Detail: detail}
}

func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// startQueued starts tasks in the order they came, so that a large one is not overtaken for ever.
func (e *Executor) startQueued() {
	for len(e.queue) > 0 && !e.closed && e.machine.Holds(e.queue[0].request.Resources) > 0 {
		t := e.queue[0]
		e.dequeue(t)
		e.machine.Take(t.request.Resources)
		var ctx context.Context
		ctx, t.stop = context.WithCancel(context.Background())
		t.result.Status, t.result.Machine, t.result.Started = types.TaskRunning, e.machine.ID, now()
		e.running.Go(func() { e.run(ctx, t) })
		if t.waited {
			e.notify(t)
		}
	}
}

func (e *Executor) dequeue(t *task) {
	e.queue = slices.DeleteFunc(e.queue, func(other *task) bool { return other == t })
	if t.expiry != nil {
		t.expiry.Stop()
	}
}

func (e *Executor) run(ctx context.Context, t *task) {
	result := e.runner.Run(ctx, t.request, e.journal.logPath(t.request.ID))
	e.mutex.Lock()
	defer e.mutex.Unlock()
	t.stop()
	if result.Reason == types.ReasonCanceled && t.stopReason == types.ReasonInterrupted {
		result = interrupted
	}
	if e.machine != nil {
		e.machine.Release(t.request.Resources)
	}
	e.finish(t, result)
	e.startQueued()
}

func (e *Executor) expire(t *task) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if t.result.Status == types.TaskPending {
		e.withdraw(t, mishap(types.ReasonExpired, fmt.Sprintf("no machine was free for %v", t.request.Expiration)))
	}
}

func (e *Executor) stop(t *task, reason types.Reason) {
	switch {
	case t.result.Status == types.TaskRunning && t.stopReason == "":
		t.stopReason = reason
		t.stop()
	case t.result.Status == types.TaskPending && reason == types.ReasonInterrupted:
		e.withdraw(t, interrupted)
	case t.result.Status == types.TaskPending:
		e.withdraw(t, mishap(reason, ""))
	}
}

func (e *Executor) withdraw(t *task, result types.TaskResult) {
	e.dequeue(t)
	e.finish(t, result)
	e.startQueued()
}

func (e *Executor) finish(t *task, result types.TaskResult) {
	result.ExecutorID, result.Machine, result.Started, result.Finished = t.result.ExecutorID, t.result.Machine, t.result.Started, now()
	t.result = result
	if e.journal.end(t.request.ID, result) == nil {
		delete(e.tasks, t.request.ID)
	}
	e.notify(t)
}

// notify calls the watchers from goroutines of their own, since they may call back.
func (e *Executor) notify(t *task) {
	for hint := range e.watchers {
		go (*hint)(t.request.ID)
	}
}
