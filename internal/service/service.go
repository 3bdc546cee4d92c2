// Package service puts a scheduler together from its configuration: the data
// folder, the stores, the mirrors, the embedded worker and the loop.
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
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/executor/fleet"
	"github.com/scheduler/scheduler/internal/cas"
	"github.com/scheduler/scheduler/internal/config"
	"github.com/scheduler/scheduler/internal/datadir"
	"github.com/scheduler/scheduler/internal/loop"
	"github.com/scheduler/scheduler/internal/planner"
	"github.com/scheduler/scheduler/internal/repo"
	"github.com/scheduler/scheduler/internal/watch"
	"github.com/scheduler/scheduler/internal/worker"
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

	Observer loop.Observer
	Log      *slog.Logger
}

// Service is a scheduler that is ready to run.
type Service struct {
	*loop.Loop
	Dir      *datadir.Dir
	Watchers []*watch.Watcher

	executor *fleet.Executor
	closers  []func() error
}

// Open takes the data folder, and ends what an earlier service left running there.
func Open(ctx context.Context, options Options) (*Service, error) {
	s := &Service{}
	if err := s.open(ctx, options); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Service) open(ctx context.Context, o Options) error {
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
	c := loop.Config{Planner: plannerSettings(o), UntilIdle: o.Goal != Forever, Observer: o.Observer, Log: o.Log}
	if c.DB, err = sqlite.Open(ctx, s.Dir.Database()); err != nil {
		return err
	}
	s.closers = append(s.closers, c.DB.Close)
	if c.Store, err = cas.Open(s.Dir.Blobs()); err != nil {
		return err
	}
	for i, origin := range origins {
		if err := s.watch(origin, o.Repos[i], c.Store, o); err != nil {
			return err
		}
		c.Sources = append(c.Sources, s.Watchers[i])
	}
	if err := s.startWorker(c.Store, o); err != nil {
		return err
	}
	for _, pool := range o.Pools {
		c.Pools = append(c.Pools, loop.Pool{
			Name: pool.Name, Executor: s.executor, CallTimeout: pool.TriggerTimeout, PollInterval: pool.PollInterval, Expiration: pool.Expiration,
		})
	}
	c.StopWorkers = s.executor.Close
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

func (s *Service) watch(origin repo.Origin, r config.Repo, store *cas.Store, o Options) error {
	options := watch.Options{
		Branches: r.Branches, FollowHead: o.Goal != Forever, Window: o.Window, KeepPast: o.Goal == Forever,
		Override: o.Tasks, DefaultPool: o.Pools[0].Name, CheckoutName: r.CheckoutName, Interval: r.PollInterval, Now: time.Now, Log: o.Log,
	}
	if o.Goal != Forever && o.Tasks == nil && origin.WorkTree != "" {
		var err error
		if options.Fallback, err = watch.ReadWorkingCopy(origin.WorkTree, options.DefaultPool); err != nil {
			return err
		}
	}
	mirror := repo.NewMirror(origin, s.Dir.Mirror(origin.ShortName(), string(origin.Name)), store)
	s.Watchers = append(s.Watchers, watch.New(mirror, options))
	s.closers = append(s.closers, func() error { mirror.Close(); return nil })
	return nil
}

func (s *Service) startWorker(store *cas.Store, o Options) error {
	dimensions, passEnv := slices.Clone(o.Worker.Dimensions), map[types.Pool][]string{}
	for _, pool := range o.Pools {
		dimensions, passEnv[pool.Name] = append(dimensions, types.Dimension("pool:"+pool.Name)), pool.PassEnv
	}
	w, err := worker.Open(worker.Options{
		Dir: s.Dir.Worker(), Store: store, PassEnv: passEnv, Grace: worker.DefaultGrace,
		Checkout: func(ctx context.Context, state types.RepoState, dir string) error {
			return s.Watcher(state.Repo).Checkout(ctx, state.Commit, dir)
		},
	})
	if err != nil {
		return err
	}
	if w.Strays > 0 {
		o.Log.Warn("ended processes that an earlier service left running", "count", w.Strays)
	}
	var machine *types.Machine
	if slots := o.Worker.Slots; slots == nil {
		machine = new(worker.ThisMachine(0, dimensions))
	} else if *slots > 0 {
		machine = new(worker.ThisMachine(*slots, dimensions))
	}
	s.executor = fleet.New(s.Dir.Logs(), machine, w)
	s.closers = append(s.closers, func() error { s.executor.Close(); w.Close(); return nil })
	return nil
}

// Watcher returns the watcher of a configured repository.
func (s *Service) Watcher(name types.Repo) *watch.Watcher {
	return s.Watchers[slices.IndexFunc(s.Watchers, func(w *watch.Watcher) bool { return w.Name == name })]
}

// Tasks returns the stored tasks at some commits, oldest first.
func (s *Service) Tasks(ctx context.Context, name types.Repo, commits []types.CommitID) ([]*types.Task, error) {
	return s.DB.Tasks(ctx, db.TaskQuery{Repo: name, Commits: append([]types.CommitID{}, commits...)})
}

// LogPath returns the file with what a task printed, or "" if it never reached a worker.
func (s *Service) LogPath(task *types.Task) string {
	if task.ExecutorID == "" {
		return ""
	}
	return s.executor.LogPath(task.ExecutorID)
}

// Close ends any task that still runs, and lets go of the data folder.
func (s *Service) Close() error {
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
