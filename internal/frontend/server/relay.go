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

// relayedHeader keeps a request from going round among standbys.
const relayedHeader = "Scheduler-Relayed"

// Relay passes a standby's requests on to the leader, so that any instance's address will do.
type Relay struct {
	Log *slog.Logger
	// to is nil while no leader is known.
	to atomic.Pointer[leader]
}

type leader struct {
	lease.Holder
	transport *http.Transport
	failed    atomic.Bool
	// term ends the requests to one that no longer leads, and may never answer.
	term context.Context
	end  context.CancelFunc
}

// Follow says who leads. The zero value is for nobody. It is for one goroutine at a time.
func (r *Relay) Follow(h lease.Holder) {
	old := r.to.Load()
	if old != nil && old.Holder == h {
		return
	}
	var next *leader
	if h.ID != "" {
		next = &leader{Holder: h, transport: transportTo(h)}
		if next.term, next.end = context.WithCancel(context.Background()); old == nil || old.ID != h.ID {
			r.Log.Info("standing by", "leader", h.Name, "leader_url", h.URL)
		}
	}
	if r.to.Store(next); old != nil {
		old.end()
		old.transport.CloseIdleConnections()
	}
}

// Close ends the requests that are under way.
func (r *Relay) Close() { r.Follow(lease.Holder{}) }

func transportTo(h lease.Holder) *http.Transport {
	t := &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: lease.Life,
		DialContext: (&net.Dialer{Timeout: lease.Life}).DialContext,
		// An instance's own address is seldom in its certificate, so the lease vouches for that in place of an authority.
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

// Ready says why requests cannot be passed on, if that is so.
func (r *Relay) Ready() error { return r.to.Load().check() }

func (l *leader) check() error {
	if l == nil {
		return errors.New("this instance stands by, and knows of no leader just now")
	} else if l.URL == "" {
		return fmt.Errorf(`this instance stands by for %s, which is a "scheduler run" and answers nobody`, l.Name)
	}
	return nil
}

// ServeAsDeputy answers only the probes and the metrics. The rest goes to the relay, unless there is a trouble.
func (s *Server) ServeAsDeputy(w http.ResponseWriter, r *http.Request, relay *Relay, trouble error) {
	switch {
	case r.URL.Path == "/healthz", r.URL.Path == "/metrics":
		s.ServeHTTP(w, r)
	case trouble != nil:
		turnAway(w, trouble)
	case r.URL.Path == "/readyz":
		_, _ = io.WriteString(w, "ready, as a standby\n") // the client is gone
	default:
		relay.pass(patientWriter{w}, r, s.Gate.Open)
	}
}

// turnAway also ends the connection, so that the next request may find another instance.
func turnAway(w http.ResponseWriter, err error) {
	w.Header().Set("Connection", "close")
	http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
}

func (r *Relay) pass(w http.ResponseWriter, request *http.Request, open bool) {
	to := r.to.Load()
	if err := to.check(); err != nil {
		turnAway(w, err)
		return
	}
	target, err := url.Parse(to.URL)
	if err != nil || request.Header.Get(relayedHeader) != "" {
		turnAway(w, errors.New("the leader is not at the address that it gave; see --advertise"))
		return
	}
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	defer context.AfterFunc(to.term, cancel)()
	// Without a body, the deadline would cut off the answer.
	if request.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(workerTimeout)) // the leader keeps the limits
	}
	(&httputil.ReverseProxy{
		Transport: to.transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(r.Log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = target.Scheme, target.Host
			p.Out.Header.Set(relayedHeader, "1")
			// A leader that needs no credentials refuses what has come through a proxy, and so from afar.
			if !open || p.In.Header.Get("Forwarded")+p.In.Header.Get("X-Forwarded-For") != "" {
				p.SetXForwarded()
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if ctx.Err() == nil && !to.failed.Swap(true) {
				r.Log.Warn("the leader does not answer", "leader_url", to.URL, "error", err)
			}
			turnAway(w, errors.New("this instance stands by, and the leader does not answer it; if that lasts, see --advertise"))
		},
	}).ServeHTTP(w, request.WithContext(ctx))
}
