package server

import (
	"cmp"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/internal/frontend/rpc"
)

// httpStatuses gives the status of a page or a plain route for the code of an error. Any other code gives 503.
var httpStatuses = map[connect.Code]int{
	connect.CodeInvalidArgument:    http.StatusBadRequest,
	connect.CodeFailedPrecondition: http.StatusBadRequest,
	connect.CodeUnauthenticated:    http.StatusUnauthorized,
	connect.CodePermissionDenied:   http.StatusForbidden,
	connect.CodeNotFound:           http.StatusNotFound,
	connect.CodeAlreadyExists:      http.StatusConflict,
	connect.CodeResourceExhausted:  http.StatusTooManyRequests,
	connect.CodeInternal:           http.StatusInternalServerError,
	connect.CodeDeadlineExceeded:   http.StatusGatewayTimeout,
}

// describeError returns the HTTP status for an error, and the same message that a client of the API would get.
func describeError(err error) (status int, message string) {
	classified := rpc.Classify(err)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge, classified.Message()
	}
	return cmp.Or(httpStatuses[classified.Code()], http.StatusServiceUnavailable), classified.Message()
}

// writeTextError is the errorWriter of the routes that respond with plain text or a file.
func writeTextError(w http.ResponseWriter, _ *http.Request, err error) {
	status, message := describeError(err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	http.Error(w, message, status)
}
