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
func (s *Service) openPools(ctx context.Context, u *setup) (err error) {
	opened := map[config.ExecutorName]loop.Pool{}
	for _, settings := range u.Pools {
		p, isOpen := opened[settings.Executor]
		if !isOpen {
			if p, err = s.openExecutor(ctx, settings, u); err != nil {
				return fmt.Errorf("executor %q: %w", settings.Executor, err)
			}
			opened[settings.Executor] = p
		}
		p.Name, p.Limits, p.AllowTry, p.Secrets = settings.Name, settings.Limits, settings.AllowTry, map[string]string{}
		p.CallTimeout, p.PollInterval, p.ListInterval = settings.TriggerTimeout, settings.PollInterval, settings.ListInterval
		for name, secret := range settings.Secrets {
			if p.Secrets[name], err = secret.Read(); err != nil {
				return err
			}
		}
		if p.AllowTry && settings.Executor == "" {
			u.Log.Warn("this pool runs the code of try_refs on this machine, as the service's user, who can read its data and its secrets", "pool", p.Name)
		}
		u.pools = append(u.pools, p)
	}
	for name := range u.Executors {
		if _, used := opened[name]; !used {
			u.Log.Warn("no pool names this executor, so nothing runs there", "executor", name)
		}
	}
	return nil
}

// openExecutor returns the part of a pool that all with its executor share.
func (s *Service) openExecutor(ctx context.Context, first config.Pool, u *setup) (p loop.Pool, err error) {
	p = loop.Pool{Executor: s.fleet, ExecutorName: "fleet", ExecutorKind: "fleet"}
	if first.Executor != "" {
		p.ExecutorName, p.ExecutorKind = string(first.Executor), "swarming"
		if p.Executor, err = u.openSwarming(ctx, first.Executor); err != nil {
			return p, err
		}
	}
	if _, ok := p.Executor.(types.BlobStore); ok {
		var blobs types.BlobStore = guard.New(p.Executor, guard.Options{Kind: p.ExecutorKind, Pool: first.Name})
		if u.DryRun {
			blobs = dryrun.Blobs(blobs)
		}
		p.Files = cas.NewRemote(s.store, blobs)
	}
	if u.DryRun {
		p.Executor = dryrun.New(p.Executor, u.Log)
	}
	return p, nil
}

func (u *setup) openSwarming(ctx context.Context, name config.ExecutorName) (*swarming.Executor, error) {
	options := *u.Executors[name].Swarming
	options.Log, options.Expirations = u.Log.With("executor", name), map[types.Pool]time.Duration{}
	for _, pool := range u.Pools {
		if pool.Executor == name {
			options.Expirations[pool.Name] = pool.Limits.Expiration
		}
	}
	e, err := swarming.New(ctx, options)
	if err != nil {
		return nil, err
	}
	for pool := range options.Expirations {
		u.swarming[pool] = e
	}
	u.add(e.Close)
	return e, nil
}

func (s *Service) startWorker() (err error) {
	s.worker, err = worker.Open(worker.Options{Dir: s.Dir.Worker(), Store: s.store, Grace: worker.DefaultGrace, Checkout: s.checkout})
	if err != nil {
		return err
	}
	if s.worker.Strays > 0 {
		s.Log.Warn("ended processes that an earlier service left running", "count", s.worker.Strays)
	}
	s.fleet = fleet.New(s.Dir.Logs(), nil, s.worker)
	s.add(func() error { s.fleet.Close(); s.worker.Close(); return nil })
	return nil
}

func (s *Service) checkout(ctx context.Context, state types.RepoState, dir string) error {
	for _, w := range s.Watchers() {
		if w.Name == state.Repo {
			return w.Checkout(ctx, state.Commit, dir)
		}
	}
	return fmt.Errorf("%s is no longer watched", state.Repo)
}

func (s *Service) configureWorker(c *config.Config) {
	dimensions, passEnv := slices.Clone(c.Worker.Dimensions), map[types.Pool][]string{}
	for _, pool := range c.Pools {
		if pool.Executor == "" {
			dimensions, passEnv[pool.Name] = append(dimensions, types.Dimension("pool:"+pool.Name)), pool.PassEnv
		}
	}
	s.worker.SetEnvironment(passEnv, c.SecretVariables)
	var machine *types.Machine
	if slots := c.Worker.Slots; slots == nil {
		machine = new(worker.ThisMachine(0, dimensions))
	} else if *slots > 0 {
		machine = new(worker.ThisMachine(*slots, dimensions))
	}
	s.fleet.SetMachine(machine)
}
