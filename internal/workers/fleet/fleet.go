// Package fleet is the executor for the service's own workers: the embedded one,
// inside the service's process, and the remote ones, whose protocol it serves.
//
// One mutex guards all machines and tasks. Unexported methods need it, unless they say otherwise.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// Kind names this kind of executor.
const Kind = "fleet"

// Options are all that a fleet works with.
type Options struct {
	// Dir keeps logs, results, and what is known of the machines.
	Dir      string
	Store    *cas.Store
	Embedded *worker.Worker
	// Program is what workers update to. It may be nil.
	Program *executable.Self
	// WritePack is a mirror's.
	WritePack func(ctx context.Context, state types.RepoState, have []string, to io.Writer) (repo.Pack, error)
	// Touch, if set, is called when a task's status has changed. It must not block.
	Touch func()
	// Leads, if set, reports whether no other service can be using Dir, and for how long that has been so.
	Leads func() (time.Duration, bool)
	Log   *slog.Logger
}

// Executor implements types.TaskExecutor and the optional interfaces below.
// A task's ID at the executor is the scheduler's own.
type Executor struct {
	Options
	journal journal

	mutex sync.Mutex
	pools []Pool
	// configVersion stands for the pools.
	configVersion string
	machines      map[types.MachineID]*machine
	// guests are by key.
	guests        map[types.Fingerprint]*machine
	guestTimeouts map[types.Pool]time.Duration
	// tasks holds the unfinished tasks, and those whose result the journal could not take.
	tasks map[types.TaskID]*task
	queue []*task
	// justEnded is a ring, in which the read that follows each end finds its answer without the disk.
	justEnded [64]record
	ends      int

	watchers        map[*watcher]bool
	machineWatchers map[*func()]bool
	// admitting is set while remote workers are served.
	admitting, closed bool
	// refill is set while tasks wait for the service to be sure that it leads.
	refill  alarm
	running sync.WaitGroup
}

var (
	_ types.TaskExecutor  = (*Executor)(nil)
	_ types.TaskFinder    = (*Executor)(nil)
	_ types.Notifier      = (*Executor)(nil)
	_ types.LogReader     = (*Executor)(nil)
	_ types.MachineLister = (*Executor)(nil)
	_ types.MachineKeeper = (*Executor)(nil)
)

// New returns a fleet that has no machines until Configure, and no remote ones until Admit.
func New(options Options) *Executor {
	if options.Leads == nil {
		options.Leads = func() (time.Duration, bool) { return math.MaxInt64, true }
	}
	return &Executor{
		Options: options, journal: journal{options.Dir}, machines: map[types.MachineID]*machine{}, tasks: map[types.TaskID]*task{},
		guests: map[types.Fingerprint]*machine{}, watchers: map[*watcher]bool{}, machineWatchers: map[*func()]bool{},
	}
}

// Close ends as interrupted the tasks that no remote worker has, and waits for their
// processes. The others run on, for the next service to take up. Results stay readable.
func (e *Executor) Close() {
	e.mutex.Lock()
	e.closed, e.admitting = true, false
	for _, t := range e.tasks {
		if !t.sent {
			e.stop(t, types.ReasonInterrupted)
		}
	}
	for _, m := range slices.AppendSeq(slices.Collect(maps.Values(e.machines)), maps.Values(e.guests)) {
		m.deadline.stop()
		m.pause.stop()
		m.wake()
	}
	e.mutex.Unlock()
	e.running.Wait()
}

// Inherit keeps an ID from starting here, since another service may have started it. If the journal knows no more of it, it was interrupted.
func (e *Executor) Inherit(id types.TaskID) error {
	if !workerproto.ValidID(id) {
		return nil
	}
	if err := e.journal.begin(id); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

// serving reports whether a worker may be answered. It is asked anew after every wait, in which another service may have taken over.
func (e *Executor) serving() bool {
	_, sure := e.Leads()
	return e.admitting && sure
}

var errInDoubt = errors.New("the service is not sure that it still leads")

// TriggerTask implements types.TaskExecutor.
func (e *Executor) TriggerTask(ctx context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	return e.begin(ctx, request, e.enqueue)
}

// begin takes the mutex. It calls queue for a task that is new.
func (e *Executor) begin(ctx context.Context, request *types.TaskRequest, queue func(*task)) (types.TaskResult, error) {
	if !workerproto.ValidID(request.ID) {
		return types.TaskResult{}, fmt.Errorf("%w: %q cannot be its ID", types.ErrRejected, request.ID)
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if known := e.tasks[request.ID]; known != nil {
		return known.TaskResult, nil
	} else if _, sure := e.Leads(); !sure {
		return types.TaskResult{}, errInDoubt
	}
	t := newTask(request.ID, record{Resources: request.Resources, Checkout: request.Checkout, Traced: trace.SpanContextFromContext(ctx).IsSampled()})
	t.request, t.Status = request, types.TaskPending
	t.Enter(lifecycle.Initializing, now())
	err := e.journal.begin(t.id)
	if errors.Is(err, os.ErrExist) {
		known, err := e.journal.result(t.id)
		return known.TaskResult, err
	}
	switch e.tasks[t.id] = t; {
	case err != nil:
		e.finish(t, mishap(types.ReasonMachineFailed, "create the log: "+err.Error()))
	case e.closed:
		e.finish(t, interrupted)
	default:
		queue(t)
	}
	t.answered = true
	return t.TaskResult, nil
}

// GetTaskResult implements types.TaskExecutor.
func (e *Executor) GetTaskResult(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	return e.FindTask(ctx, "", types.TaskID(id))
}

// FindTask implements types.TaskFinder.
func (e *Executor) FindTask(_ context.Context, _ types.Pool, id types.TaskID) (types.TaskResult, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	found, err := e.find(id)
	// Another leader's task would pass for one that is over, and lose its pod.
	if _, sure := e.Leads(); !sure && e.tasks[id] == nil {
		return types.TaskResult{}, errInDoubt
	}
	return found.TaskResult, err
}

func (e *Executor) find(id types.TaskID) (record, error) {
	if t := e.tasks[id]; t != nil {
		return t.record, nil
	}
	for i := range min(e.ends, len(e.justEnded)) {
		if r := &e.justEnded[i]; r.ExecutorID == types.ExecutorTaskID(id) {
			return *r, nil
		}
	}
	return e.journal.result(id)
}

// GetTaskCompletionStatuses implements types.TaskExecutor.
func (e *Executor) GetTaskCompletionStatuses(ctx context.Context, ids []types.ExecutorTaskID) ([]types.TaskStatus, error) {
	statuses := make([]types.TaskStatus, len(ids))
	for i, id := range ids {
		result, err := e.GetTaskResult(ctx, id)
		if err != nil && !errors.Is(err, types.ErrUnknownTask) {
			return nil, err
		}
		statuses[i] = result.Status
	}
	return statuses, nil
}

// CancelTask implements types.TaskExecutor.
func (e *Executor) CancelTask(_ context.Context, id types.ExecutorTaskID) error {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if t := e.tasks[types.TaskID(id)]; t != nil {
		e.stop(t, types.ReasonCanceled)
		return nil
	}
	_, err := e.journal.result(types.TaskID(id))
	return err
}

// OpenLog implements types.LogReader.
func (e *Executor) OpenLog(_ context.Context, id types.ExecutorTaskID, offset int64) (io.ReadCloser, error) {
	return e.journal.openLog(types.TaskID(id), offset)
}

// LogPath returns the file that holds what a task printed.
func (e *Executor) LogPath(id types.ExecutorTaskID) string {
	return e.journal.logPath(types.TaskID(id))
}

// watcher has no pool if it is for the tasks of the fleet's own workers.
type watcher struct {
	pool types.Pool
	hint func(types.TaskID) bool
}

// Watch implements types.Notifier.
func (e *Executor) Watch(ctx context.Context, hint func(types.TaskID) bool) error {
	return subscribe(ctx, &e.mutex, e.watchers, &watcher{hint: hint}, func() {})
}

// WatchMachines implements types.MachineKeeper. It calls changed once at the start, for what came before.
func (e *Executor) WatchMachines(ctx context.Context, changed func()) error {
	return subscribe(ctx, &e.mutex, e.machineWatchers, &changed, changed)
}

func subscribe[T comparable](ctx context.Context, mutex *sync.Mutex, all map[T]bool, watcher T, begun func()) error {
	mutex.Lock()
	all[watcher] = true
	mutex.Unlock()
	begun()
	<-ctx.Done()
	mutex.Lock()
	defer mutex.Unlock()
	delete(all, watcher)
	return ctx.Err()
}
