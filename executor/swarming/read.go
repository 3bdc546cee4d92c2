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

// answer is what Swarming says of one ID in a batch.
type answer struct {
	result types.TaskResult
	err    error
}

type answers = map[types.ExecutorTaskID]answer

// readResults has an answer for every ID. ListTaskStates would be lighter, but one unknown ID fails all of it.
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
			return nil, e.failure("BatchGetResult", err)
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
				a.err = e.failure("BatchGetResult", problem.Err())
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

// GetTaskResult implements types.TaskExecutor. Calls that come together share one to Swarming.
func (e *Executor) GetTaskResult(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	return e.results.get(ctx, id)
}

// slowRead is how long one read may keep the next from starting.
const slowRead = time.Second

// resultReader has one read under way at a time, but for slow ones. All who ask meanwhile share
// the next, so a lone caller never waits, and nobody gets an answer from before they asked.
type resultReader struct {
	read func(context.Context, []types.ExecutorTaskID) (answers, error)

	mutex   sync.Mutex
	waiting []*question
	reading bool
}

type question struct {
	ctx    context.Context
	id     types.ExecutorTaskID
	answer chan answer
}

func (r *resultReader) get(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	q := &question{ctx: ctx, id: id, answer: make(chan answer, 1)}
	r.mutex.Lock()
	if r.waiting = append(r.waiting, q); !r.reading {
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

func (r *resultReader) work() {
	for {
		r.mutex.Lock()
		r.waiting = slices.DeleteFunc(r.waiting, func(q *question) bool { return q.ctx.Err() != nil })
		size := min(len(r.waiting), pageSize)
		batch := r.waiting[:size:size]
		r.waiting, r.reading = r.waiting[size:], size > 0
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
		case <-time.After(slowRead):
		}
	}
}

// answerAll reads in the trace of the first question, for as long as anybody waits.
func (r *resultReader) answerAll(batch []*question) {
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
