// Package lease chooses, among the instances that share a store, the one that leads.
//
// The store refuses the writes of an instance whose lease another has taken, and
// measures a lease's age by its own clock. An instance's clocks only tell it when
// to stop touching what the store cannot guard: shared files, workers and pods.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
)

const (
	// Life is how long after its last renewal a lease may be taken. Every release must agree on it.
	Life = 10 * time.Second
	// LookInterval is the time between two tries of a standby.
	LookInterval = time.Second

	renewInterval = 2 * time.Second
	callTimeout   = 4 * time.Second
	// trusted is how long a holder counts on a renewal, from when it was sent.
	trusted = Life - time.Second
)

// ErrLost is the store's answer to an instance that led, and does so no longer.
var ErrLost = errors.New("another instance has taken the lease")

// Holder is an instance. The JSON names are part of the stored format.
type Holder struct {
	// ID differs for each start.
	ID string `json:"id"`
	// Name is for people.
	Name string `json:"name"`
	// URL is where other instances reach it, if they can, and Certificate the SHA-256 of the one that it shows there.
	URL         string `json:"url,omitempty"`
	Certificate string `json:"certificate,omitempty"`
}

// Store is one that several instances can share.
type Store interface {
	// TakeLease returns who has the lease, which is the caller if it was free or older than life.
	// Once it was the caller's, that one's writes fail with ErrLost as soon as it is another's.
	TakeLease(ctx context.Context, as Holder, life time.Duration) (Holder, error)
	RenewLease(ctx context.Context, as Holder) error
	// FreeLease does nothing if the lease is another's.
	FreeLease(ctx context.Context, as Holder) error
}

// Lease is one instance's. It can be taken once.
type Lease struct {
	store    Store
	id       string
	describe func() Holder
	log      *slog.Logger
	// life ends with Close, or with the cause ErrLost.
	life     context.Context
	end      context.CancelCauseFunc
	renewing sync.WaitGroup

	mutex sync.Mutex
	// The instance has been sure to lead from since, and is until until. Both are zero before it leads.
	since, until time.Time
}

// New returns a lease that is not held yet. describe is called for each renewal, and need give no ID.
func New(store Store, describe func() Holder, log *slog.Logger) *Lease {
	l := &Lease{store: store, id: rand.Text(), describe: describe, log: log}
	l.life, l.end = context.WithCancelCause(context.Background())
	return l
}

func (l *Lease) self() Holder {
	h := l.describe()
	h.ID = l.id
	return h
}

// Try takes the lease if it can, and then keeps it until Close. It returns who has it.
func (l *Lease) Try(ctx context.Context) (_ Holder, taken bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	sent := time.Now()
	holder, err := l.store.TakeLease(ctx, l.self(), Life)
	if err != nil || holder.ID != l.id {
		return holder, false, err
	}
	l.extend(sent)
	l.renewing.Go(l.keep)
	return holder, true, nil
}

// Demand waits only for as long as the lease of an instance that has died can last.
func (l *Lease) Demand(ctx context.Context) error {
	giveUp := time.Now().Add(Life + LookInterval)
	for first := true; ; first = false {
		late := time.Now().After(giveUp)
		holder, taken, err := l.Try(ctx)
		switch {
		case taken || err != nil:
			return err
		case late:
			return fmt.Errorf("the store is in use by %s; stop that one, or choose another instance", holder.Name)
		case first:
			l.log.Info("waiting for the store's lease", "holder", holder.Name)
		}
		if !retry.Sleep(ctx, LookInterval) {
			return ctx.Err()
		}
	}
}

func (l *Lease) keep() {
	for complained := false; retry.Sleep(l.life, renewInterval); {
		sent := time.Now()
		ctx, cancel := context.WithTimeout(l.life, callTimeout)
		err := l.store.RenewLease(ctx, l.self())
		cancel()
		switch _, sure := l.Sure(); {
		case errors.Is(err, ErrLost):
			l.end(ErrLost)
		case err == nil:
			if l.extend(sent); complained {
				complained = false
				l.log.Info("the lease is renewed again")
			}
		case !sure && !complained && l.life.Err() == nil:
			complained = true
			l.log.Error("cannot renew the lease; requests and workers are turned away until the store answers", "error", err)
		}
	}
}

func (l *Lease) extend(sent time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.sure() {
		l.since = time.Now()
	}
	l.until = sent.Add(trusted)
}

// sure asks the time of day too, since the monotonic clock may stand still while a machine is suspended.
func (l *Lease) sure() bool {
	now := time.Now()
	return now.Before(l.until) && now.Round(0).Before(l.until.Round(0)) && l.life.Err() == nil
}

// Sure reports whether no other instance can be leading, and for how long that has been so without a break.
func (l *Lease) Sure() (time.Duration, bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return time.Since(l.since), l.sure()
}

// While returns a context that also ends, with the cause ErrLost, when the lease is lost.
func (l *Lease) While(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	stop := context.AfterFunc(l.life, func() { cancel(context.Cause(l.life)) })
	return ctx, func() { stop(); cancel(nil) }
}

// Close lets a standby take over at once.
func (l *Lease) Close() {
	_, sure := l.Sure()
	l.end(nil)
	if l.renewing.Wait(); sure {
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		if err := l.store.FreeLease(ctx, l.self()); err != nil {
			l.log.Warn("cannot free the lease; it runs out by itself", "error", err)
		}
	}
}
