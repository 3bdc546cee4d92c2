// Package executorcall gives each call to an executor a deadline and a span.
package executorcall

import (
	"context"
	"errors"
	"io"
	"time"

	"go.opencensus.io/trace"

	"github.com/scheduler/scheduler/types"
)

// Options say how a pool's calls are guarded.
type Options struct {
	// Kind starts the name of each span, as in "swarming_TriggerTask".
	Kind string
	Pool types.Pool
	// Timeout is the deadline of each call, but for those that move files or last.
	Timeout time.Duration
}

// Executor is an executor with an OpenCensus span around each call. It has every
// optional interface, and answers with errors.ErrUnsupported
// for those that the executor lacks.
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

// spanned runs a call in a span, without a deadline of its own.
func spanned[T any](ctx context.Context, g *Executor, method string, call func(context.Context) (T, error), describe func(T) []trace.Attribute) (T, error) {
	ctx, span := trace.StartSpan(ctx, g.options.Kind+"_"+method, trace.WithSpanKind(trace.SpanKindClient))
	defer span.End()
	value, err := call(ctx)
	if !span.IsRecordingEvents() {
		return value, err
	}
	about, isForTask := ctx.Value(taskKey{}).([]trace.Attribute)
	if !isForTask {
		about = []trace.Attribute{trace.StringAttribute("pool", string(g.options.Pool))}
	}
	span.AddAttributes(about...)
	if err != nil {
		span.SetStatus(trace.Status{Code: trace.StatusCodeUnknown, Message: err.Error()})
	} else if describe != nil {
		span.AddAttributes(describe(value)...)
	}
	return value, err
}

func limited[T any](ctx context.Context, g *Executor, method string, call func(context.Context) (T, error), describe func(T) []trace.Attribute) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, g.options.Timeout)
	defer cancel()
	return spanned(ctx, g, method, call, describe)
}

func count[T any](items []T) []trace.Attribute {
	return []trace.Attribute{trace.Int64Attribute("count", int64(len(items)))}
}

func state(result types.TaskResult) []trace.Attribute {
	return []trace.Attribute{
		trace.StringAttribute("task.executor_id", string(result.ExecutorID)),
		trace.StringAttribute("task.status", string(result.Status)),
	}
}

// GetFreeMachines implements types.TaskExecutor.
func (g *Executor) GetFreeMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	return limited(ctx, g, "GetFreeMachines", func(ctx context.Context) ([]types.Machine, error) { return g.inner.GetFreeMachines(ctx, pool) }, count)
}

// GetPendingTasks implements types.TaskExecutor.
func (g *Executor) GetPendingTasks(ctx context.Context, pool types.Pool) ([]types.PendingTask, error) {
	return limited(ctx, g, "GetPendingTasks", func(ctx context.Context) ([]types.PendingTask, error) { return g.inner.GetPendingTasks(ctx, pool) }, count)
}

// TriggerTask implements types.TaskExecutor.
func (g *Executor) TriggerTask(ctx context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	return limited(ctx, g, "TriggerTask", func(ctx context.Context) (types.TaskResult, error) { return g.inner.TriggerTask(ctx, request) }, state)
}

// GetTaskResult implements types.TaskExecutor.
func (g *Executor) GetTaskResult(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	return limited(ctx, g, "GetTaskResult", func(ctx context.Context) (types.TaskResult, error) { return g.inner.GetTaskResult(ctx, id) }, state)
}

// GetTaskCompletionStatuses implements types.TaskExecutor.
func (g *Executor) GetTaskCompletionStatuses(ctx context.Context, ids []types.ExecutorTaskID) ([]types.TaskStatus, error) {
	return limited(ctx, g, "GetTaskCompletionStatuses", func(ctx context.Context) ([]types.TaskStatus, error) {
		return g.inner.GetTaskCompletionStatuses(ctx, ids)
	}, count)
}

// CancelTask implements types.TaskExecutor.
func (g *Executor) CancelTask(ctx context.Context, id types.ExecutorTaskID) error {
	_, err := limited(ctx, g, "CancelTask", func(ctx context.Context) (struct{}, error) { return struct{}{}, g.inner.CancelTask(ctx, id) }, nil)
	return err
}

// FindTask implements types.TaskFinder.
func (g *Executor) FindTask(ctx context.Context, pool types.Pool, id types.TaskID) (types.TaskResult, error) {
	finder, ok := g.inner.(types.TaskFinder)
	if !ok {
		return types.TaskResult{}, errors.ErrUnsupported
	}
	return limited(ctx, g, "FindTask", func(ctx context.Context) (types.TaskResult, error) { return finder.FindTask(ctx, pool, id) }, state)
}

// GetAllMachines implements types.MachineLister.
func (g *Executor) GetAllMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	lister, ok := g.inner.(types.MachineLister)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return limited(ctx, g, "GetAllMachines", func(ctx context.Context) ([]types.Machine, error) { return lister.GetAllMachines(ctx, pool) }, count)
}

// CheckRequest implements types.RequestChecker.
func (g *Executor) CheckRequest(ctx context.Context, request *types.TaskRequest) error {
	checker, ok := g.inner.(types.RequestChecker)
	if !ok {
		return errors.ErrUnsupported
	}
	_, err := limited(ctx, g, "CheckRequest", func(ctx context.Context) (struct{}, error) { return struct{}{}, checker.CheckRequest(ctx, request) }, nil)
	return err
}

// Watch implements types.Notifier. It has no span, since it lasts as long as the service.
func (g *Executor) Watch(ctx context.Context, hint func(types.TaskID) bool) error {
	notifier, ok := g.inner.(types.Notifier)
	if !ok {
		return errors.ErrUnsupported
	}
	return notifier.Watch(ctx, hint)
}

// WatchMachines implements types.MachineKeeper. Like Watch, it has no span.
func (g *Executor) WatchMachines(ctx context.Context, changed func()) error {
	keeper, ok := g.inner.(types.MachineKeeper)
	if !ok {
		return errors.ErrUnsupported
	}
	return keeper.WatchMachines(ctx, changed)
}

// Refunds implements types.MachineKeeper.
func (g *Executor) Refunds(ctx context.Context) ([]types.TaskID, error) {
	keeper, ok := g.inner.(types.MachineKeeper)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return limited(ctx, g, "Refunds", keeper.Refunds, count)
}

// OpenLog implements types.LogReader.
func (g *Executor) OpenLog(ctx context.Context, id types.ExecutorTaskID, offset int64) (io.ReadCloser, error) {
	reader, ok := g.inner.(types.LogReader)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return spanned(ctx, g, "OpenLog", func(ctx context.Context) (io.ReadCloser, error) { return reader.OpenLog(ctx, id, offset) }, nil)
}

// MissingBlobs implements types.BlobStore.
func (g *Executor) MissingBlobs(ctx context.Context, blobs []types.Digest) ([]types.Digest, error) {
	store, ok := g.inner.(types.BlobStore)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return spanned(ctx, g, "MissingBlobs", func(ctx context.Context) ([]types.Digest, error) { return store.MissingBlobs(ctx, blobs) }, count)
}

// PutBlobs implements types.BlobStore.
func (g *Executor) PutBlobs(ctx context.Context, files map[types.Digest]string) error {
	return g.move(ctx, "PutBlobs", len(files), func(ctx context.Context, store types.BlobStore) error { return store.PutBlobs(ctx, files) })
}

// GetBlobs implements types.BlobStore.
func (g *Executor) GetBlobs(ctx context.Context, blobs []types.Digest, dir string) error {
	return g.move(ctx, "GetBlobs", len(blobs), func(ctx context.Context, store types.BlobStore) error { return store.GetBlobs(ctx, blobs, dir) })
}

func (g *Executor) move(ctx context.Context, method string, blobs int, call func(context.Context, types.BlobStore) error) error {
	store, ok := g.inner.(types.BlobStore)
	if !ok {
		return errors.ErrUnsupported
	}
	_, err := spanned(ctx, g, method, func(ctx context.Context) ([]struct{}, error) { return make([]struct{}, blobs), call(ctx, store) }, count)
	return err
}
