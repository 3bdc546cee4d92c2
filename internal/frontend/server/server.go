// Package server handles every request to the service's port. It lists each route with the role that it needs, checks
// the caller's credentials against that role, and applies the limits on time, size and concurrency.
//
// The handlers come from packages rpc (the API), web (the pages) and fleet (the workers' protocol). This package adds
// the probes, the webhooks and the plain downloads of logs and outputs. On a standby, Relay forwards to the leader.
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
	"github.com/scheduler/scheduler/types"
)

// Options are the handlers and services that the routes use.
type Options struct {
	API     *rpc.API
	Workers pb.WorkerServiceHandler
	Gate    *access.Gate
	// CurrentGate returns the gate that is in force. After a reload that is not Gate, while requests to this server may
	// still be under way.
	CurrentGate func() *access.Gate
	// Ready answers /readyz. With withRepos false, it ignores the state of the repositories.
	Ready   func(withRepos bool) error
	Metrics http.Handler
	// HostHooks has one entry for each repository whose git host sends signed webhooks.
	HostHooks []HostHook
	Log       *slog.Logger
}

// Server is the http.Handler for the service's port.
type Server struct {
	Options
	*http.ServeMux
	// Routes lists every route, except the probes /healthz and /readyz.
	Routes []access.Route

	slots slots
}

// routeOptions are the settings that a group of routes shares.
type routeOptions struct {
	// longLived is true for logs, files and long polls, which have no overall timeout.
	longLived bool
	// writeError responds to a request that is refused before it reaches its handler.
	writeError errorWriter
}

// errorWriter sends an error in the form that the clients of a route expect: text, a page, or an API error.
type errorWriter func(http.ResponseWriter, *http.Request, error)

// New registers all routes.
func New(options Options) *Server {
	s := &Server{Options: options, ServeMux: http.NewServeMux(), slots: newSlots()}
	// The probes bypass the gate. They need no credentials, and a prober may use any host name.
	s.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n") // it fails only if the client is gone
	})
	s.HandleFunc("GET /readyz", s.serveReady)
	s.addAPI()
	s.addWorkerAPI()
	s.add(routeOptions{writeError: writeTextError},
		access.Route{Pattern: "GET /metrics", Role: types.RoleViewer, Handler: s.Metrics.ServeHTTP},
		access.Route{Pattern: "GET /version", Role: types.RoleViewer, Handler: s.serveStateVersion},
		access.Route{Pattern: "POST /hooks/fetch", Role: types.RoleEditor, Handler: s.serveFetchHook},
		// The handler checks the request's signature.
		access.Route{Pattern: "POST /hooks/{host}", Role: access.Anyone, Handler: s.serveHostHook},
	)
	s.add(routeOptions{longLived: true, writeError: writeTextError},
		access.Route{Pattern: "GET /tasks/{id}/log", Role: types.RoleViewer, Handler: s.serveLog},
		access.Route{Pattern: "GET /tasks/{id}/outputs/{path...}", Role: types.RoleViewer, Handler: s.serveOutput},
	)
	pages := web.New(web.Options{
		Scheduler: s.API.Scheduler, Overview: s.API.Overview, Tests: s.API.Tests, Claims: s.API.Claims, Measures: s.API.Measures, Queues: s.API.Queues,
		Gate: s.Gate, DescribeError: describeError,
	})
	s.add(routeOptions{writeError: pages.ServeError}, pages.Routes()...)
	return s
}

// NewHTTP returns an HTTP server for a handler. It speaks HTTP/2 even without TLS, because gRPC needs that.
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

func (s *Server) add(options routeOptions, routes ...access.Route) {
	s.Routes = append(s.Routes, routes...)
	for _, route := range routes {
		s.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(options, route, deadlineWriter{w}, r) })
	}
}

// serve checks the caller and applies the limits, and then calls the route's handler.
func (s *Server) serve(options routeOptions, route access.Route, w http.ResponseWriter, r *http.Request) {
	// Only our own pages replace this policy. Any other response, such as a log, can do nothing if a browser shows it.
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")

	caller, admitErr := s.Gate.Admit(r, route.Role)
	limits := s.slots.limitsFor(route.Role, options.longLived, admitErr == nil)
	if limits.readTimeout > 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(limits.readTimeout)) // every real connection supports deadlines
	}
	ctx := access.WithCaller(r.Context(), caller)
	if limits.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limits.timeout)
		defer cancel()
	}
	// A worker's polls are short enough to be checked one by one.
	if admitErr == nil && options.longLived && route.Role != types.RoleWorker {
		var cancel context.CancelFunc
		ctx, cancel = s.whileAdmitted(ctx, r, route.Role)
		defer cancel()
	}
	// A refused request gets its limits too, because the error page reads the form.
	r = r.WithContext(ctx)
	r.Body = http.MaxBytesReader(w, r.Body, limits.maxBodyBytes)
	if admitErr != nil {
		options.writeError(w, r, admitErr)
		return
	}
	select {
	case limits.slots <- struct{}{}:
		defer func() { <-limits.slots }()
		route.Handler(w, r)
	default:
		options.writeError(w, r, connect.NewError(connect.CodeResourceExhausted, fmt.Errorf("%d such requests are under way, which is the limit", cap(limits.slots))))
	}
}

func (s *Server) serveReady(w http.ResponseWriter, r *http.Request) {
	if err := s.Ready(r.URL.Query().Get("exclude") != "repos"); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n") // it fails only if the client is gone
}

// serveStateVersion is GetStateVersion as plain text. Open pages poll it. A stream for each tab would use up the few
// connections that a browser opens to one host.
func (s *Server) serveStateVersion(w http.ResponseWriter, r *http.Request) {
	state, err := s.API.Overview.GetStateVersion(r.Context(), &pb.GetStateVersionRequest{})
	if err != nil {
		writeTextError(w, r, err)
		return
	}
	_, _ = io.WriteString(w, strconv.FormatInt(state.Version, 10)) // it fails only if the client is gone
}

// serveFetchHook responds without waiting for the fetch, because a git host waits only a few seconds. It ignores the body.
func (s *Server) serveFetchHook(w http.ResponseWriter, r *http.Request) {
	if err := s.API.FetchSoon(r.URL.Query().Get("repo")); err != nil {
		writeTextError(w, r, err)
		return
	}
	s.Log.Info("a fetch was asked for", "by", access.CallerOf(r.Context()).Actor)
	w.WriteHeader(http.StatusAccepted)
}
