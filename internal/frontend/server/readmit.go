package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

// readmitInterval is the time between two checks of the caller of a request that has no time limit.
const readmitInterval = time.Second

// whileAdmitted returns a context that ends when the caller of a request loses the role, by signing out, by a revoked
// token or by a reload. Without it, somebody who follows a log could read on for as long as the task runs.
func (s *Server) whileAdmitted(ctx context.Context, r *http.Request, role types.Role) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	r = r.Clone(ctx)
	go func() {
		for retry.Sleep(ctx, readmitInterval) {
			_, err := s.CurrentGate().Admit(r, role)
			if code := connect.CodeOf(err); code == connect.CodeUnauthenticated || code == connect.CodePermissionDenied {
				cancel(err)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// refusalOr returns the refusal for which whileAdmitted has ended a request, or else the handler's own error.
func refusalOr(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.As(cause, new(*connect.Error)) {
		return cause
	}
	return err
}
