// Package fleet is the executor for the service's own workers. Its one machine
// is the embedded worker, inside the service's process.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/scheduler/scheduler/types"
)

// Runner runs tasks on one machine.
type Runner interface {
	// Run runs a task to its end, appending what it prints to the file log. If
	// ctx ends first, it stops the task and gives ReasonCanceled.
	Run(ctx context.Context, request *types.TaskRequest, log string) types.TaskResult
}

// Executor implements types.TaskExecutor and the optional interfaces below.
// A task's ID at the executor is the scheduler's own.
type Executor struct {
	journal journal
	runner  Runner

	mutex sync.Mutex
	// machine is nil if there is no embedded worker.
	machine *types.Machine
	// tasks holds the unfinished tasks, and those whose result the journal could not take.
	tasks    map[types.TaskID]*task
	queue    []*task
	watchers map[*func(types.TaskID) bool]bool
	closed   bool
	running  sync.WaitGroup
}

type task struct {
	request *types.TaskRequest
	result  types.TaskResult
	// waited is set if the trigger's answer was PENDING, so that the start is news.
	waited bool
	expiry *time.Timer
	// stop is set once the task runs, and stopReason once it was called.
	stop       context.CancelFunc
	stopReason types.Reason
}

var (
	_ types.TaskExecutor  = (*Executor)(nil)
	_ types.TaskFinder    = (*Executor)(nil)
	_ types.Notifier      = (*Executor)(nil)
	_ types.LogReader     = (*Executor)(nil)
	_ types.MachineLister = (*Executor)(nil)
)

// New returns an executor that keeps logs and results in dir. The machine,
// whose dimensions name its pools, may be nil: then no task can run.
func New(dir string, machine *types.Machine, runner Runner) *Executor {
	return &Executor{
		journal: journal{dir}, machine: machine, runner: runner,
		tasks: map[types.TaskID]*task{}, watchers: map[*func(types.TaskID) bool]bool{},
	}
}

// SetMachine replaces the machine. Tasks that run go on, and those that wait and no longer fit are interrupted.
func (e *Executor) SetMachine(machine *types.Machine) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.machine = machine
	for _, t := range e.tasks {
		if t.result.Status == types.TaskRunning && machine != nil {
			machine.Take(t.request.Resources)
		} else if t.result.Status == types.TaskPending && !e.fits(t.request) {
			e.dequeue(t)
			e.finish(t, interrupted)
		}
	}
	e.startQueued()
}

func (e *Executor) fits(request *types.TaskRequest) bool {
	return e.machine != nil && len(e.machine.Dimensions.Lacks(request.Dimensions)) == 0 && e.machine.CanEverHold(request.Resources)
}

// Close ends all unfinished tasks as interrupted, and waits for their processes. Results stay readable.
func (e *Executor) Close() {
	e.mutex.Lock()
	e.closed = true
	for _, t := range e.tasks {
		e.stop(t, types.ReasonInterrupted)
	}
	e.mutex.Unlock()
	e.running.Wait()
}

// GetAllMachines implements types.MachineLister.
func (e *Executor) GetAllMachines(_ context.Context, pool types.Pool) ([]types.Machine, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.machine == nil || !slices.Contains(e.machine.Dimensions, types.Dimension("pool:"+pool)) {
		return nil, nil
	}
	return []types.Machine{*e.machine}, nil
}

// GetFreeMachines implements types.TaskExecutor.
func (e *Executor) GetFreeMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	machines, err := e.GetAllMachines(ctx, pool)
	return slices.DeleteFunc(machines, func(m types.Machine) bool { return !m.HasRoom() }), err
}

// GetPendingTasks implements types.TaskExecutor.
func (e *Executor) GetPendingTasks(_ context.Context, pool types.Pool) ([]types.PendingTask, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	var pending []types.PendingTask
	for _, t := range e.queue {
		if r := t.request; r.Dimensions.Pool() == pool {
			pending = append(pending, types.PendingTask{ID: r.ID, Dimensions: r.Dimensions, Resources: r.Resources})
		}
	}
	return pending, nil
}

// TriggerTask implements types.TaskExecutor.
func (e *Executor) TriggerTask(_ context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	if !validID(request.ID) {
		return types.TaskResult{}, fmt.Errorf("%w: %q cannot be its ID", types.ErrRejected, request.ID)
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if known := e.tasks[request.ID]; known != nil {
		return known.result, nil
	}
	err := e.journal.begin(request.ID)
	if errors.Is(err, os.ErrExist) {
		return e.journal.result(request.ID)
	}
	t := &task{request: request, result: types.TaskResult{ExecutorID: types.ExecutorTaskID(request.ID), Status: types.TaskPending}}
	e.tasks[request.ID] = t
	switch {
	case err != nil:
		e.finish(t, mishap(types.ReasonMachineFailed, "create the log: "+err.Error()))
	case e.closed:
		e.finish(t, interrupted)
	case !e.fits(request):
		e.finish(t, mishap(types.ReasonNoResource, fmt.Sprintf("no machine has %s, and the resources", request.Dimensions)))
	default:
		e.queue = append(e.queue, t)
		e.startQueued()
		if t.waited = t.stop == nil; t.waited && request.Expiration > 0 {
			t.expiry = time.AfterFunc(request.Expiration, func() { e.expire(t) })
		}
	}
	return t.result, nil
}

// GetTaskResult implements types.TaskExecutor.
func (e *Executor) GetTaskResult(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	return e.FindTask(ctx, "", types.TaskID(id))
}

// FindTask implements types.TaskFinder.
func (e *Executor) FindTask(_ context.Context, _ types.Pool, id types.TaskID) (types.TaskResult, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if t := e.tasks[id]; t != nil {
		return t.result, nil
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

// LogPath returns the file that holds exactly what a task printed.
func (e *Executor) LogPath(id types.ExecutorTaskID) string {
	return e.journal.logPath(types.TaskID(id))
}

// Watch implements types.Notifier.
func (e *Executor) Watch(ctx context.Context, hint func(types.TaskID) bool) error {
	e.mutex.Lock()
	e.watchers[&hint] = true
	e.mutex.Unlock()
	<-ctx.Done()
	e.mutex.Lock()
	defer e.mutex.Unlock()
	delete(e.watchers, &hint)
	return ctx.Err()
}
