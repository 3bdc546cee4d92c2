// Package service puts a scheduler together from its configuration: the data
// folder, the stores, the mirrors, the executors and the loop.
package service

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/frontend/server"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/datadir"
	"github.com/scheduler/scheduler/internal/storage/lease"
	"github.com/scheduler/scheduler/internal/workers/fleet"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

// Goal says when a service is done.
type Goal string

const (
	// Forever runs until it is stopped.
	Forever Goal = ""
	// Covered wants every commit in a finished blamelist, and a verdict at the head.
	Covered Goal = "covered"
	// Blamed also wants the culprit of every failure.
	Blamed Goal = "blamed"
	// Done wants everything run.
	Done Goal = "done"
)

// Options are a configuration, and what only the command line can say.
type Options struct {
	*config.Config
	// ConfigFile, if set, names the default data folder in place of the repository.
	ConfigFile string
	Data       string
	// Tasks, if set, is used for every commit.
	Tasks *repowatch.TasksFile
	// Goal, unless Forever, also has HEAD followed, and the working copy's tasks
	// file used for the commits that have none.
	Goal Goal
	// Fresh ignores earlier results.
	Fresh bool
	// DryRun logs what would be triggered, and changes neither an executor nor the store.
	DryRun bool
	// Listen, if set, is the address of the API and the pages.
	Listen string
	// Advertise, if set, is the host and port at which a standby reaches this instance.
	Advertise string

	Observer loop.Observer
	Log      *slog.Logger
}

// Service is a scheduler that is ready to run. What is here lasts as long as it; a reload replaces the setup.
type Service struct {
	Dir *datadir.Dir
	DB  db.DB
	Log *slog.Logger

	store   *cas.Store
	metrics *telemetry.Metrics
	desk    *loop.Requests
	tokens  *access.Tokens
	worker  *worker.Worker
	fleet   *fleet.Executor
	// listener is nil for a service that answers nobody.
	listener net.Listener
	// mirrors are for one setUp at a time.
	mirrors map[repo.Origin]*repo.Mirror

	// lease is nil if the store is for one instance alone. The relay is for the time until the service is leading.
	lease      *lease.Lease
	relay      *server.Relay
	leading    atomic.Bool
	leadsSince time.Time

	current atomic.Pointer[setup]
	// next takes a reloaded setup to Run.
	next chan *setup
	closers
}

// closers are called in reverse.
type closers []func() error

func (c *closers) add(closer func() error) { *c = append(*c, closer) }

// Close lets go of all that was opened. For a service, that ends the tasks that still run on this machine.
func (c *closers) Close() error {
	var errs []error
	for _, closer := range slices.Backward(*c) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

// Open takes the data folder, and ends what an earlier service left running there.
func Open(ctx context.Context, options Options) (*Service, error) {
	s := &Service{Log: options.Log, relay: &server.Relay{Log: options.Log}, metrics: telemetry.NewMetrics(), desk: loop.NewRequests(), mirrors: map[repo.Origin]*repo.Mirror{}, next: make(chan *setup)}
	if err := s.open(ctx, options); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Service) open(ctx context.Context, o Options) error {
	flush, err := telemetry.StartTracing(ctx, o.Log)
	if err != nil {
		return err
	}
	s.add(func() error { flush(); return nil })
	origins, err := locate(ctx, o.Repos)
	if err != nil {
		return err
	}
	if o.Data, err = o.DataFolder(ctx); err != nil {
		return err
	}
	if s.Dir, err = datadir.Open(ctx, o.Data); err != nil {
		return err
	}
	s.add(s.Dir.Close)
	if o.SharedData != "" && !o.DryRun {
		if err := s.Dir.Share(o.SharedData, o.Firestore.String()); err != nil {
			return err
		}
	}
	if s.DB, err = s.openStore(ctx, o); err != nil {
		return err
	}
	s.store = cas.New(s.Dir.Blobs())
	s.store.IsCache = true
	s.add(func() error {
		for _, mirror := range s.mirrors {
			mirror.Close()
		}
		return nil
	})
	if err := s.listen(ctx, o); err != nil {
		return err
	}
	if err := s.startFleet(o); err != nil {
		return err
	}
	first, err := s.setUp(ctx, o, origins)
	if err != nil {
		return err
	}
	s.current.Store(first)
	s.add(func() error { s.relay.Close(); return s.current.Load().Close() })
	s.metrics.WatchLead(s.isLeader)
	s.metrics.WatchRepos(s.countFailingRepos)
	return s.leadIfFree(ctx)
}

// DataFolder returns the one that is given, or else the default.
func (o Options) DataFolder(ctx context.Context) (string, error) {
	if o.Data != "" {
		return o.Data, nil
	} else if o.ConfigFile != "" {
		return datadir.Default("config", o.ConfigFile)
	}
	origin, err := repo.Locate(ctx, o.Repos[0].URL)
	if err != nil {
		return "", err
	}
	return datadir.Default(origin.ShortName(), string(origin.Name))
}

// Run schedules, and answers requests, until ctx ends or the goal is met. An error is
// the store's or the disk's, or lease.ErrLost, after which the service can only be closed.
func (s *Service) Run(ctx context.Context) (*loop.Summary, error) {
	if s.listener != nil {
		defer s.serveHTTP()()
	}
	if s.lease == nil {
		return s.schedule(ctx)
	}
	ctx, stop := s.lease.While(ctx)
	defer stop()
	var summary *loop.Summary
	var err error
	if !s.leading.Load() && s.standBy(ctx) {
		err = s.lead(ctx)
	}
	if s.leading.Load() {
		summary, err = s.schedule(ctx)
	}
	if errors.Is(context.Cause(ctx), lease.ErrLost) {
		return nil, lease.ErrLost
	}
	return summary, err
}

// Options returns those that hold, with the address that the service was given.
func (s *Service) Options() Options {
	o := s.current.Load().Options
	if host, _, err := net.SplitHostPort(o.Listen); err == nil {
		o.Listen = net.JoinHostPort(host, strconv.Itoa(s.listener.Addr().(*net.TCPAddr).Port))
	}
	return o
}

func (s *Service) schedule(ctx context.Context) (*loop.Summary, error) {
	for {
		current := s.current.Load()
		summary, next, err := s.runUntilReload(ctx, current)
		if next == nil {
			return summary, err
		}
		if err := errors.Join(err, current.Close()); err != nil {
			s.Log.Warn("the old configuration did not stop cleanly; the new one starts from what the store holds", "error", err)
		}
		if err := s.install(next); err != nil {
			return nil, err
		}
		s.Log.Info("the configuration was reloaded")
	}
}

func (s *Service) runUntilReload(ctx context.Context, current *setup) (summary *loop.Summary, next *setup, err error) {
	running, stop := context.WithCancel(ctx)
	var waiter sync.WaitGroup
	waiter.Go(func() {
		select {
		case next = <-s.next:
			stop()
		case <-running.Done():
		}
	})
	waiter.Go(func() { s.keepSweeping(running, current) })
	// Over a reload the worker's tasks go on, and the next loop takes them up as it does those on Swarming.
	current.loop.StopWorkers = func() {
		if ctx.Err() != nil || current.Goal != Forever {
			s.fleet.Close()
		}
	}
	summary, err = current.loop.Run(running)
	stop()
	waiter.Wait()
	return summary, next, err
}

// Watchers returns one for each configured repository.
func (s *Service) Watchers() []*repowatch.Watcher { return s.current.Load().watchers }

func (s *Service) countFailingRepos() (count int) {
	for _, w := range s.Watchers() {
		if w.Trouble() != nil {
			count++
		}
	}
	return count
}

// Tasks returns the stored tasks at some commits, oldest first.
func (s *Service) Tasks(ctx context.Context, name types.Repo, commits []types.CommitID) ([]*types.Task, error) {
	return s.DB.Tasks(ctx, db.TaskQuery{Repo: name, Commits: append([]types.CommitID{}, commits...)})
}
