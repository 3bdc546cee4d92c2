package types

import (
	"context"
	"errors"
	"io"
)

var (
	// ErrUnknownTask is wrapped by an executor that has no task with the given ID.
	ErrUnknownTask = errors.New("the executor does not know the task")
	// ErrRejected is wrapped by TriggerTask if the request can never run there.
	// The task then ends with the error's text. After any other error the same
	// request is sent again.
	ErrRejected = errors.New("the task cannot run")
)

// TaskExecutor runs tasks on the machines of one or more pools. Its methods
// may be called concurrently, and return when their context ends.
//
// Package executortest checks an implementation against this contract.
type TaskExecutor interface {
	// GetFreeMachines lists the pool's machines that have room for a task.
	GetFreeMachines(ctx context.Context, pool Pool) ([]Machine, error)
	// GetPendingTasks lists our own tasks that wait for a machine of the pool.
	GetPendingTasks(ctx context.Context, pool Pool) ([]PendingTask, error)
	// TriggerTask hands a task over and returns its first state. For an ID that
	// was triggered before, it returns that task's state and runs nothing.
	TriggerTask(ctx context.Context, request *TaskRequest) (TaskResult, error)
	// GetTaskResult returns a task's state. A final state never changes.
	GetTaskResult(ctx context.Context, id ExecutorTaskID) (TaskResult, error)
	// GetTaskCompletionStatuses returns one status for each ID, in order, with
	// TaskUnknown for an ID that the executor does not know.
	GetTaskCompletionStatuses(ctx context.Context, ids []ExecutorTaskID) ([]TaskStatus, error)
	// CancelTask asks for a task to be stopped. It does nothing to a finished one.
	CancelTask(ctx context.Context, id ExecutorTaskID) error
}

// TaskFinder is a TaskExecutor that can look a task up by our ID, so that one
// whose trigger went unanswered is adopted without building its request again.
type TaskFinder interface {
	FindTask(ctx context.Context, id TaskID) (TaskResult, error)
}

// Notifier is a TaskExecutor that tells when to look at a task. Hints may be
// early, late, repeated or lost.
type Notifier interface {
	// Watch calls hint for tasks that may have changed, until ctx ends or the
	// source of the hints fails.
	Watch(ctx context.Context, hint func(TaskID)) error
}

// LogReader is a TaskExecutor that keeps what its tasks print.
type LogReader interface {
	// OpenLog reads the task's standard output and error so far, from a byte offset.
	OpenLog(ctx context.Context, id ExecutorTaskID, offset int64) (io.ReadCloser, error)
}

// MachineLister is a TaskExecutor that can list busy machines as well as free
// ones, so that work which fits none is reported and not waited for.
type MachineLister interface {
	GetAllMachines(ctx context.Context, pool Pool) ([]Machine, error)
}
