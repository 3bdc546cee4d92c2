package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/protocol/client"
)

const callTimeout = 5 * time.Minute

// defaultRetry sleeps min(10 s, 1.5^(n-1) s + up to 1.5 s).
var defaultRetry = retry.Policy{First: time.Second, Max: 10 * time.Second, Attempts: 30}

// link is how every call is made.
type link struct {
	server *client.Workers
	policy retry.Policy
	log    *slog.Logger
	// guest is set if the token ends with the task.
	guest bool
	// calls is nil until the service has answered in one of the protocols.
	calls atomic.Pointer[pb.WorkerServiceClient]
	// away is set from a failed call to the next answer, so that an outage is logged once.
	away atomic.Bool
}

func newLink(o Options) (*link, error) {
	server, err := client.NewWorkers(o.Options)
	return &link{server: server, policy: cmp.Or(o.Retry, defaultRetry), log: o.Log, guest: o.Guest}, err
}

// proxyRefusal matches the HTTP statuses with which a proxy refuses a call, and is not merely busy.
var proxyRefusal = regexp.MustCompile(`^\w+: (HTTP status )?(4(0[^8]|1\d|2[^9]|[3-9]\d))\b`)

// refusedByProxy returns the status, or "".
func refusedByProxy(err error) string {
	if match := proxyRefusal.FindStringSubmatch(fmt.Sprint(err)); match != nil && !connect.IsWireError(err) {
		return match[2]
	}
	return ""
}

// isUnavailable reports whether an error is UNAVAILABLE, or the doing of a network or a proxy that means the same.
func isUnavailable(err error) bool {
	if err == nil || retry.IsPermanent(err) {
		return false
	}
	return connect.CodeOf(err) == connect.CodeUnavailable || !connect.IsWireError(err) && refusedByProxy(err) == ""
}

// call makes a call under the retry policy.
func call[T any](ctx context.Context, l *link, send func(context.Context, pb.WorkerServiceClient) (T, error)) (answer T, err error) {
	_ = l.policy.Do(ctx, func() error { // err has the last error
		if answer, err = attempt(ctx, l, send); isUnavailable(err) {
			return err
		} else if l.away.Swap(false) {
			l.log.Info("the service answers again")
		}
		return nil
	}, func(err error, _ time.Duration) {
		if !l.away.Swap(true) {
			l.log.Warn("the service does not answer; tasks run on, and their results are kept", "error", err)
		}
	})
	return answer, err
}

// attempt speaks gRPC, unless only HTTP/1.1 gets through to the service.
func attempt[T any](ctx context.Context, l *link, send func(context.Context, pb.WorkerServiceClient) (T, error)) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if calls := l.calls.Load(); calls != nil {
		return send(ctx, *calls)
	}
	for _, calls := range []pb.WorkerServiceClient{l.server.GRPC, l.server.HTTP1} {
		if answer, err = send(ctx, calls); err == nil || connect.IsWireError(err) {
			l.calls.Store(&calls)
			break
		}
	}
	return answer, err
}

// persist is call, and goes on reconnecting past the policy's attempts. A refusal
// of the worker itself may pass too, as when its token is replaced or a proxy is mended.
func persist[T any](ctx context.Context, l *link, send func(context.Context, pb.WorkerServiceClient) (T, error)) (T, error) {
	for {
		answer, err := call(ctx, l, send)
		passing := []connect.Code{
			connect.CodeUnavailable, connect.CodeDeadlineExceeded, connect.CodeCanceled, connect.CodeResourceExhausted, connect.CodeUnauthenticated, connect.CodePermissionDenied,
		}
		const tooLarge = "413"
		if err == nil || ctx.Err() != nil || refusedByProxy(err) == tooLarge || l.isDismissed(err) || connect.IsWireError(err) && !slices.Contains(passing, connect.CodeOf(err)) {
			return answer, err
		}
		if !l.rest(ctx, err) {
			return answer, errors.Join(err, ctx.Err())
		}
	}
}

// isDismissed reports whether a guest's task is over for the service.
func (l *link) isDismissed(err error) bool {
	return l.guest && connect.IsWireError(err) && connect.CodeOf(err) == connect.CodeUnauthenticated
}

// rest follows a call that has been given up.
func (l *link) rest(ctx context.Context, err error) bool {
	trouble := "the service refuses the worker"
	if isUnavailable(err) || !connect.IsWireError(err) {
		trouble = "cannot get through to the service"
	}
	l.log.Error(trouble+"; it goes on trying", "error", err)
	return retry.Sleep(ctx, l.policy.Max)
}
