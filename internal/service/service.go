// Package service puts a scheduler together from its configuration: the data
// folder, the stores, the mirrors, the executors and the loop.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/executor/fleet"
	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/cas"
	"github.com/scheduler/scheduler/internal/config"
	"github.com/scheduler/scheduler/internal/datadir"
	"github.com/scheduler/scheduler/internal/dryrun"
	"github.com/scheduler/scheduler/internal/loop"
	"github.com/scheduler/scheduler/internal/planner"
	"github.com/scheduler/scheduler/internal/prepare"
	"github.com/scheduler/scheduler/internal/repo"
	"github.com/scheduler/scheduler/internal/telemetry"
	"github.com/scheduler/scheduler/internal/watch"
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
	Tasks *watch.TasksFile
	// Goal, unless Forever, also has HEAD followed, and the working copy's tasks
	// file used for the commits that have none.
	Goal Goal
	// Fresh ignores earlier results.
	Fresh bool
	// DryRun logs what would be triggered, and changes neither an executor nor the store.
	DryRun bool

	Observer loop.Observer
	Log      *slog.Logger
}

// Service is a scheduler that is ready to run.
type Service struct {
	*loop.Loop
	Dir      *datadir.Dir
	Watchers []*watch.Watcher

	fleet    *fleet.Executor
	swarming map[types.Pool]*swarming.Executor
	closers  []func() error
}

// Open takes the data folder, and ends what an earlier service left running there.
func Open(ctx context.Context, options Options) (*Service, error) {
	s := &Service{swarming: map[types.Pool]*swarming.Executor{}}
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
	s.closers = append(s.closers, func() error { flush(); return nil })
	origins, err := locate(ctx, o.Repos)
	if err != nil {
		return err
	}
	if o.Data == "" && o.ConfigFile != "" {
		o.Data, err = datadir.Default("config", o.ConfigFile)
	} else if o.Data == "" {
		o.Data, err = datadir.Default(origins[0].ShortName(), string(origins[0].Name))
	}
	if err != nil {
		return err
	}
	if s.Dir, err = datadir.Open(ctx, o.Data); err != nil {
		return err
	}
	s.closers = append(s.closers, s.Dir.Close)
	c := loop.Config{Planner: plannerSettings(o), UntilIdle: o.Goal != Forever, Observer: o.Observer, Metrics: telemetry.NewMetrics(), Log: o.Log}
	if o.DryRun {
		c.Observer, c.JudgeHeads = dryrun.Observer{Observer: o.Observer}, true
	}
	if c.DB, err = s.openStore(ctx, o, c.Metrics); err != nil {
		return err
	}
	if c.Store, err = cas.Open(s.Dir.Blobs()); err != nil {
		return err
	}
	for i, origin := range origins {
		source, err := s.watch(origin, o.Repos[i], c.Store, o)
		if err != nil {
			return err
		}
		c.Sources = append(c.Sources, source)
	}
	if c.Pools, err = s.openPools(ctx, c.Store, o); err != nil {
		return err
	}
	c.StopWorkers = s.fleet.Close
	s.Loop = loop.New(c)
	return nil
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

func (s *Service) watch(origin repo.Origin, r config.Repo, store *cas.Store, o Options) (loop.Source, error) {
	options := watch.Options{
		Branches: r.Branches, FollowHead: o.Goal != Forever, Window: o.Window, KeepPast: o.Goal == Forever,
		Override: o.Tasks, DefaultPool: o.Pools[0].Name, CheckoutName: r.CheckoutName, Interval: r.PollInterval, Now: time.Now, Log: o.Log,
	}
	if o.Goal != Forever && o.Tasks == nil && origin.WorkTree != "" {
		var err error
		if options.Fallback, err = watch.ReadWorkingCopy(origin.WorkTree, options.DefaultPool); err != nil {
			return nil, err
		}
	}
	mirror := repo.NewMirror(origin, s.Dir.Mirror(origin.ShortName(), string(origin.Name)), store)
	w := watch.New(mirror, options)
	s.Watchers = append(s.Watchers, w)
	s.closers = append(s.closers, func() error { mirror.Close(); return nil })
	if r.Prepare.Script == "" {
		return w, nil
	}
	prepared, err := prepare.Open(w, r.Prepare, s.Dir.Prepared(origin.ShortName(), string(origin.Name)), store, o.Log)
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, func() error { prepared.Close(); return nil })
	return prepared, nil
}

// Watcher returns the watcher of a configured repository.
func (s *Service) Watcher(name types.Repo) *watch.Watcher {
	return s.Watchers[slices.IndexFunc(s.Watchers, func(w *watch.Watcher) bool { return w.Name == name })]
}

// Tasks returns the stored tasks at some commits, oldest first.
func (s *Service) Tasks(ctx context.Context, name types.Repo, commits []types.CommitID) ([]*types.Task, error) {
	return s.DB.Tasks(ctx, db.TaskQuery{Repo: name, Commits: append([]types.CommitID{}, commits...)})
}

// Close ends any task that still runs on this machine, and lets go of the data folder.
func (s *Service) Close() error {
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
