package server

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/scheduler/scheduler/internal/storage/lease"
)

// relayedHeader marks a request that a standby has forwarded. It is never forwarded again, so it cannot loop.
const relayedHeader = "Scheduler-Relayed"

// Relay forwards the requests that a standby receives to the leader, so that clients can use any instance's address.
type Relay struct {
	Log *slog.Logger
	// current holds nil while no leader is known.
	current atomic.Pointer[leader]
}

// leader is the instance to which requests are forwarded.
type leader struct {
	lease.Holder
	transport *http.Transport
	// failureLogged is set by the first request that fails, so that a leader which is down is logged only once.
	failureLogged atomic.Bool
	// term is canceled when this instance stops being the leader. That ends the requests to it, which it may never answer.
	term    context.Context
	endTerm context.CancelFunc
}

// Follow sets the leader. The zero Holder means that there is none. Calls to it must not be concurrent.
func (r *Relay) Follow(h lease.Holder) {
	old := r.current.Load()
	if old != nil && old.Holder == h {
		return
	}
	var next *leader
	if h.ID != "" {
		next = &leader{Holder: h, transport: transportTo(h)}
		next.term, next.endTerm = context.WithCancel(context.Background())
		if old == nil || old.ID != h.ID {
			r.Log.Info("standing by", "leader", h.Name, "leader_url", h.URL)
		}
	}
	r.current.Store(next)
	if old != nil {
		old.endTerm()
		old.transport.CloseIdleConnections()
	}
}

// Close cancels the requests that are being forwarded.
func (r *Relay) Close() { r.Follow(lease.Holder{}) }

func transportTo(h lease.Holder) *http.Transport {
	t := &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: lease.Life,
		DialContext: (&net.Dialer{Timeout: lease.Life}).DialContext,
		// A certificate seldom names an instance's own address, so the usual verification would fail. Instead, the
		// certificate must be the one whose hash the leader has put in the lease.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(c tls.ConnectionState) error {
			if fmt.Sprintf("%x", sha256.Sum256(c.PeerCertificates[0].Raw)) != h.Certificate {
				return errors.New("its certificate is not the one that the lease names")
			}
			return nil
		}},
	}
	t.Protocols.SetHTTP2(true)
	t.Protocols.SetUnencryptedHTTP2(true)
	return t
}

// Ready returns an error if there is no leader to which requests can be forwarded.
func (r *Relay) Ready() error { return r.current.Load().check() }

// check implements Ready. Its receiver may be nil.
func (l *leader) check() error {
	if l == nil {
		return errors.New("this instance stands by, and knows of no leader just now")
	}
	if l.URL == "" {
		return fmt.Errorf(`this instance stands by for %s, which is a "scheduler run" and answers nobody`, l.Name)
	}
	return nil
}

// ServeAsStandby handles a request on an instance that is not the leader. It answers the probes and /metrics itself, and
// forwards everything else. If notReady is not nil, it refuses everything but /healthz and /metrics with that error.
func (s *Server) ServeAsStandby(w http.ResponseWriter, r *http.Request, relay *Relay, notReady error) {
	switch {
	case r.URL.Path == "/healthz", r.URL.Path == "/metrics":
		s.ServeHTTP(w, r)
	case notReady != nil:
		writeUnavailable(w, notReady)
	case r.URL.Path == "/readyz":
		_, _ = io.WriteString(w, "ready, as a standby\n") // it fails only if the client is gone
	default:
		relay.forward(deadlineWriter{w}, r, s.Gate.Open)
	}
}

// writeUnavailable also closes the connection, so that a load balancer can send the next request to another instance.
func writeUnavailable(w http.ResponseWriter, err error) {
	w.Header().Set("Connection", "close")
	http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
}

// forward proxies a request to the leader. The argument open is true if this instance needs no credentials.
func (r *Relay) forward(w http.ResponseWriter, request *http.Request, open bool) {
	to := r.current.Load()
	if err := to.check(); err != nil {
		writeUnavailable(w, err)
		return
	}
	target, err := url.Parse(to.URL)
	if err != nil || request.Header.Get(relayedHeader) != "" {
		writeUnavailable(w, errors.New("the leader is not at the address that it gave; see --advertise"))
		return
	}
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	defer context.AfterFunc(to.term, cancel)()
	// Allow as long for a body as any route does, and leave the exact limits to the leader. A request without a body gets
	// no read deadline, because that would cut off a long response.
	if request.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(workerTimeout)) // every real connection supports deadlines
	}
	(&httputil.ReverseProxy{
		Transport: to.transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(r.Log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = target.Scheme, target.Host
			p.Out.Header.Set(relayedHeader, "1")
			// A leader that needs no credentials refuses requests with X-Forwarded-For, since they may come from another
			// machine. Leave the header out only if this instance is open as well, and no proxy is in front of it.
			if !open || p.In.Header.Get("Forwarded")+p.In.Header.Get("X-Forwarded-For") != "" {
				p.SetXForwarded()
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if ctx.Err() == nil && !to.failureLogged.Swap(true) {
				r.Log.Warn("the leader does not answer", "leader_url", to.URL, "error", err)
			}
			writeUnavailable(w, errors.New("this instance stands by, and the leader does not answer it; if that lasts, see --advertise"))
		},
	}).ServeHTTP(w, request.WithContext(ctx))
}
