package service

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/fleet"
	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

func (s *Service) startFleet(o Options) (err error) {
	s.worker, err = worker.Open(worker.Options{
		Dir: s.Dir.Worker(), Store: s.store, Grace: worker.DefaultGrace, Checkout: s.checkout, Memory: process.FindMemory(!o.Worker.NoCgroups && !o.DryRun),
	})
	if err != nil {
		return err
	}
	if s.worker.Strays > 0 {
		s.Log.Warn("ended processes that an earlier service left running", "count", s.worker.Strays)
	}
	options := fleet.Options{Dir: s.Dir.Logs(), Store: s.store, Embedded: s.worker, WritePack: s.writePack, Touch: s.desk.Touch, Leads: s.sureToLead, Log: s.Log}
	if self, err := executable.Open(); err == nil { // else the workers are told so
		options.Program = self
		s.add(self.Close)
	}
	s.fleet = fleet.New(options)
	s.add(func() error { s.fleet.Close(); s.worker.Close(); return nil })
	return nil
}

func (s *Service) watcherOf(name types.Repo) (*repowatch.Watcher, error) {
	for _, w := range s.Watchers() {
		if w.Name == name {
			return w, nil
		}
	}
	return nil, fmt.Errorf("%s is no longer watched", name)
}

func (s *Service) checkout(ctx context.Context, request *types.TaskRequest, dir string) error {
	w, err := s.watcherOf(request.Checkout.Repo)
	if err != nil {
		return err
	}
	return w.Checkout(ctx, request.Checkout.Commit, dir)
}

func (s *Service) writePack(ctx context.Context, state types.RepoState, have []string, to io.Writer) (repo.Pack, error) {
	w, err := s.watcherOf(state.Repo)
	if err != nil {
		return repo.Pack{}, err
	}
	return w.WritePack(ctx, state.Commit, have, to)
}

func (s *Service) configureFleet(c *config.Config) {
	var pools []fleet.Pool
	passEnv, timeouts := map[types.Pool][]string{}, map[types.Pool]time.Duration{}
	for _, p := range c.Pools {
		if timeouts[p.Name] = p.WorkerTimeout; p.Executor == "" {
			passEnv[p.Name] = p.PassEnv
			pools = append(pools, fleet.Pool{
				Name: p.Name, Dimensions: p.Dimensions, PassEnv: p.PassEnv, RemoteOnly: p.RemoteOnly, UpdateWorkers: p.UpdateWorkers, Timeout: p.WorkerTimeout,
			})
		}
	}
	s.worker.SetEnvironment(passEnv, c.SecretVariables)
	var machine *types.Machine
	if slots := c.Worker.Slots; slots == nil {
		machine = new(worker.ThisMachine(0, c.Worker.Dimensions))
	} else if *slots > 0 {
		machine = new(worker.ThisMachine(*slots, c.Worker.Dimensions))
	}
	s.fleet.SetGuestTimeouts(timeouts)
	s.fleet.Configure(pools, machine)
}

// MemoryLimits says how the embedded worker keeps tasks to their memory.
func (s *Service) MemoryLimits() process.MemoryKind { return cmp.Or(s.worker.Memory.Kind, "none") }
