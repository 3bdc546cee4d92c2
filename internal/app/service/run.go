package service

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"sync"

	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/storage/lease"
)

// Run schedules, and answers requests, until ctx ends or the goal is met. A standby first waits for its turn.
// An error is the store's or the disk's, or it is lease.ErrLost, after which the service can only be closed.
func (s *Service) Run(ctx context.Context) (*loop.Summary, error) {
	s.startWatchdog()
	s.publishWatchdog()
	if s.port != nil {
		answer := func(w http.ResponseWriter, r *http.Request) {
			s.leadership.Serve(s.current.Load().frontend.server, w, r)
		}
		certificate := func() *tls.Certificate { return s.current.Load().frontend.certificate }
		stopServing := s.port.Serve(http.HandlerFunc(answer), certificate, s.Log)
		defer stopServing()
	}
	ctx, stop := s.leadership.UntilLost(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { s.storeFiles.Run(ctx, s.Log) })
	var summary *loop.Summary
	var err error
	if !s.leadership.TookOver() && s.standBy(ctx) {
		err = s.takeOver(ctx)
	}
	if s.leadership.TookOver() {
		summary, err = s.schedule(ctx)
	}
	if errors.Is(context.Cause(ctx), lease.ErrLost) {
		return nil, lease.ErrLost
	}
	return summary, err
}

// schedule runs one loop after another, each until a reload replaces its setup.
func (s *Service) schedule(ctx context.Context) (*loop.Summary, error) {
	for {
		current := s.current.Load()
		summary, next, err := current.runUntilReload(ctx, s.reloads)
		if next == nil {
			return summary, err
		}
		if err := errors.Join(err, current.closers.closeAll()); err != nil {
			s.Log.Warn("the old configuration did not stop cleanly; the new one starts from what the store holds", "error", err)
		}
		s.builder.activate(next)
		s.current.Store(next)
		s.Log.Info("the configuration was reloaded")
	}
}

// runUntilReload runs the setup's loop and sweeper. next is nil unless a reload has stopped them.
func (u *setup) runUntilReload(ctx context.Context, reloads <-chan *setup) (summary *loop.Summary, next *setup, err error) {
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	background.Go(func() {
		select {
		case next = <-reloads:
			u.replaced.Store(true)
			stop()
		case <-ctx.Done():
		}
	})
	// A run with a goal sees only some of the branches, and so cannot tell what is still in use.
	if u.options.Goal == Forever && !u.options.DryRun {
		background.Go(func() { u.sweeper.Run(ctx) })
	}
	if reverter := u.frontend.reverter; reverter != nil {
		background.Go(func() { reverter.Run(ctx) })
	}
	summary, err = u.loop.Run(ctx)
	stop()
	background.Wait()
	return summary, next, err
}
