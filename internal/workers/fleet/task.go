package fleet

import (
	"context"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

type task struct {
	id types.TaskID
	record
	// request is nil for a task from before a restart. It has secrets, and so is never stored.
	request *types.TaskRequest
	// checkout is the record's, and never changes.
	checkout *types.RepoState
	// machine is set from the match to the end.
	machine *machine
	// answered is set once the trigger has its answer, so that a start is news. sent is set once a remote worker may have the task.
	answered, sent bool
	// patience runs while it would rather wait than go where it has failed.
	expiry, patience alarm
	// changed is closed when its status has.
	changed chan struct{}

	// These are set on the embedded worker.
	channel *worker.Channel
	cancel  context.CancelFunc

	// moving is held for a write to its log or its scratch folder. It comes before the executor's mutex.
	moving        sync.Mutex
	failedAppends int
}

func newTask(id types.TaskID, r record) *task {
	r.ExecutorID = types.ExecutorTaskID(id)
	return &task{id: id, record: r, checkout: r.Checkout, changed: make(chan struct{})}
}

var interrupted = mishap(types.ReasonInterrupted, "the service stopped before the task ended")

func mishap(reason types.Reason, detail string) types.TaskResult {
	return types.TaskResult{Status: types.TaskMishap, Reason: reason, Detail: detail}
}

func now() time.Time { return stored(time.Now()) }

// stored is as precise as every store can keep.
func stored(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }

// runEmbedded starts a task in this process.
func (e *Executor) runEmbedded(t *task) {
	var ctx context.Context
	ctx, t.cancel = context.WithCancel(context.Background())
	t.channel = worker.NewChannel(func() {
		progress := t.channel.Progress()
		e.mutex.Lock()
		defer e.mutex.Unlock()
		e.advance(t, progress)
	})
	t.channel.Deliver(0, t.Commands...)
	e.running.Go(func() {
		defer t.cancel()
		result := e.Embedded.Run(ctx, t.request, e.journal.logPath(t.id), t.channel)
		e.mutex.Lock()
		defer e.mutex.Unlock()
		if result.Reason == types.ReasonCanceled && t.Stopping == types.ReasonInterrupted {
			result = interrupted
		}
		e.finish(t, result)
	})
}

// advance takes a worker's news, which may be late or repeated.
func (e *Executor) advance(t *task, progress worker.Progress) {
	before := t.version()
	if !progress.Created.IsZero() {
		t.Enter(lifecycle.Created, stored(progress.Created))
	}
	if !progress.Started.IsZero() {
		t.Enter(lifecycle.Started, stored(progress.Started))
	}
	for i := 0; i < len(progress.Values) && !t.Status.Done(); i++ {
		t.Values, _ = t.Values.With(progress.Values[i]) // the worker has held it to the same limits
	}
	if t.version() != before {
		e.announce(t)
	}
}

// announce stores a task's new status, if the task can outlive the service, and tells those who wait for it.
func (e *Executor) announce(t *task) {
	if t.sent && !t.Status.Done() {
		if err := e.journal.keep(t.id, t.record); err != nil {
			e.Log.Warn("cannot store how a task stands; a restart may cost a repeat", "task_id", t.id, "error", err)
		}
	}
	close(t.changed)
	if t.changed = make(chan struct{}); e.Touch != nil {
		e.Touch()
	}
}

// stop ends a task that no machine has begun, and else has its machine stop it.
func (e *Executor) stop(t *task, reason types.Reason) {
	if t.Status.Done() || t.Stopping != "" {
		return
	}
	switch t.Stopping = reason; {
	case t.cancel != nil:
		t.cancel()
	case t.sent:
		e.announce(t)
		t.machine.wake()
	case reason == types.ReasonInterrupted:
		e.finish(t, interrupted)
	default:
		e.finish(t, mishap(reason, ""))
	}
}

// finish ends a task whose worker has told how, or that never reached one.
func (e *Executor) finish(t *task, result types.TaskResult) {
	e.exit(t, result, result.Reason == types.ReasonMachineLost)
}

// exit is the one way in which a task ends. A second exit is ignored. The result may say when it came.
func (e *Executor) exit(t *task, result types.TaskResult, lost bool) {
	if result.Finished.IsZero() {
		result.Finished = now()
	}
	if !t.Exit(lost, result.Finished) {
		return
	}
	result.ExecutorID, result.Machine, result.Started, result.Finished = t.ExecutorID, t.Machine, t.Started, t.TimeOf(lifecycle.Exited)
	m, waited := t.machine, t.Status == types.TaskPending
	t.TaskResult, t.machine = result, nil
	if e.journal.end(t.id, t.record) == nil {
		delete(e.tasks, t.id)
		e.justEnded[e.ends%len(e.justEnded)] = t.record
		e.ends++
	}
	if t.sent {
		e.journal.drop(t.id)
		_ = os.RemoveAll(e.scratch(t)) // the next start clears it too
	}
	e.announce(t)
	t.trace()
	e.hint(t)
	switch {
	case t.isGuests():
		e.dismissGuest(t)
	case waited:
		e.dequeue(t)
		e.fillAll()
	case m != nil:
		delete(m.tasks, t.id)
		m.Release(t.Resources)
		e.judge(m, t)
		if e.fill(m); len(m.tasks) == 0 && m.pending() != "" {
			m.wake()
		}
	}
}

// trace adds a span for each phase that the process was in.
func (t *task) trace() {
	for i := 1; i < len(t.Transitions) && t.Traced; i++ {
		var attributes []attribute.KeyValue
		if i == len(t.Transitions)-1 {
			attributes = append(attributes, attribute.String("ending", string(t.Ending)))
		}
		telemetry.AddToTask(t.id, "process."+string(t.Transitions[i-1].Phase), t.Transitions[i-1].Time, t.Transitions[i].Time, attributes...)
	}
}

// hint calls the watchers from goroutines of their own, since they may call back.
func (e *Executor) hint(t *task) {
	for w := range e.watchers {
		if w.pool == t.Guest.Pool {
			go w.hint(t.id)
		}
	}
}
