package rpc

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/engine/executorcall"
	"github.com/scheduler/scheduler/types"
)

const (
	chunkBytes = 256 << 10
	// A log on this machine is looked at more often than one that costs a call.
	localPause, remotePause = 200 * time.Millisecond, 2 * time.Second
	// heartbeat keeps proxies from cutting a stream whose task is silent.
	heartbeat = 20 * time.Second
)

// OpenLog reads what a task has printed so far. If that is a file here, the reader is an io.Seeker.
// If the task had ended, the log is whole.
func (a *API) OpenLog(ctx context.Context, id string, offset int64) (_ io.ReadCloser, ended bool, _ error) {
	t, err := a.findTask(ctx, id)
	if err != nil {
		return nil, false, err
	}
	log, err := a.openLog(ctx, t, offset)
	return log, t.Status.Done(), err
}

func (a *API) openLog(ctx context.Context, t *types.Task, offset int64) (io.ReadCloser, error) {
	p := a.pool(t.Pool)
	switch {
	case offset < 0:
		return nil, invalid("the offset must not be negative")
	case t.ExecutorID == "":
		return http.NoBody, nil
	case p == nil:
		return nil, notFound("the log is with pool %q, which is no longer configured", t.Pool)
	}
	log, err := executorcall.New(p.Executor, executorcall.Options{Kind: p.ExecutorKind, Pool: p.Name}).OpenLog(executorcall.WithTask(ctx, t), t.ExecutorID, offset)
	if errors.Is(err, types.ErrUnknownTask) || errors.Is(err, errors.ErrUnsupported) {
		return nil, notFound("the executor has no log of task %s", t.ID)
	}
	return log, err
}

// ReadLog implements the API. It holds one chunk at a time.
func (a *API) ReadLog(ctx context.Context, r *pb.ReadLogRequest, stream *connect.ServerStream[pb.ReadLogResponse]) error {
	offset, sent, buffer := r.Offset, time.Time{}, make([]byte, chunkBytes)
	send := writerFunc(func(data []byte) error {
		message := &pb.ReadLogResponse{Offset: offset, Data: data}
		offset, sent = offset+int64(len(data)), time.Now()
		return stream.Send(message)
	})
	var t *types.Task
	var version int64
	for {
		// The status is read first: what follows the end of the task is then all of its log.
		if current := a.Requests.Version(); t == nil || current != version {
			var err error
			if t, err = a.findTask(ctx, r.TaskId); err != nil {
				return err
			}
			version = current
		}
		log, err := a.openLog(ctx, t, offset)
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(send, struct{ io.Reader }{log}, buffer)
		if err := errors.Join(err, log.Close()); err != nil || !r.Follow || t.Status.Done() {
			return err
		}
		if time.Since(sent) > heartbeat {
			if err := send(nil); err != nil {
				return err
			}
		}
		pause := remotePause
		if _, local := log.(io.Seeker); local || t.ExecutorID == "" {
			pause = localPause
		}
		if !retry.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

type writerFunc func([]byte) error

func (f writerFunc) Write(data []byte) (int, error) { return len(data), f(data) }
