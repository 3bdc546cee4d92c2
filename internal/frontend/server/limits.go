package server

import (
	"net/http"
	"time"

	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/workers/fleet"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

const (
	maxRequestBytes = 1 << 20
	callTimeout     = 30 * time.Second
	// changeTimeout limits a request that needs the editor role. It is long because such a request may have to fetch
	// from a repository's origin.
	changeTimeout = 5 * time.Minute
	// writeTimeout applies to each write of a response, so that a download may take long but may not stall.
	writeTimeout = time.Minute

	// A worker's call may carry a piece of a file over a slow link.
	maxWorkerRequestBytes = 4 * workerproto.MaxData
	workerTimeout         = 5 * time.Minute
)

// These limit how many requests are handled at the same time.
const (
	maxCalls     = 512
	maxLongLived = 256
	// Each worker always has a poll open, and makes its other calls beside that.
	maxWorkerCalls = 2 * fleet.MaxMachines
)

// slots has one semaphore for each class of request, so that a flood of one class cannot lock out the others.
type slots struct {
	// calls limits the concurrent requests of viewers and editors.
	calls chan struct{}
	// public limits the concurrent requests to the routes that need no credentials.
	public    chan struct{}
	longLived chan struct{}
	workers   chan struct{}
}

func newSlots() slots {
	return slots{
		calls:     make(chan struct{}, maxCalls),
		public:    make(chan struct{}, maxCalls),
		longLived: make(chan struct{}, maxLongLived),
		workers:   make(chan struct{}, maxWorkerCalls),
	}
}

// limits are the limits of one request.
type limits struct {
	// slots is the semaphore that the request holds while it is handled.
	slots chan struct{}
	// timeout is zero if there is none.
	timeout time.Duration
	// readTimeout, unless it is zero, replaces the HTTP server's time limit for reading the body.
	readTimeout  time.Duration
	maxBodyBytes int64
}

// limitsFor takes the role that a route needs. Only a caller who was admitted gets the generous limits of a worker.
func (s slots) limitsFor(role types.Role, longLived, admitted bool) limits {
	l := limits{slots: s.calls, timeout: callTimeout, maxBodyBytes: maxRequestBytes}
	switch {
	case longLived:
		l.slots = s.longLived
		l.timeout = 0
	case role == access.Anyone:
		l.slots = s.public
	case role == types.RoleEditor:
		l.timeout = changeTimeout
	case role == types.RoleWorker && admitted:
		l = limits{slots: s.workers, timeout: workerTimeout, readTimeout: workerTimeout, maxBodyBytes: maxWorkerRequestBytes}
	}
	return l
}

// deadlineWriter gives each write and flush of a response its own deadline of writeTimeout.
type deadlineWriter struct{ http.ResponseWriter }

// Unwrap lets http.ResponseController reach the connection.
func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w deadlineWriter) Write(data []byte) (int, error) {
	w.setDeadline(time.Now().Add(writeTimeout))
	defer w.setDeadline(time.Time{})
	return w.ResponseWriter.Write(data)
}

func (w deadlineWriter) Flush() {
	w.setDeadline(time.Now().Add(writeTimeout))
	defer w.setDeadline(time.Time{})
	_ = http.NewResponseController(w.ResponseWriter).Flush() // if it fails, so does the next write
}

func (w deadlineWriter) setDeadline(deadline time.Time) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(deadline) // every real connection supports deadlines
}
