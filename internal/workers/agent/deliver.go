package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

const (
	// logPause is how often a log is looked at.
	logPause = 200 * time.Millisecond
	// newsPause bounds the calls for a task that publishes values all the time.
	newsPause = 10 * time.Millisecond
)

// deliver sends a task's progress, log and end, until the service says that it is over.
func (a *Agent) deliver(ctx context.Context, t *task) error {
	var offset int64
	var told worker.Progress
	for outputsSent := false; ; {
		// The end is looked at first: the log that is read after it is whole.
		progress, ended := t.channel.Progress(), isClosed(t.ended)
		if ended && t.failure != nil {
			return t.failure
		} else if ended {
			progress = t.end.Progress
		}
		data, err := a.readLog(t, offset)
		if err != nil {
			return err
		}
		hasNews := !progress.Created.Equal(told.Created) || !progress.Started.Equal(told.Started) || progress.Values.Version() != told.Values.Version()
		last := ended && len(data) < workerproto.MaxData
		if last && !outputsSent {
			if outputsSent = true; !a.sendOutputs(ctx, t) {
				return ctx.Err()
			}
		}
		if last || hasNews || len(data) > 0 {
			answer, err := persist(ctx, a.link, func(ctx context.Context, calls pb.WorkerServiceClient) (*pb.UpdateTaskResponse, error) {
				r := &pb.UpdateTaskRequest{
					Worker: a.id, TaskId: string(t.id), CreatedAgo: workerproto.Ago(progress.Created), StartedAgo: workerproto.Ago(progress.Started), Offset: offset, Data: data,
				}
				if hasNews || last {
					r.Values = workerproto.Values(progress.Values)
				}
				if last {
					r.End = workerproto.End(t.end.Result)
					r.End.Ago = workerproto.Ago(t.end.Result.Finished)
				}
				return calls.UpdateTask(ctx, r)
			})
			if err != nil || answer.Over {
				return err
			}
			if offset, told = answer.Offset, progress; answer.MustStop {
				a.mutex.Lock()
				t.stop(nil)
				a.mutex.Unlock()
			}
		}
		if !ended && len(data) < workerproto.MaxData && !t.awaitNews(ctx) {
			return ctx.Err()
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (t *task) awaitNews(ctx context.Context) bool {
	wait := func(news <-chan struct{}, most time.Duration) {
		select {
		case <-t.ended:
		case <-news:
		case <-time.After(most):
		case <-ctx.Done():
		}
	}
	wait(nil, newsPause)
	wait(t.news, logPause)
	return ctx.Err() == nil
}

func (a *Agent) readLog(t *task, offset int64) ([]byte, error) {
	file, err := os.Open(a.fileOf(t, logFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return workerproto.ReadPiece(file, offset)
}

// sendOutputs turns a success whose outputs cannot be sent into a mishap. It reports whether ctx has lasted.
func (a *Agent) sendOutputs(ctx context.Context, t *task) bool {
	result := &t.end.Result
	err := transfer(func() error { return cas.NewRemote(a.store, blobs{a, t.id}).Send(t.wanted, result.Outputs) })
	if err != nil && ctx.Err() == nil {
		if result.Outputs = (types.Digest{}); t.wanted.Err() != nil {
			result.Status, result.Reason = types.TaskMishap, types.ReasonCanceled
		} else if result.Status == types.TaskSuccess {
			result.Status, result.Reason, result.Detail = types.TaskMishap, types.ReasonMachineFailed, fmt.Sprintf("send the outputs: %v", err)
		}
	}
	return ctx.Err() == nil
}

// transfer begins anew one that a restart of the service has spoiled.
func transfer(move func() error) (err error) {
	const attempts = 5
	for range attempts {
		if err = move(); connect.CodeOf(err) != connect.CodeAborted {
			break
		}
	}
	return err
}
