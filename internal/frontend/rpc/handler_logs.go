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
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/types"
)

const (
	logChunkBytes = 256 << 10
	// localPollInterval applies to reads on this machine, and remotePollInterval to reads that cost a call to an
	// executor.
	localPollInterval  = 200 * time.Millisecond
	remotePollInterval = 2 * time.Second
	// heartbeat is how long a stream or a long poll may stay silent. Proxies close connections that stay idle too long.
	heartbeat = 20 * time.Second
)

// logHandler reads the logs of attempts from their executors.
type logHandler struct {
	records  *records
	requests *loop.Requests
	pools    poolConfigs
}

// openByID implements API.OpenLog.
func (h *logHandler) openByID(ctx context.Context, taskID string, offset int64) (_ io.ReadCloser, ended bool, _ error) {
	t, err := h.records.task(ctx, taskID)
	if err != nil {
		return nil, false, err
	}
	log, err := h.open(ctx, t, offset)
	return log, t.Status.Done(), err
}

// open returns an attempt's log so far. The log of an attempt that has not reached its executor is empty.
func (h *logHandler) open(ctx context.Context, t *types.Task, offset int64) (io.ReadCloser, error) {
	pool := h.pools.named(t.Pool)
	switch {
	case offset < 0:
		return nil, invalid("the offset must not be negative")
	case t.ExecutorID == "":
		return http.NoBody, nil
	case pool == nil:
		return nil, notFound("the log is with pool %q, which is no longer configured", t.Pool)
	}
	executor := executorcall.New(pool.Executor, executorcall.Options{Kind: pool.ExecutorKind, Pool: pool.Name})
	log, err := executor.OpenLog(executorcall.WithTask(ctx, t), t.ExecutorID, offset)
	if errors.Is(err, types.ErrUnknownTask) || errors.Is(err, errors.ErrUnsupported) {
		return nil, notFound("the executor has no log of task %s", t.ID)
	}
	return log, err
}

// ReadLog holds one chunk in memory at a time, however long the log is.
func (h *logHandler) ReadLog(ctx context.Context, r *pb.ReadLogRequest, stream *connect.ServerStream[pb.ReadLogResponse]) error {
	offset := r.Offset
	var lastSent time.Time
	send := writerFunc(func(data []byte) error {
		message := &pb.ReadLogResponse{Offset: offset, Data: data}
		offset += int64(len(data))
		lastSent = time.Now()
		return stream.Send(message)
	})
	buffer := make([]byte, logChunkBytes)
	var t *types.Task
	var version int64
	for {
		// The attempt is read before its log, so that if it has ended, the log that we then read is complete.
		// It needs to be read again only when the service's state has changed.
		current := h.requests.Version()
		if t == nil || current != version {
			var err error
			t, err = h.records.task(ctx, r.TaskId)
			if err != nil {
				return err
			}
			version = current
		}
		log, err := h.open(ctx, t, offset)
		if err != nil {
			return err
		}
		// The wrapper hides any WriteTo method, which would choose its own size of chunk.
		_, err = io.CopyBuffer(send, struct{ io.Reader }{log}, buffer)
		err = errors.Join(err, log.Close())
		if err != nil || !r.Follow || t.Status.Done() {
			return err
		}
		if time.Since(lastSent) > heartbeat {
			if err := send(nil); err != nil {
				return err
			}
		}
		interval := remotePollInterval
		if _, isLocal := log.(io.Seeker); isLocal || t.ExecutorID == "" {
			interval = localPollInterval
		}
		if !retry.Sleep(ctx, interval) {
			return ctx.Err()
		}
	}
}

// writerFunc adapts a function that sends a chunk to io.Writer.
type writerFunc func([]byte) error

func (f writerFunc) Write(data []byte) (int, error) { return len(data), f(data) }
