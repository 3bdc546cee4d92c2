package service

import (
	"context"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/cas"
	"github.com/scheduler/scheduler/internal/config"
	"github.com/scheduler/scheduler/internal/dryrun"
	"github.com/scheduler/scheduler/internal/fleet"
	"github.com/scheduler/scheduler/internal/guard"
	"github.com/scheduler/scheduler/internal/loop"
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
		if p.AllowTry && settings.Executor == "" && !settings.RemoteOnly && (u.Worker.Slots == nil || *u.Worker.Slots > 0) {
			u.Log.Warn("this pool runs the code of try_refs on this machine, as the service's user, who can read its data and its secrets; give it remote workers, and embedded: false", "pool", p.Name)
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
	p = loop.Pool{Executor: s.fleet, ExecutorName: fleet.Kind, ExecutorKind: fleet.Kind}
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
