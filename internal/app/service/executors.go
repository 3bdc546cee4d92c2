package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/executor/kubernetes"
	"github.com/scheduler/scheduler/executor/quota"
	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/engine/dryrun"
	"github.com/scheduler/scheduler/internal/engine/executorcall"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/workers/fleet"
	"github.com/scheduler/scheduler/types"
)

// openPools opens each executor once, for all of its pools; but on Kubernetes each pool has its own.
func (s *Service) openPools(ctx context.Context, u *setup) (err error) {
	opened := map[config.ExecutorName]loop.Pool{}
	for _, settings := range u.Pools {
		p, isOpen := opened[settings.Executor]
		if !isOpen || settings.Kubernetes != nil {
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
	p = loop.Pool{Executor: s.fleet, ExecutorName: fleet.Kind, ExecutorKind: fleet.Kind, OwnRunner: true}
	if first.Kubernetes != nil {
		p.ExecutorName, p.ExecutorKind, p.OneMachine = string(first.Executor), "kubernetes", true
		p.Executor, err = s.openKubernetes(first, u)
	} else if first.Executor != "" {
		p.ExecutorName, p.ExecutorKind, p.OwnRunner = string(first.Executor), "swarming", false
		p.Executor, err = u.openSwarming(ctx, first.Executor)
	}
	if err != nil {
		return p, err
	} else if first.Quota != nil {
		p.Quota = quota.New(*first.Quota)
	}
	if _, ok := p.Executor.(types.BlobStore); ok {
		var blobs types.BlobStore = executorcall.New(p.Executor, executorcall.Options{Kind: p.ExecutorKind, Pool: first.Name})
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

func (s *Service) openKubernetes(pool config.Pool, u *setup) (*kubernetes.Executor, error) {
	if s.listener == nil {
		return nil, errors.New(`its pods have to reach the service, so it needs "scheduler serve"`)
	}
	options, err := pool.Kubernetes.Load(pool.Name)
	if err != nil {
		return nil, err
	}
	options.Log = u.Log.With("pool", pool.Name)
	e, err := kubernetes.New(options, s.fleet)
	if err == nil {
		u.add(e.Close)
	}
	return e, err
}
