package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/dryrun"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/frontend/server"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/workers/prepare"
	"github.com/scheduler/scheduler/types"
)

// setup is all that follows from one configuration.
type setup struct {
	Options
	watchers []*repowatch.Watcher
	pools    []loop.Pool
	swarming map[types.Pool]*swarming.Executor
	// These are nil for a service that answers nobody, and certificate without TLS.
	outbox      *notify.Outbox
	server      *server.Server
	certificate *tls.Certificate
	// These are set by install.
	loop     *loop.Loop
	prepared []*prepare.Source
	closers
}

// setUp does all that a configuration can make fail, and disturbs no setup that is running.
func (s *Service) setUp(ctx context.Context, o Options, origins []repo.Origin) (_ *setup, err error) {
	u := &setup{Options: o, swarming: map[types.Pool]*swarming.Executor{}}
	for i := 0; i < len(origins) && err == nil; i++ {
		err = s.watch(u, origins[i], o.Repos[i])
	}
	if err == nil {
		err = s.openPools(ctx, u)
	}
	if err == nil && s.listener != nil {
		err = s.openFront(ctx, u)
	}
	if err != nil {
		return nil, errors.Join(err, u.Close())
	}
	return u, nil
}

// install makes a setup the current one. No other may be running.
func (s *Service) install(u *setup) error {
	c := loop.Config{
		DB: s.DB, Store: s.store, Pools: u.pools, Planner: plannerSettings(u.Options), UntilIdle: u.Goal != Forever,
		Leads:    func() bool { _, sure := s.sureToLead(); return sure },
		Observer: u.Observer, Requests: s.desk, Outbox: u.outbox, Metrics: s.metrics, Log: u.Log,
	}
	if u.DryRun {
		c.Observer, c.CheckHeads = dryrun.Observer{Observer: u.Observer}, true
	}
	defer s.current.Store(u)
	for i, w := range u.watchers {
		if c.Sources = append(c.Sources, w); u.Repos[i].Prepare.Script == "" {
			continue
		}
		prepared, err := prepare.Open(w, u.Repos[i].Prepare, s.Dir.Prepared(w.ShortName(), string(w.Name)), s.store, u.Log)
		if err != nil {
			return err
		}
		u.add(func() error { prepared.Close(); return nil })
		c.Sources[i], u.prepared = prepared, append(u.prepared, prepared)
	}
	s.configureFleet(u.Config)
	u.loop = loop.New(c)
	return nil
}

// Reload has Run go on with other options. If they are refused, nothing changes. It is for one goroutine at a time.
func (s *Service) Reload(ctx context.Context, o Options) error {
	switch old := s.current.Load(); {
	case !reflect.DeepEqual(o.Firestore, old.Firestore):
		return errors.New("another store needs a restart")
	case o.SharedData != old.SharedData:
		return errors.New("another shared_data needs a restart")
	case o.Worker.NoCgroups != old.Worker.NoCgroups:
		return errors.New("turning cgroups on or off needs a restart")
	case (o.TLS == config.TLS{}) != (old.TLS == config.TLS{}):
		return errors.New("turning TLS on or off needs a restart")
	}
	origins, err := locate(ctx, o.Repos)
	if err != nil {
		return err
	}
	if err := o.CheckExposure(ctx, s.tokens.Any); err != nil {
		return err
	}
	u, err := s.setUp(ctx, o, origins)
	if err != nil {
		return err
	}
	// The repositories are read while the old loop still schedules. One that is slow or away is left to the new.
	reading, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var readers sync.WaitGroup
	for _, w := range u.watchers {
		if current := s.desk.Snapshot(w.Name); s.lease != nil && current == nil {
			w.Outdate()
		}
		readers.Go(func() { _, _ = w.Poll(reading) })
	}
	readers.Wait()
	select {
	case s.next <- u:
		return nil
	case <-ctx.Done():
		return errors.Join(ctx.Err(), u.Close())
	}
}

func locate(ctx context.Context, repos []config.Repo) ([]repo.Origin, error) {
	var origins []repo.Origin
	for _, r := range repos {
		origin, err := repo.Locate(ctx, r.URL)
		if err == nil {
			err = origin.CheckWhole(ctx)
		}
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(origins, func(other repo.Origin) bool { return other.Name == origin.Name }) {
			return nil, fmt.Errorf("the repository %s is listed twice", origin.Name)
		}
		origins = append(origins, origin)
	}
	return origins, nil
}

func plannerSettings(o Options) planner.Settings {
	settings := planner.Settings{
		Decay: o.Decay, Search: o.CulpritSearch && o.Goal != Covered, Backfill: o.Goal == Forever || o.Goal == Done,
		// Version 7 sorts by time, which keeps the store's index compact.
		NewID: func() types.TaskID { return types.TaskID(uuid.Must(uuid.NewV7()).String()) },
	}
	if settings.ForgiveBefore = time.Now().Truncate(time.Microsecond); o.Fresh {
		settings.IgnoreBefore = settings.ForgiveBefore
	}
	return settings
}

func (s *Service) watch(u *setup, origin repo.Origin, r config.Repo) (err error) {
	options := repowatch.Options{
		Branches: r.Branches, FollowHead: u.Goal != Forever, Window: u.Window, KeepPast: u.Goal == Forever,
		Override: u.Tasks, DefaultPool: u.Pools[0].Name, CheckoutName: r.CheckoutName, Interval: r.PollInterval, Now: time.Now, Log: u.Log,
	}
	if u.Goal == Forever {
		options.TryRefs = r.TryRefs
	} else if u.Tasks == nil && origin.WorkTree != "" {
		options.Fallback, err = repowatch.ReadWorkingCopy(origin.WorkTree, options.DefaultPool)
	}
	if s.mirrors[origin] == nil {
		s.mirrors[origin] = repo.NewMirror(origin, s.Dir.Mirror(origin.ShortName(), string(origin.Name)), s.store)
	}
	u.watchers = append(u.watchers, repowatch.New(s.mirrors[origin], options))
	return err
}
