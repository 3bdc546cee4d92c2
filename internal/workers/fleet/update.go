package fleet

import (
	"context"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// maxFailedAppends is how often a piece of a log is refused before it is left out, so that the task's end can follow.
const maxFailedAppends = 3

// taskOf takes the mutex. It returns nil unless the task is unfinished, and the caller's.
func (e *Executor) taskOf(id *pb.WorkerId, task string) (*task, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if !e.serving() {
		return nil, errClosed
	} else if m := e.caller(id); m != nil {
		if e.hear(m); m.tasks[types.TaskID(task)] != nil && m.tasks[types.TaskID(task)].sent {
			return m.tasks[types.TaskID(task)], nil
		}
	}
	return nil, nil
}

// UpdateTask implements the workers' protocol.
func (e *Executor) UpdateTask(_ context.Context, r *pb.UpdateTaskRequest) (*pb.UpdateTaskResponse, error) {
	t, err := e.taskOf(r.Worker, r.TaskId)
	if t == nil {
		return &pb.UpdateTaskResponse{MustStop: true, Over: true}, err
	}
	var end types.TaskResult
	if r.End != nil {
		end, err = e.resultOf(r.End)
	}
	if err != nil || r.Offset < 0 {
		return nil, refusal(connect.CodeInvalidArgument, "the update at offset %d cannot be taken: %v", r.Offset, err)
	}
	progress := worker.Progress{Created: workerproto.TimeOf(r.CreatedAgo), Started: workerproto.TimeOf(r.StartedAgo)}
	for _, v := range r.Values[:min(len(r.Values), lifecycle.MaxValues)] {
		progress.Values = append(progress.Values, lifecycle.Value{Key: v.Key, Value: v.Value, Version: v.Version})
	}
	t.moving.Lock()
	defer t.moving.Unlock()
	offset, err := e.appendLog(t, r.Offset, r.Data)
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if !e.serving() {
		return nil, errClosed
	}
	e.advance(t, progress)
	if err == nil && r.End != nil && offset >= r.Offset+int64(len(r.Data)) {
		// Why a guest was stopped, only its executor can tell.
		if t.isGuests() && end.Reason == types.ReasonInterrupted {
			return &pb.UpdateTaskResponse{Offset: offset, MustStop: true, Over: true}, nil
		}
		if t.Log.Missing > 0 {
			end.Detail = strings.TrimPrefix(fmt.Sprintf("%s; the last %d bytes of the log could not be stored", end.Detail, t.Log.Missing), "; ")
		}
		// The worker keeps a result that the next leader may have missed.
		if e.finish(t, end); !e.serving() {
			return nil, errClosed
		}
	}
	return &pb.UpdateTaskResponse{Offset: offset, MustStop: t.Stopping != "" || t.Status.Done(), Over: t.Status.Done()}, err
}

// resultOf needs no mutex.
func (e *Executor) resultOf(end *pb.TaskEnd) (types.TaskResult, error) {
	result, err := workerproto.Result(end)
	if err == nil && !e.Store.Complete(result.Outputs) {
		if result.Outputs = (types.Digest{}); result.Status == types.TaskSuccess {
			result = mishap(types.ReasonMachineFailed, "not all of its outputs have arrived")
		}
	}
	result.Finished = stored(workerproto.TimeOf(end.Ago))
	return result, err
}

// appendLog takes the mutex, and needs the task's own. It returns where the worker is to go on.
func (e *Executor) appendLog(t *task, offset int64, data []byte) (int64, error) {
	log := t.Log
	next, err := e.journal.appendLog(t.id, &log, offset, data)
	if err == nil {
		t.failedAppends = 0
	} else if t.failedAppends++; t.failedAppends > maxFailedAppends {
		e.Log.Error("a piece of a task's log is left out", "task_id", t.id, "error", err)
		skipped := max(0, offset+int64(len(data))-next)
		log.Skew, log.Missing, next, err = log.Skew+skipped, log.Missing+skipped, next+skipped, nil
	}
	if log != t.Log {
		e.mutex.Lock()
		defer e.mutex.Unlock()
		t.Log = log
		e.announce(t)
	}
	return next, err
}

// ReportError implements the workers' protocol.
func (e *Executor) ReportError(_ context.Context, r *pb.ReportErrorRequest) (*pb.ReportErrorResponse, error) {
	t, err := e.taskOf(r.Worker, r.TaskId)
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if m := e.caller(r.Worker); m != nil && err == nil {
		e.Log.Error("a worker has failed", "machine", m.ID, "task_id", workerproto.Text(r.TaskId), "error", workerproto.Text(r.Message))
	}
	if t != nil {
		e.finish(t, mishap(types.ReasonMachineFailed, workerproto.Text(r.Message)))
	}
	return &pb.ReportErrorResponse{}, err
}
