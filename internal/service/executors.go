package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/executor/fleet"
	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/cas"
	"github.com/scheduler/scheduler/internal/config"
	"github.com/scheduler/scheduler/internal/dryrun"
	"github.com/scheduler/scheduler/internal/guard"
	"github.com/scheduler/scheduler/internal/loop"
	"github.com/scheduler/scheduler/internal/worker"
	"github.com/scheduler/scheduler/types"
)

// openPools opens each executor once, for all of its pools.
func (s *Service) openPools(ctx context.Context, store *cas.Store, o Options) (pools []loop.Pool, err error) {
	if err := s.startWorker(store, o); err != nil {
		return nil, err
	}
	opened := map[config.ExecutorName]loop.Pool{}
	for _, settings := range o.Pools {
		p, isOpen := opened[settings.Executor]
		if !isOpen {
			if p, err = s.openExecutor(ctx, settings, store, o); err != nil {
				return nil, fmt.Errorf("executor %q: %w", settings.Executor, err)
			}
			opened[settings.Executor] = p
		}
		p.Name, p.Limits = settings.Name, settings.Limits
		p.CallTimeout, p.PollInterval, p.ListInterval = settings.TriggerTimeout, settings.PollInterval, settings.ListInterval
		pools = append(pools, p)
	}
	for name := range o.Executors {
		if _, used := opened[name]; !used {
			o.Log.Warn("no pool names this executor, so nothing runs there", "executor", name)
		}
	}
	return pools, nil
}

// openExecutor returns the part of a pool that all with its executor share.
func (s *Service) openExecutor(ctx context.Context, first config.Pool, store *cas.Store, o Options) (p loop.Pool, err error) {
	p = loop.Pool{Executor: s.fleet, ExecutorName: "fleet", ExecutorKind: "fleet"}
	if first.Executor != "" {
		p.ExecutorName, p.ExecutorKind = string(first.Executor), "swarming"
		if p.Executor, err = s.openSwarming(ctx, first.Executor, o); err != nil {
			return p, err
		}
	}
	if _, ok := p.Executor.(types.BlobStore); ok {
		var blobs types.BlobStore = guard.New(p.Executor, guard.Options{Kind: p.ExecutorKind, Pool: first.Name})
		if o.DryRun {
			blobs = dryrun.Blobs(blobs)
		}
		p.Files = cas.NewRemote(store, blobs)
	}
	if o.DryRun {
		p.Executor = dryrun.New(p.Executor, o.Log)
	}
	return p, nil
}

func (s *Service) openSwarming(ctx context.Context, name config.ExecutorName, o Options) (*swarming.Executor, error) {
	options := *o.Executors[name].Swarming
	options.Log, options.Expirations = o.Log.With("executor", name), map[types.Pool]time.Duration{}
	for _, pool := range o.Pools {
		if pool.Executor == name {
			options.Expirations[pool.Name] = pool.Limits.Expiration
		}
	}
	e, err := swarming.New(ctx, options)
	if err != nil {
		return nil, err
	}
	for pool := range options.Expirations {
		s.swarming[pool] = e
	}
	s.closers = append(s.closers, e.Close)
	return e, nil
}

func (s *Service) startWorker(store *cas.Store, o Options) error {
	dimensions, passEnv := slices.Clone(o.Worker.Dimensions), map[types.Pool][]string{}
	for _, pool := range o.Pools {
		if pool.Executor == "" {
			dimensions, passEnv[pool.Name] = append(dimensions, types.Dimension("pool:"+pool.Name)), pool.PassEnv
		}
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
	s.fleet = fleet.New(s.Dir.Logs(), machine, w)
	s.closers = append(s.closers, func() error { s.fleet.Close(); w.Close(); return nil })
	return nil
}
