package types

import (
	"context"
	"errors"
	"io"
)

var (
	// ErrUnknownTask is wrapped by an executor that has no attempt with the given ID.
	ErrUnknownTask = errors.New("the executor does not know the task")
	// ErrRejected is wrapped by an executor that refuses a call, and would refuse it again. An attempt
	// whose trigger is rejected ends with the error's text. After any other error, the scheduler sends
	// the same request again.
	ErrRejected = errors.New("refused")
)

// TaskExecutor runs attempts on the machines of one or more pools. In the names of its methods, a "task"
// is one attempt. The methods may be called concurrently, and must return when their context ends.
//
// An executor may also implement any of [TaskFinder], [Notifier], [LogReader], [MachineLister],
// [MachineKeeper], [BlobStore], [RequestChecker] and [ImageResolver]. If it implements one but is not
// configured for it, its methods return [errors.ErrUnsupported].
//
// Package executortest checks an implementation against this contract.
type TaskExecutor interface {
	// GetFreeMachines lists the pool's machines that have room for a task.
	GetFreeMachines(ctx context.Context, pool Pool) ([]Machine, error)
	// GetPendingTasks lists the scheduler's own attempts that are waiting for a machine of the pool.
	// The planner counts them against the free machines.
	GetPendingTasks(ctx context.Context, pool Pool) ([]PendingTask, error)
	// TriggerTask hands an attempt over, and returns its first state. If the request's ID was triggered
	// before, it returns that attempt's state and runs nothing. The scheduler relies on this when it
	// repeats a trigger after a crash or a time-out.
	TriggerTask(ctx context.Context, request *TaskRequest) (TaskResult, error)
	// GetTaskResult returns an attempt's state, or an error that wraps ErrUnknownTask. A final state never changes.
	GetTaskResult(ctx context.Context, id ExecutorTaskID) (TaskResult, error)
	// GetTaskCompletionStatuses returns one status for each ID, in order, with
	// TaskUnknown for an ID that the executor does not know.
	GetTaskCompletionStatuses(ctx context.Context, ids []ExecutorTaskID) ([]TaskStatus, error)
	// CancelTask asks for an attempt to be stopped, and need not wait until it has. It does nothing
	// to a finished attempt.
	CancelTask(ctx context.Context, id ExecutorTaskID) error
}

// TaskFinder is a [TaskExecutor] that can look an attempt up by the scheduler's ID. If a trigger
// went unanswered, the scheduler can then adopt the attempt without building its request again.
type TaskFinder interface {
	// FindTask returns an attempt's state, or an error that wraps ErrUnknownTask.
	FindTask(ctx context.Context, pool Pool, id TaskID) (TaskResult, error)
}

// Notifier is a [TaskExecutor] that gives hints about when an attempt's state is worth reading. Hints
// may be early, late, repeated or lost, since the scheduler also polls.
type Notifier interface {
	// Watch calls hint for each attempt that may have changed, until ctx ends or the source of the hints fails.
	//
	// The function blocks, so each call needs a goroutine of its own. It returns true once the attempt's state
	// has been read and stored, or is of no interest. It returns false if the hint should be given again later.
	Watch(ctx context.Context, hint func(TaskID) (handled bool)) error
}

// LogReader is a [TaskExecutor] that keeps the logs of its attempts.
type LogReader interface {
	// OpenLog reads the attempt's standard output and error so far, from a byte offset.
	OpenLog(ctx context.Context, id ExecutorTaskID, offset int64) (io.ReadCloser, error)
}

// MachineLister is a [TaskExecutor] that can list busy machines as well as free ones. The scheduler can
// then report a task that fits no machine, and does not wait for one.
type MachineLister interface {
	// GetAllMachines lists the pool's machines that can be expected to take tasks, whether free or busy.
	GetAllMachines(ctx context.Context, pool Pool) ([]Machine, error)
}

// MachineKeeper is a [TaskExecutor] that notices when its machines join, leave or turn out to be faulty.
type MachineKeeper interface {
	// WatchMachines calls changed whenever the lists of machines or the refunds may have changed, until
	// ctx ends. The function does not block.
	WatchMachines(ctx context.Context, changed func()) error
	// Refunds returns the attempts that failed on machines which were later found to be faulty. The
	// scheduler changes their reason to ReasonBadMachine. An attempt may be returned more than once.
	Refunds(ctx context.Context) ([]TaskID, error)
}

// BlobStore is a [TaskExecutor] whose machines take their inputs from a content store of their own, and
// leave their outputs there. Its methods are never given an empty digest.
type BlobStore interface {
	// MissingBlobs returns the given blobs that the store lacks.
	MissingBlobs(ctx context.Context, blobs []Digest) ([]Digest, error)
	// PutBlobs uploads each blob from the file that it maps to.
	PutBlobs(ctx context.Context, files map[Digest]string) error
	// GetBlobs downloads each blob into dir, as a file named by its hash.
	GetBlobs(ctx context.Context, blobs []Digest, dir string) error
}

// RequestChecker is a [TaskExecutor] that can check a request without running it.
type RequestChecker interface {
	// CheckRequest returns the error with which TriggerTask would reject the request, if any.
	CheckRequest(ctx context.Context, request *TaskRequest) error
}
