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

// callTimeout is the deadline for one try of a call.
const callTimeout = 5 * time.Minute

// defaultRetry sleeps min(10 s, 1.5^(n-1) s + up to 1.5 s).
var defaultRetry = retry.Policy{First: time.Second, Max: 10 * time.Second, Attempts: 30}

// link is the worker's connection to the service. Calls go through it at one of three levels:
// tryOnce makes a single try, call follows the retry policy, and callUntilAnswered does not give up.
type link struct {
	server *client.Workers
	policy retry.Policy
	log    *slog.Logger
	// guest is set if the token is a task's credential, which ends with the task.
	guest bool
	// calls is the client, for gRPC or HTTP/1.1, that the service first answered. It is nil until then.
	calls atomic.Pointer[pb.WorkerServiceClient]
	// unreachable is set from a failed call until the next answer, so that an outage is logged once.
	unreachable atomic.Bool
}

func newLink(o Options) (*link, error) {
	server, err := client.NewWorkers(o.Options)
	return &link{server: server, policy: cmp.Or(o.Retry, defaultRetry), log: o.Log, guest: o.Guest}, err
}

// proxyRefusal matches the HTTP statuses with which a proxy refuses a call, as opposed to being busy.
var proxyRefusal = regexp.MustCompile(`^\w+: (HTTP status )?(4(0[^8]|1\d|2[^9]|[3-9]\d))\b`)

// refusedByProxy returns the HTTP status with which a proxy has refused a call, or "".
func refusedByProxy(err error) string {
	if match := proxyRefusal.FindStringSubmatch(fmt.Sprint(err)); match != nil && !connect.IsWireError(err) {
		return match[2]
	}
	return ""
}

// isUnavailable reports whether an error is UNAVAILABLE, or a failure of the network or of a proxy that means the same.
func isUnavailable(err error) bool {
	if err == nil || retry.IsPermanent(err) {
		return false
	}
	return connect.CodeOf(err) == connect.CodeUnavailable || !connect.IsWireError(err) && refusedByProxy(err) == ""
}

// call makes a call, and repeats it under the retry policy while the service is unavailable.
func call[T any](ctx context.Context, l *link, send func(context.Context, pb.WorkerServiceClient) (T, error)) (answer T, err error) {
	_ = l.policy.Do(ctx, func() error { // The last try's error is in err.
		answer, err = tryOnce(ctx, l, send)
		if isUnavailable(err) {
			return err
		}
		if l.unreachable.Swap(false) {
			l.log.Info("the service answers again")
		}
		return nil
	}, func(err error, _ time.Duration) {
		if !l.unreachable.Swap(true) {
			l.log.Warn("the service does not answer; tasks run on, and their results are kept", "error", err)
		}
	})
	return answer, err
}

// tryOnce makes a call once. It uses gRPC, unless only HTTP/1.1 gets through to the service.
func tryOnce[T any](ctx context.Context, l *link, send func(context.Context, pb.WorkerServiceClient) (T, error)) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if calls := l.calls.Load(); calls != nil {
		return send(ctx, *calls)
	}
	for _, calls := range []pb.WorkerServiceClient{l.server.GRPC, l.server.HTTP1} {
		answer, err = send(ctx, calls)
		if err == nil || connect.IsWireError(err) {
			l.calls.Store(&calls)
			break
		}
	}
	return answer, err
}

// callUntilAnswered is like call, but starts over when the policy's tries have run out. It also keeps
// trying if the worker's access is refused, because somebody may replace the token or fix a proxy.
func callUntilAnswered[T any](ctx context.Context, l *link, send func(context.Context, pb.WorkerServiceClient) (T, error)) (T, error) {
	for {
		answer, err := call(ctx, l, send)
		if err == nil || ctx.Err() != nil || l.isDismissed(err) || isRefusalOfRequest(err) {
			return answer, err
		}
		if !l.waitAfterFailure(ctx, err) {
			return answer, errors.Join(err, ctx.Err())
		}
	}
}

// isRefusalOfRequest reports whether an error is about the request itself, and so would be repeated.
func isRefusalOfRequest(err error) bool {
	const tooLarge = "413"
	temporary := []connect.Code{
		connect.CodeUnavailable, connect.CodeDeadlineExceeded, connect.CodeCanceled, connect.CodeResourceExhausted, connect.CodeUnauthenticated, connect.CodePermissionDenied,
	}
	return refusedByProxy(err) == tooLarge || connect.IsWireError(err) && !slices.Contains(temporary, connect.CodeOf(err))
}

// isDismissed reports whether an error shows that a guest's credential has ended, and with it its task.
func (l *link) isDismissed(err error) bool {
	return l.guest && connect.IsWireError(err) && connect.CodeOf(err) == connect.CodeUnauthenticated
}

// waitAfterFailure logs a call that has been given up, and sleeps. It returns false if ctx has ended.
func (l *link) waitAfterFailure(ctx context.Context, err error) bool {
	trouble := "the service refuses the worker"
	if isUnavailable(err) || !connect.IsWireError(err) {
		trouble = "cannot get through to the service"
	}
	l.log.Error(trouble+"; it goes on trying", "error", err)
	return retry.Sleep(ctx, l.policy.Max)
}
