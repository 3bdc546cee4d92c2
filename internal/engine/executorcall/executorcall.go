// Package executorcall wraps any executor so that each call to it has a deadline and a span. An executor therefore
// needs no code of its own for either.
package executorcall

import (
	"context"
	"errors"
	"io"
	"time"

	"go.opencensus.io/trace"

	"github.com/scheduler/scheduler/types"
)

// Options say how one pool's calls are withDeadline and traced.
type Options struct {
	// Kind starts the name of each span, as in "swarming_TriggerTask".
	Kind string
	Pool types.Pool
	// Timeout is the deadline of each call, except for transfers of files and logs, and for the Watch methods.
	Timeout time.Duration
}

// Executor is an executor with an OpenCensus span around each call. It implements every optional
// interface of package types, and returns errors.ErrUnsupported where the executor that it wraps does not.
type Executor struct {
	inner   types.TaskExecutor
	options Options
}

// New wraps an executor for one of its pools.
func New(inner types.TaskExecutor, options Options) *Executor { return &Executor{inner, options} }

type taskKey struct{}

// WithTask returns a context whose calls are on behalf of a task, and say so in their spans.
func WithTask(ctx context.Context, task *types.Task) context.Context {
	return context.WithValue(ctx, taskKey{}, []trace.Attribute{
		trace.StringAttribute("pool", string(task.Pool)),
		trace.StringAttribute("task.id", string(task.ID)),
		trace.StringAttribute("task.name", string(task.Name)),
		trace.StringAttribute("task.commit", string(task.Commit)),
	})
}

// withSpan runs a call in a span, without a deadline. describe, if set, turns the result into attributes.
func withSpan[T any](ctx context.Context, e *Executor, method string, call func(context.Context) (T, error), describe func(T) []trace.Attribute) (T, error) {
	ctx, span := trace.StartSpan(ctx, e.options.Kind+"_"+method, trace.WithSpanKind(trace.SpanKindClient))
	defer span.End()
	value, err := call(ctx)
	if !span.IsRecordingEvents() {
		return value, err
	}
	about, isForTask := ctx.Value(taskKey{}).([]trace.Attribute)
	if !isForTask {
		about = []trace.Attribute{trace.StringAttribute("pool", string(e.options.Pool))}
	}
	span.AddAttributes(about...)
	if err != nil {
		span.SetStatus(trace.Status{Code: trace.StatusCodeUnknown, Message: err.Error()})
	} else if describe != nil {
		span.AddAttributes(describe(value)...)
	}
	return value, err
}

// withDeadline is withSpan with the pool's timeout.
func withDeadline[T any](ctx context.Context, e *Executor, method string, call func(context.Context) (T, error), describe func(T) []trace.Attribute) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, e.options.Timeout)
	defer cancel()
	return withSpan(ctx, e, method, call, describe)
}

func countAttribute[T any](items []T) []trace.Attribute {
	return []trace.Attribute{trace.Int64Attribute("count", int64(len(items)))}
}

func resultAttributes(result types.TaskResult) []trace.Attribute {
	return []trace.Attribute{
		trace.StringAttribute("task.executor_id", string(result.ExecutorID)),
		trace.StringAttribute("task.status", string(result.Status)),
	}
}

// GetFreeMachines implements types.TaskExecutor.
func (e *Executor) GetFreeMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	return withDeadline(ctx, e, "GetFreeMachines", func(ctx context.Context) ([]types.Machine, error) { return e.inner.GetFreeMachines(ctx, pool) }, countAttribute)
}

// GetPendingTasks implements types.TaskExecutor.
func (e *Executor) GetPendingTasks(ctx context.Context, pool types.Pool) ([]types.PendingTask, error) {
	return withDeadline(ctx, e, "GetPendingTasks", func(ctx context.Context) ([]types.PendingTask, error) { return e.inner.GetPendingTasks(ctx, pool) }, countAttribute)
}

// TriggerTask implements types.TaskExecutor.
func (e *Executor) TriggerTask(ctx context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	return withDeadline(ctx, e, "TriggerTask", func(ctx context.Context) (types.TaskResult, error) { return e.inner.TriggerTask(ctx, request) }, resultAttributes)
}

// GetTaskResult implements types.TaskExecutor.
func (e *Executor) GetTaskResult(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	return withDeadline(ctx, e, "GetTaskResult", func(ctx context.Context) (types.TaskResult, error) { return e.inner.GetTaskResult(ctx, id) }, resultAttributes)
}

// GetTaskCompletionStatuses implements types.TaskExecutor.
func (e *Executor) GetTaskCompletionStatuses(ctx context.Context, ids []types.ExecutorTaskID) ([]types.TaskStatus, error) {
	return withDeadline(ctx, e, "GetTaskCompletionStatuses", func(ctx context.Context) ([]types.TaskStatus, error) {
		return e.inner.GetTaskCompletionStatuses(ctx, ids)
	}, countAttribute)
}

// CancelTask implements types.TaskExecutor.
func (e *Executor) CancelTask(ctx context.Context, id types.ExecutorTaskID) error {
	_, err := withDeadline(ctx, e, "CancelTask", func(ctx context.Context) (struct{}, error) { return struct{}{}, e.inner.CancelTask(ctx, id) }, nil)
	return err
}

// FindTask implements types.TaskFinder.
func (e *Executor) FindTask(ctx context.Context, pool types.Pool, id types.TaskID) (types.TaskResult, error) {
	finder, ok := e.inner.(types.TaskFinder)
	if !ok {
		return types.TaskResult{}, errors.ErrUnsupported
	}
	return withDeadline(ctx, e, "FindTask", func(ctx context.Context) (types.TaskResult, error) { return finder.FindTask(ctx, pool, id) }, resultAttributes)
}

// GetAllMachines implements types.MachineLister.
func (e *Executor) GetAllMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	lister, ok := e.inner.(types.MachineLister)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return withDeadline(ctx, e, "GetAllMachines", func(ctx context.Context) ([]types.Machine, error) { return lister.GetAllMachines(ctx, pool) }, countAttribute)
}

// CheckRequest implements types.RequestChecker.
func (e *Executor) CheckRequest(ctx context.Context, request *types.TaskRequest) error {
	checker, ok := e.inner.(types.RequestChecker)
	if !ok {
		return errors.ErrUnsupported
	}
	_, err := withDeadline(ctx, e, "CheckRequest", func(ctx context.Context) (struct{}, error) { return struct{}{}, checker.CheckRequest(ctx, request) }, nil)
	return err
}

// ResolveImages implements types.ImageResolver.
func (e *Executor) ResolveImages(ctx context.Context, request *types.TaskRequest) (types.ImageDigests, error) {
	resolver, ok := e.inner.(types.ImageResolver)
	if !ok {
		return types.ImageDigests{}, errors.ErrUnsupported
	}
	return withDeadline(ctx, e, "ResolveImages", func(ctx context.Context) (types.ImageDigests, error) { return resolver.ResolveImages(ctx, request) }, nil)
}

// Watch implements types.Notifier. It has no span, since it lasts as long as the service.
func (e *Executor) Watch(ctx context.Context, hint func(types.TaskID) bool) error {
	notifier, ok := e.inner.(types.Notifier)
	if !ok {
		return errors.ErrUnsupported
	}
	return notifier.Watch(ctx, hint)
}

// WatchMachines implements types.MachineKeeper. Like Watch, it has no span.
func (e *Executor) WatchMachines(ctx context.Context, changed func()) error {
	keeper, ok := e.inner.(types.MachineKeeper)
	if !ok {
		return errors.ErrUnsupported
	}
	return keeper.WatchMachines(ctx, changed)
}

// Refunds implements types.MachineKeeper.
func (e *Executor) Refunds(ctx context.Context) ([]types.TaskID, error) {
	keeper, ok := e.inner.(types.MachineKeeper)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return withDeadline(ctx, e, "Refunds", keeper.Refunds, countAttribute)
}

// OpenLog implements types.LogReader.
func (e *Executor) OpenLog(ctx context.Context, id types.ExecutorTaskID, offset int64) (io.ReadCloser, error) {
	reader, ok := e.inner.(types.LogReader)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return withSpan(ctx, e, "OpenLog", func(ctx context.Context) (io.ReadCloser, error) { return reader.OpenLog(ctx, id, offset) }, nil)
}

// MissingBlobs implements types.BlobStore.
func (e *Executor) MissingBlobs(ctx context.Context, blobs []types.Digest) ([]types.Digest, error) {
	store, ok := e.inner.(types.BlobStore)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return withSpan(ctx, e, "MissingBlobs", func(ctx context.Context) ([]types.Digest, error) { return store.MissingBlobs(ctx, blobs) }, countAttribute)
}

// PutBlobs implements types.BlobStore.
func (e *Executor) PutBlobs(ctx context.Context, files map[types.Digest]string) error {
	return e.transfer(ctx, "PutBlobs", len(files), func(ctx context.Context, store types.BlobStore) error { return store.PutBlobs(ctx, files) })
}

// GetBlobs implements types.BlobStore.
func (e *Executor) GetBlobs(ctx context.Context, blobs []types.Digest, dir string) error {
	return e.transfer(ctx, "GetBlobs", len(blobs), func(ctx context.Context, store types.BlobStore) error { return store.GetBlobs(ctx, blobs, dir) })
}

func (e *Executor) transfer(ctx context.Context, method string, blobs int, call func(context.Context, types.BlobStore) error) error {
	store, ok := e.inner.(types.BlobStore)
	if !ok {
		return errors.ErrUnsupported
	}
	_, err := withSpan(ctx, e, method, func(ctx context.Context) ([]struct{}, error) { return make([]struct{}, blobs), call(ctx, store) }, countAttribute)
	return err
}
