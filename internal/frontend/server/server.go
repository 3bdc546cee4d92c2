// Package server is all that the service's port answers: it lists every route
// with the role that it needs, and holds each request to that, and to the limits.
package server

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/rpc"
	"github.com/scheduler/scheduler/internal/frontend/web"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/workers/fleet"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

const (
	maxRequestBytes = 1 << 20
	callTimeout     = 30 * time.Second
	// changeTimeout allows for a fetch from the origin.
	changeTimeout = 5 * time.Minute
	// writeTimeout is for each write, so that a transfer may last but not stall.
	writeTimeout = time.Minute
	// maxCalls and maxTransfers are at one time. A transfer is a log, a file or a long poll.
	maxCalls, maxTransfers = 512, 256
	// A worker has a poll open at all times. Its calls carry a piece of a file, and may have a slow link.
	maxWorkerCalls, maxWorkerBytes, workerTimeout = 2 * fleet.MaxMachines, 4 * workerproto.MaxData, 5 * time.Minute
)

// Options are what the routes are served with.
type Options struct {
	API     *rpc.API
	Workers pb.WorkerServiceHandler
	Gate    *access.Gate
	Ready   func(withRepos bool) error
	Metrics http.Handler
	Log     *slog.Logger
}

// Server is an http.Handler.
type Server struct {
	Options
	*http.ServeMux
	// Routes are all that there are, but for the probes.
	Routes []access.Route

	pages *web.Pages
	// Each kind of caller has places of its own, so that none can take another's.
	calls, public, transfers, workers chan struct{}
}

// kind says how a route is limited, and how it refuses.
type kind struct {
	transfer bool
	refuse   refuser
}

type refuser func(http.ResponseWriter, *http.Request, error)

// New puts the routes together.
func New(options Options) *Server {
	s := &Server{
		Options: options, ServeMux: http.NewServeMux(), pages: web.New(options.API, options.Gate),
		calls: make(chan struct{}, maxCalls), public: make(chan struct{}, maxCalls), transfers: make(chan struct{}, maxTransfers), workers: make(chan struct{}, maxWorkerCalls),
	}
	// Probes tell nothing, and come under any host name.
	s.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n") // the client is gone
	})
	s.HandleFunc("GET /readyz", s.ready)
	s.addAPI()
	s.addWorkers()
	s.add(kind{refuse: refuseAsText},
		access.Route{Pattern: "GET /metrics", Role: types.RoleViewer, Handler: s.Metrics.ServeHTTP},
		access.Route{Pattern: "GET /version", Role: types.RoleViewer, Handler: s.version},
		access.Route{Pattern: "POST /hooks/fetch", Role: types.RoleEditor, Handler: s.fetchHook},
	)
	s.add(kind{transfer: true, refuse: refuseAsText},
		access.Route{Pattern: "GET /tasks/{id}/log", Role: types.RoleViewer, Handler: s.log},
		access.Route{Pattern: "GET /tasks/{id}/outputs/{path...}", Role: types.RoleViewer, Handler: s.output},
	)
	s.add(kind{refuse: s.pages.Refuse}, s.pages.Routes()...)
	return s
}

// NewHTTP returns a server for a handler, with HTTP/2 for gRPC even without TLS.
func NewHTTP(handler http.Handler, log *slog.Logger) *http.Server {
	server := &http.Server{
		Handler: handler, Protocols: new(http.Protocols), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: callTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}

func (s *Server) add(k kind, routes ...access.Route) {
	s.Routes = append(s.Routes, routes...)
	for _, route := range routes {
		s.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(k, route, patientWriter{w}, r) })
	}
}

func (s *Server) serve(k kind, route access.Route, w http.ResponseWriter, r *http.Request) {
	// Only our own pages replace this policy. Whatever else a browser is made to show can do nothing.
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
	caller, err := s.Gate.Admit(r, route.Role)
	ctx, slots, timeout, size := access.WithCaller(r.Context(), caller), s.calls, callTimeout, int64(maxRequestBytes)
	switch {
	case k.transfer:
		slots, timeout = s.transfers, 0
	case route.Role == access.Anyone:
		slots = s.public
	case route.Role == types.RoleEditor:
		timeout = changeTimeout
	case route.Role == types.RoleWorker && err == nil:
		slots, timeout, size = s.workers, workerTimeout, maxWorkerBytes
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(timeout)) // every real connection takes one
	}
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	r = r.WithContext(ctx)
	if r.Body = http.MaxBytesReader(w, r.Body, size); err != nil {
		k.refuse(w, r, err)
		return
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		route.Handler(w, r)
	default:
		k.refuse(w, r, connect.NewError(connect.CodeResourceExhausted, fmt.Errorf("%d such requests are under way, which is the limit", cap(slots))))
	}
}

func refuseAsText(w http.ResponseWriter, _ *http.Request, err error) {
	if web.StatusOf(err) == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	http.Error(w, rpc.Classify(err).Message(), web.StatusOf(err))
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	if err := s.Ready(r.URL.Query().Get("exclude") != "repos"); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n") // the client is gone
}

// version is what open pages poll. Unlike a stream, that leaves a browser its few connections to a host.
func (s *Server) version(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, strconv.FormatInt(s.API.Requests.Version(), 10)) // the client is gone
}

// fetchHook answers at once, since a git host waits only for seconds, and ignores the body.
func (s *Server) fetchHook(w http.ResponseWriter, r *http.Request) {
	repos, err := s.API.Repos(r.URL.Query().Get("repo"))
	if err != nil {
		refuseAsText(w, r, err)
		return
	}
	for _, watcher := range repos {
		watcher.FetchSoon()
	}
	s.Log.Info("a fetch was asked for", "by", access.CallerOf(r.Context()).Actor)
	w.WriteHeader(http.StatusAccepted)
}

// patientWriter gives each write a deadline of its own.
type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w patientWriter) Write(data []byte) (int, error) {
	defer w.limit()()
	return w.ResponseWriter.Write(data)
}

func (w patientWriter) Flush() {
	defer w.limit()()
	_ = http.NewResponseController(w.ResponseWriter).Flush() // the next write fails too
}

func (w patientWriter) limit() (lift func()) {
	c := http.NewResponseController(w.ResponseWriter)
	_ = c.SetWriteDeadline(time.Now().Add(writeTimeout)) // every real connection takes one
	return func() { _ = c.SetWriteDeadline(time.Time{}) }
}
