package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/frontend/rpc"
	"github.com/scheduler/scheduler/internal/frontend/server"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// The front is what faces people: the port, the API, the pages and the notifications.

func (s *Service) listen(ctx context.Context, o Options) (err error) {
	if o.Listen == "" {
		return nil
	}
	s.tokens = &access.Tokens{DB: s.DB}
	if err := o.CheckExposure(ctx, s.tokens.Any); err != nil {
		return err
	}
	if s.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", o.Listen); err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	s.add(func() error { _ = s.listener.Close(); return nil }) // the server may have closed it
	if o.TLS == (config.TLS{}) && !o.listensOnLoopback() {
		s.Log.Warn("without TLS, tokens and cookies cross the network in the clear; set tls, unless a proxy in front has it")
	}
	return nil
}

func (o Options) listensOnLoopback() bool {
	host, _, err := net.SplitHostPort(o.Listen)
	return err != nil || access.IsLoopback(host) // to listen on a wrong address says what is wrong with it
}

// Exposure says why credentials are needed, or is empty if they are not.
func (o Options) Exposure() string {
	switch public, _ := url.Parse(o.PublicURL); { // the configuration has checked it
	case !o.listensOnLoopback():
		return "the address " + o.Listen + " is open to other machines"
	case o.PublicURL != "" && !access.IsLoopback(public.Hostname()):
		return "public_url opens the service to other machines"
	case slices.ContainsFunc(o.Pools, callsFromAfar):
		return "server_url opens the service to pods"
	case o.Access.Required || o.Access.OIDC != nil || o.Access.Anonymous || o.Access.Tokens != nil:
		return "the configuration has access rules"
	}
	return ""
}

func callsFromAfar(p config.Pool) bool {
	if p.Kubernetes == nil {
		return false
	}
	server, _ := url.Parse(p.Kubernetes.ServerURL) // the configuration has checked it
	return !access.IsLoopback(server.Hostname())
}

// CheckExposure refuses a service that needs credentials, and would know none.
func (o Options) CheckExposure(ctx context.Context, storeHasTokens func(context.Context) (bool, error)) error {
	if o.Exposure() == "" || o.Access.OIDC != nil || o.Access.Tokens != nil {
		return nil
	}
	if hasTokens, err := storeHasTokens(ctx); hasTokens || err != nil {
		return err
	}
	return fmt.Errorf(`%s, so it needs authentication: run "scheduler token create --role editor" with the same --data, --config or --repo, or configure access.tokens or access.oidc`, o.Exposure())
}

// Address returns the URL on which the service listens.
func (s *Service) Address() string { return s.address(s.current.Load().Config) }

func (s *Service) address(c *config.Config) string { return schemeOf(c) + s.listener.Addr().String() }

func schemeOf(c *config.Config) string {
	if c.TLS != (config.TLS{}) {
		return "https://"
	}
	return "http://"
}

// Routes returns all that the port answers, but for the probes.
func (s *Service) Routes() []access.Route { return s.current.Load().server.Routes }

func (s *Service) openFront(ctx context.Context, u *setup) (err error) {
	gate := &access.Gate{Open: u.Exposure() == "", Anonymous: u.Access.Anonymous, PublicURL: u.PublicURL, Tokens: s.tokens, TaskOfGuest: s.fleet.TaskOfGuest}
	if gate.Configured, err = access.ReadTokens(u.Access.Tokens); err != nil {
		return err
	}
	if u.Access.OIDC != nil {
		if gate.OIDC, err = access.NewOIDC(ctx, *u.Access.OIDC, s.DB); err != nil {
			return err
		}
	}
	if u.certificate, err = u.TLS.Load(); err != nil {
		return err
	}
	api := rpc.New(rpc.Options{
		Requests: s.desk, DB: s.DB, Store: s.store, Watchers: u.watchers, Pools: u.pools, Fleet: s.fleet, LogFile: s.logPath, ExecutorURL: s.executorURL, TraceURL: u.TraceURL,
	})
	u.server = server.New(server.Options{API: api, Workers: s.fleet, Gate: gate, Ready: func(withRepos bool) error { return u.loop.Ready(withRepos) }, Metrics: s.metrics.Handler(), Log: u.Log})
	if !u.DryRun {
		u.outbox, err = s.openOutbox(u, api)
	}
	return err
}

func (s *Service) openOutbox(u *setup, api *rpc.API) (*notify.Outbox, error) {
	options := notify.Options{
		GitHub: map[types.Repo]notify.GitHub{}, BaseURL: cmp.Or(u.PublicURL, s.address(u.Config)), DB: s.DB, Log: u.Log,
		Describe: func(ctx context.Context, name types.Repo, commit types.CommitID) repo.Description {
			return api.Describe(ctx, name, commit)[0]
		},
	}
	for i, w := range u.Webhooks {
		secret, err := w.Secret.Read()
		if err != nil {
			return nil, err
		}
		signer, err := notify.NewSigner(secret)
		if err != nil {
			return nil, fmt.Errorf(`the secret of webhook %d starts with "whsec_", and what follows is not base64`, i+1)
		}
		options.Webhooks = append(options.Webhooks, notify.Webhook{URL: w.URL, Signer: signer, Events: w.Events})
	}
	for i, r := range u.Repos {
		if g := r.GitHub; g != nil {
			token, err := g.Token.Read()
			if err != nil {
				return nil, err
			}
			options.GitHub[u.watchers[i].Name] = notify.GitHub{APIURL: g.APIURL, Repository: g.Repository, Context: g.Context, Token: strings.TrimSpace(token)}
		}
	}
	return notify.New(options), nil
}

var errInDoubt = errors.New("the lease could not be renewed, so another instance may be leading")

// answer gives each request to the setup of its time.
func (s *Service) answer(w http.ResponseWriter, r *http.Request) {
	switch front := s.current.Load().server; {
	case s.isLeader():
		front.ServeHTTP(w, r)
	case s.leading.Load():
		front.ServeAsDeputy(w, r, s.relay, errInDoubt)
	default:
		front.ServeAsDeputy(w, r, s.relay, s.relay.Ready())
	}
}

func (s *Service) serveHTTP() (stop func()) {
	front := server.NewHTTP(http.HandlerFunc(s.answer), s.Log)
	serve := front.Serve
	if s.current.Load().certificate != nil {
		front.TLSConfig = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.current.Load().certificate, nil }}
		serve = func(l net.Listener) error { return front.ServeTLS(l, "", "") }
	}
	go func() { _ = serve(s.listener) }() // it retries what it can, and ends with Close
	return func() { _ = front.Close() }   // nothing is left to lose
}
