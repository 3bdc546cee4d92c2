package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/storage/lease"
	"github.com/scheduler/scheduler/types"
)

// With a store that has a lease, a service stands by until it holds that. It then has all set up
// and its mirrors current, but touches neither the executors nor the files that instances share.

// describe is what other instances learn of this one.
func (s *Service) describe() lease.Holder {
	host, _ := os.Hostname() // without it, the name says less
	u, h := s.current.Load(), lease.Holder{Name: fmt.Sprintf("process %d on %s", os.Getpid(), host)}
	if s.listener == nil {
		return h
	}
	own := s.listener.Addr().(*net.TCPAddr)
	if !own.IP.IsUnspecified() {
		host = own.IP.String()
	}
	h.URL = schemeOf(u.Config) + cmp.Or(u.Advertise, net.JoinHostPort(host, fmt.Sprint(own.Port)))
	if u.certificate != nil {
		h.Certificate = fmt.Sprintf("%x", sha256.Sum256(u.certificate.Certificate[0]))
	}
	return h
}

// sureToLead reports whether no other instance can be leading, and for how long that has been so.
func (s *Service) sureToLead() (time.Duration, bool) {
	if s.lease == nil {
		return math.MaxInt64, true
	}
	return s.lease.Sure()
}

func (s *Service) isLeader() bool {
	_, sure := s.sureToLead()
	return sure && s.leading.Load()
}

// leadIfFree leaves the service standing by if another instance leads. A run with a goal cannot do that.
func (s *Service) leadIfFree(ctx context.Context) (err error) {
	taken := true
	if s.lease != nil && s.current.Load().Goal != Forever {
		err = s.lease.Demand(ctx)
	} else if s.lease != nil {
		var holder lease.Holder
		if holder, taken, err = s.lease.Try(ctx); !taken && err == nil {
			s.relay.Follow(holder)
		}
	}
	if err != nil || !taken {
		return err
	}
	return s.lead(ctx)
}

// standBy returns once the service has the lease, or ctx has ended. It takes reloads meanwhile.
func (s *Service) standBy(ctx context.Context) (taken bool) {
	stopFetching := keepFetching(ctx, s.current.Load())
	defer func() { stopFetching() }()
	for complained, learnt := false, time.Now(); ; {
		select {
		case <-ctx.Done():
			return false
		case next := <-s.next:
			stopFetching()
			_ = s.current.Swap(next).Close() // nothing has used it
			stopFetching = keepFetching(ctx, next)
			s.Log.Info("the configuration was reloaded")
		case <-time.After(lease.LookInterval):
		}
		holder, taken, err := s.lease.Try(ctx)
		if taken {
			return true
		} else if err != nil && !complained && ctx.Err() == nil {
			s.Log.Error("cannot learn who leads; the standby goes on trying", "error", err)
		}
		if complained = err != nil; err == nil {
			learnt = time.Now()
		}
		// One failed look is no reason to cut off all that is being passed on.
		if err == nil || time.Since(learnt) > lease.Life {
			s.relay.Follow(holder)
		}
	}
}

func keepFetching(ctx context.Context, u *setup) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var fetchers sync.WaitGroup
	for _, w := range u.watchers {
		fetchers.Go(func() { w.KeepWarm(ctx) })
	}
	return func() { cancel(); fetchers.Wait() }
}

// lead takes over from whoever has led before.
func (s *Service) lead(ctx context.Context) error {
	u := s.current.Load()
	s.leadsSince = time.Now()
	if err := s.store.ClearScratch(); err != nil {
		// The old leader may still be writing there.
		s.Log.Warn("cannot clear the content store's unfinished files", "error", err)
	}
	if s.lease != nil {
		if err := s.inherit(ctx, u); err != nil {
			return err
		}
		s.Log.Info("leading")
	}
	// A dry run would tell the workers that their tasks are over.
	if s.listener != nil && !u.DryRun {
		s.fleet.Admit()
	}
	if err := s.install(u); err != nil {
		return err
	}
	s.leading.Store(true)
	s.relay.Close()
	return nil
}

// inherit allows for all that another instance may have done, and this one's disk does not show.
func (s *Service) inherit(ctx context.Context, u *setup) error {
	for _, w := range u.watchers {
		w.Outdate()
	}
	var tasks []*types.Task
	err := retry.Policy{First: lease.LookInterval, Max: lease.Life}.Do(ctx, func() (err error) {
		tasks, err = s.DB.Tasks(ctx, db.TaskQuery{Unfinished: true, WithDiscarded: true})
		return err
	}, func(err error, wait time.Duration) {
		s.Log.Warn("cannot read the unfinished tasks", "error", err, "retry_in", wait)
	})
	for i := 0; i < len(tasks) && err == nil; i++ {
		if slices.ContainsFunc(u.pools, func(p loop.Pool) bool { return p.Name == tasks[i].Pool && p.OwnRunner }) {
			err = s.fleet.Inherit(tasks[i].ID)
		}
	}
	return err
}
