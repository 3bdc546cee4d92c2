package types

import (
	"context"
	"errors"
	"io"
)

var (
	// ErrUnknownTask is wrapped by an executor that has no task with the given ID.
	ErrUnknownTask = errors.New("the executor does not know the task")
	// ErrRejected is wrapped if the executor refuses a call, and would again. A
	// task whose trigger is rejected ends with the error's text. After any other
	// error the same request is sent again.
	ErrRejected = errors.New("refused")
)

// TaskExecutor runs tasks on the machines of one or more pools. Its methods
// may be called concurrently, and return when their context ends.
//
// The interfaces below it are optional. An executor that has one, but is not set
// up for it, answers with errors.ErrUnsupported.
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
	FindTask(ctx context.Context, pool Pool, id TaskID) (TaskResult, error)
}

// Notifier is a TaskExecutor that tells when to look at a task. Hints may be
// early, late, repeated or lost.
type Notifier interface {
	// Watch calls hint for tasks that may have changed, until ctx ends or the
	// source of the hints fails. Each call needs a goroutine of its own: it
	// returns true once the task's state has been read and stored, or is of no
	// interest, and false if the hint should be given again later.
	Watch(ctx context.Context, hint func(TaskID) (handled bool)) error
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

// MachineKeeper is a TaskExecutor that knows when its machines come, go and go bad.
type MachineKeeper interface {
	// WatchMachines calls changed, which does not block, when the lists of machines or the refunds may have. It returns when ctx ends.
	WatchMachines(ctx context.Context, changed func()) error
	// Refunds returns the tasks that failed on machines which are held to be at fault. It may repeat itself.
	Refunds(ctx context.Context) ([]TaskID, error)
}

// BlobStore is a TaskExecutor whose machines take their inputs from a content
// store of their own, and leave their outputs there. No digest given to it is empty.
type BlobStore interface {
	// MissingBlobs returns those of the blobs that the store lacks.
	MissingBlobs(ctx context.Context, blobs []Digest) ([]Digest, error)
	// PutBlobs uploads each blob from the file that it maps to.
	PutBlobs(ctx context.Context, files map[Digest]string) error
	// GetBlobs downloads each blob into dir, as a file named by its hash.
	GetBlobs(ctx context.Context, blobs []Digest, dir string) error
}

// RequestChecker is a TaskExecutor that can judge a request without running it.
type RequestChecker interface {
	// CheckRequest returns the error with which TriggerTask would reject the request, if any.
	CheckRequest(ctx context.Context, request *TaskRequest) error
}
