package swarming

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	api "go.chromium.org/luci/swarming/proto/api_v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/scheduler/scheduler/types"
)

// answer is Swarming's result or error for one ID in a batch.
type answer struct {
	result types.TaskResult
	err    error
}

type answers = map[types.ExecutorTaskID]answer

// readResults returns an answer for every ID. It uses BatchGetResult. ListTaskStates would be cheaper, but
// fails as a whole if one ID is unknown.
func (e *Executor) readResults(ctx context.Context, ids []types.ExecutorTaskID) (answers, error) {
	all := answers{}
	var distinct []string
	for _, id := range ids {
		if _, repeated := all[id]; !repeated && validID(string(id)) {
			distinct = append(distinct, string(id))
		}
		all[id] = answer{err: unknown(id)}
	}
	for page := range slices.Chunk(distinct, pageSize) {
		response, err := e.tasks.BatchGetResult(ctx, &api.BatchGetResultRequest{TaskIds: page})
		if err != nil {
			return nil, e.callError("BatchGetResult", err)
		}
		if len(response.GetResults()) != len(page) {
			return nil, fmt.Errorf("%s gave %d results for %d tasks", e.host.Host, len(response.GetResults()), len(page))
		}
		for i, item := range response.GetResults() {
			var a answer
			switch problem := status.FromProto(item.GetError()); problem.Code() {
			case codes.NotFound:
				continue
			case codes.OK:
				a.result, a.err = e.convertResult(item.GetResult())
			default:
				a.err = e.callError("BatchGetResult", problem.Err())
			}
			all[types.ExecutorTaskID(page[i])] = a
		}
	}
	return all, nil
}

// GetTaskCompletionStatuses implements types.TaskExecutor. A task that cannot be
// read counts as unknown here; GetTaskResult says why.
func (e *Executor) GetTaskCompletionStatuses(ctx context.Context, ids []types.ExecutorTaskID) ([]types.TaskStatus, error) {
	all, err := e.readResults(ctx, ids)
	if err != nil {
		return nil, err
	}
	statuses := make([]types.TaskStatus, len(ids))
	for i, id := range ids {
		statuses[i] = all[id].result.Status
	}
	return statuses, nil
}

// GetTaskResult implements types.TaskExecutor. Concurrent calls are batched into one call to Swarming.
func (e *Executor) GetTaskResult(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	return e.results.get(ctx, id)
}

// maxReadWait is how long one read may delay the start of the next.
const maxReadWait = time.Second

// resultReader batches reads of results. One read is in progress at a time, unless it takes longer than
// maxReadWait. All callers who ask meanwhile share the next read. So a lone caller never waits for a batch
// to fill, and nobody gets an answer from before they asked.
type resultReader struct {
	read func(context.Context, []types.ExecutorTaskID) (answers, error)

	mutex sync.Mutex
	// waiting holds the lookups for the next read.
	waiting []*lookup
	// reading is set while the goroutine of work runs.
	reading bool
}

// lookup is one caller's wait for a result.
type lookup struct {
	ctx    context.Context
	id     types.ExecutorTaskID
	answer chan answer
}

func (r *resultReader) get(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	q := &lookup{ctx: ctx, id: id, answer: make(chan answer, 1)}
	r.mutex.Lock()
	r.waiting = append(r.waiting, q)
	if !r.reading {
		r.reading = true
		go r.work()
	}
	r.mutex.Unlock()
	select {
	case a := <-q.answer:
		return a.result, a.err
	case <-ctx.Done():
		return types.TaskResult{}, fmt.Errorf("read task %s from Swarming: %w", id, context.Cause(ctx))
	}
}

// work reads batches until no lookup is waiting.
func (r *resultReader) work() {
	for {
		r.mutex.Lock()
		r.waiting = slices.DeleteFunc(r.waiting, func(q *lookup) bool { return q.ctx.Err() != nil })
		size := min(len(r.waiting), pageSize)
		batch := r.waiting[:size:size]
		r.waiting = r.waiting[size:]
		r.reading = size > 0
		r.mutex.Unlock()
		if size == 0 {
			return
		}
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			r.answerAll(batch)
		}()
		select {
		case <-answered:
		case <-time.After(maxReadWait):
		}
	}
}

// answerAll makes one read for a batch. The read belongs to the trace of the first lookup, and is canceled
// only when all of the callers have given up.
func (r *resultReader) answerAll(batch []*lookup) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(batch[0].ctx))
	defer cancel(nil)
	var gone atomic.Int32
	ids := map[types.ExecutorTaskID]bool{}
	for _, q := range batch {
		ids[q.id] = true
		defer context.AfterFunc(q.ctx, func() {
			if int(gone.Add(1)) == len(batch) {
				cancel(errors.New("nobody waits for the answer"))
			}
		})()
	}
	all, err := r.read(ctx, slices.Collect(maps.Keys(ids)))
	for _, q := range batch {
		if err != nil {
			q.answer <- answer{err: err}
		} else {
			q.answer <- all[q.id]
		}
	}
}
