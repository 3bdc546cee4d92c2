package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/engine/reverter"
	"github.com/scheduler/scheduler/internal/frontend/rpc"
	"github.com/scheduler/scheduler/internal/frontend/server"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// frontend is the part of a setup that faces people. It is the zero value for a service that does not listen.
type frontend struct {
	// server answers the API, the pages and the workers.
	server *server.Server
	// certificate is nil without TLS.
	certificate *tls.Certificate
	// outbox delivers the notifications. It is nil in a dry run.
	outbox   *notify.Outbox
	bridges  bridges
	reverter *reverter.Reverter
}

func (b *setupBuilder) newFrontend(u *setup) (f frontend, err error) {
	o, fleet := u.options, b.workers.Fleet()
	gate, err := b.newGate(o)
	if err != nil {
		return f, err
	}
	f.certificate, err = o.TLS.Load()
	if err != nil {
		return f, err
	}
	f.reverter = b.newReverter(u)
	api := rpc.New(rpc.Options{
		Requests: b.requests, DB: b.db, Store: b.blobs, Watchers: u.watchers, Pools: u.executors.Pools(), Fleet: fleet, Reverter: f.reverter,
		LogFile: b.logs.File, ExecutorURL: b.logs.ExecutorURL, TraceURL: o.TraceURL,
	})
	f.bridges = b.newBridges(u, api)
	hooks, err := f.bridges.hooks(u)
	if err != nil {
		return f, err
	}
	// The loop does not exist yet. It does by the time that this server answers as the leader.
	ready := func(withRepos bool) error { return cmp.Or(b.storeFiles.Ready(), u.loop.Ready(withRepos)) }
	f.server = server.New(server.Options{
		API: api, Workers: fleet.WorkerService(), Gate: gate, CurrentGate: b.currentGate, Ready: ready, Metrics: b.metrics.Handler(), Log: o.Log,
		HostHooks: hooks,
	})
	if !o.DryRun {
		f.outbox, err = b.newOutbox(u, api, f.bridges)
	}
	return f, err
}

func (b *setupBuilder) newGate(o Options) (*access.Gate, error) {
	configured, err := access.ReadTokens(o.Access.Tokens)
	if err != nil {
		return nil, err
	}
	gate := &access.Gate{
		Open: o.Exposure() == "", Anonymous: o.Access.Anonymous, PublicURL: o.PublicURL,
		Tokens: b.tokens, Sessions: b.sessions, Configured: configured, TaskOfGuest: b.workers.Fleet().TaskOfGuest,
	}
	if o.Access.OIDC != nil {
		gate.OIDC, err = access.NewOIDC(*o.Access.OIDC)
	}
	return gate, err
}

func (b *setupBuilder) newOutbox(u *setup, api *rpc.API, bridges bridges) (*notify.Outbox, error) {
	o := u.options
	options := notify.Options{
		BaseURL: cmp.Or(o.PublicURL, b.port.URL()), DB: b.db, Log: o.Log,
		OnAbandoned: b.metrics.NotificationAbandoned, Message: api.CulpritMessage,
		Describe: func(ctx context.Context, name types.Repo, commit types.CommitID) repo.Description {
			return api.Describe(ctx, name, commit)[0]
		},
		Resolve: func(ctx context.Context, name types.Repo, revision string) (types.CommitID, error) {
			i := slices.IndexFunc(u.watchers, func(w *repowatch.Watcher) bool { return w.Name == name })
			return u.watchers[i].Resolve(ctx, revision)
		},
	}
	for i, w := range o.Webhooks {
		secret, err := w.Secret.Read()
		if err != nil {
			return nil, err
		}
		signer, err := notify.NewSigner(secret)
		if err != nil {
			return nil, fmt.Errorf(`the secret of webhook %d starts with "whsec_", and what follows is not base64`, i+1)
		}
		options.Webhooks = append(options.Webhooks, notify.Webhook{URL: w.URL, Signer: signer, Route: w.Route})
	}
	for _, s := range o.Slack {
		channel, err := s.Open()
		if err != nil {
			return nil, err
		}
		options.Slack = append(options.Slack, channel)
	}
	bridges.addTo(&options, u)
	return notify.New(options), nil
}

func (f frontend) notificationBacklog() (count int, longestWait time.Duration) {
	if f.outbox == nil {
		return 0, 0
	}
	return f.outbox.Backlog()
}
