// Package dryrun lets the real loop run without any effect, for "scheduler serve --dry-run". The loop sees an
// executor's real machines, but the tasks that it triggers are only logged.
package dryrun

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/types"
)

const (
	// holdTime is how long a task keeps its machine before it counts as passed, so that the next ones can be shown.
	holdTime = time.Minute
	idPrefix = "dry-run:"
)

// Executor reads from a real executor, and changes nothing there. It does not listen for hints, because a hint that
// it consumed would never reach the real service.
type Executor struct {
	real types.TaskExecutor
	log  *slog.Logger

	mutex sync.Mutex
	held  map[types.ExecutorTaskID]heldTask
}

type heldTask struct {
	types.PendingTask
	until time.Time
}

// New wraps an executor.
func New(executor types.TaskExecutor, log *slog.Logger) *Executor {
	return &Executor{real: executor, log: log, held: map[types.ExecutorTaskID]heldTask{}}
}

// CheckRequest implements types.RequestChecker.
func (e *Executor) CheckRequest(ctx context.Context, r *types.TaskRequest) error {
	if checker, ok := e.real.(types.RequestChecker); ok {
		return checker.CheckRequest(ctx, r)
	}
	return nil
}

// TriggerTask logs a request that the real executor would take.
func (e *Executor) TriggerTask(ctx context.Context, r *types.TaskRequest) (types.TaskResult, error) {
	if err := e.CheckRequest(ctx, r); err != nil {
		return types.TaskResult{}, err
	}
	e.log.Info("would trigger", "task", r.Name, "repo", r.Tags["scheduler_repo"], "commit", r.Tags["scheduler_revision"], "pool", r.Dimensions.Pool(),
		"machine", r.Machine, "dimensions", r.Dimensions.String(), "command", slices.Concat(r.Command, r.ExtraArgs))
	id := types.ExecutorTaskID(idPrefix + r.ID)
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.held[id] = heldTask{types.PendingTask{ID: r.ID, Dimensions: r.Dimensions, Resources: r.Resources}, time.Now().Add(holdTime)}
	return types.TaskResult{ExecutorID: id, Status: types.TaskPending}, nil
}

// pretended returns the made-up state of a task of the dry run. For a real task, it returns a result without a status.
func (e *Executor) pretended(id types.ExecutorTaskID) types.TaskResult {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	switch {
	case !strings.HasPrefix(string(id), idPrefix):
		return types.TaskResult{}
	case time.Now().Before(e.held[id].until):
		return types.TaskResult{ExecutorID: id, Status: types.TaskPending}
	}
	delete(e.held, id)
	return types.TaskResult{ExecutorID: id, Status: types.TaskSuccess, Reason: types.ReasonExit}
}

// GetTaskResult implements types.TaskExecutor. It also answers for real tasks, which the dry run's copy of the store may hold.
func (e *Executor) GetTaskResult(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	if result := e.pretended(id); result.Status != types.TaskUnknown {
		return result, nil
	}
	return e.real.GetTaskResult(ctx, id)
}

// GetTaskCompletionStatuses implements types.TaskExecutor.
func (e *Executor) GetTaskCompletionStatuses(ctx context.Context, ids []types.ExecutorTaskID) ([]types.TaskStatus, error) {
	statuses, err := e.real.GetTaskCompletionStatuses(ctx, ids)
	for i, status := range statuses {
		if status == types.TaskUnknown {
			statuses[i] = e.pretended(ids[i]).Status
		}
	}
	return statuses, err
}

// GetPendingTasks implements types.TaskExecutor.
func (e *Executor) GetPendingTasks(ctx context.Context, pool types.Pool) ([]types.PendingTask, error) {
	pending, err := e.real.GetPendingTasks(ctx, pool)
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, t := range e.held {
		if t.Dimensions.Pool() == pool {
			pending = append(pending, t.PendingTask)
		}
	}
	return pending, err
}

// GetFreeMachines implements types.TaskExecutor.
func (e *Executor) GetFreeMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	return e.real.GetFreeMachines(ctx, pool)
}

// CancelTask does nothing.
func (e *Executor) CancelTask(context.Context, types.ExecutorTaskID) error { return nil }

// GetAllMachines implements types.MachineLister.
func (e *Executor) GetAllMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	if lister, ok := e.real.(types.MachineLister); ok {
		return lister.GetAllMachines(ctx, pool)
	}
	return nil, errors.ErrUnsupported
}

// Blobs wraps a content store so that uploads report success without sending anything.
func Blobs(store types.BlobStore) types.BlobStore { return readOnlyBlobs{store} }

type readOnlyBlobs struct{ types.BlobStore }

func (readOnlyBlobs) PutBlobs(context.Context, map[types.Digest]string) error { return nil }

// Observer passes on repositories and obstacles. It holds back tasks and culprits, which rest on made-up results.
type Observer struct{ loop.Observer }

// Task implements loop.Observer.
func (Observer) Task(types.Task) {}

// Findings implements loop.Observer.
func (o Observer) Findings(_ []planner.Culprit, obstacles []planner.Obstacle) {
	o.Observer.Findings(nil, obstacles)
}
