// Package quota keeps a pool from hammering a quota that is full. It works with
// any executor whose trigger answers with a types.QuotaError.
//
// A refusal blocks the pool for a while, and its amounts become ceilings: only a
// request below all of them is tried meanwhile. A success lifts both.
package quota

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/scheduler/scheduler/types"
)

const (
	// widestWindow bounds the tasks that are offered at once.
	widestWindow = 64
	// headStart is how long after a block smaller tasks may go ahead of the one that began it.
	headStart = time.Second
)

// Options say how long to wait.
type Options struct {
	// The nth block in a row lasts for Base, counted in seconds, to the power of n; but at most for Max. Base is at least a second.
	Base, Max time.Duration
	// Patience is how long a refused task waits before smaller ones are held back for it.
	Patience time.Duration
}

// Defaults returns the options of a pool that sets none.
func Defaults() Options {
	return Options{Base: 2 * time.Second, Max: 10 * time.Minute, Patience: 10 * time.Minute}
}

// Backoff is one pool's. It is safe for concurrent use.
type Backoff struct {
	options Options

	mutex sync.Mutex
	// blocks counts those in a row.
	blocks int
	state  State
}

// State is how a back-off stands. It never changes.
type State struct {
	// Until is when the block ends, and Refusal the last one. Both are zero after a success.
	Until   time.Time
	Refusal *types.QuotaError
	// Ceilings has zero for a resource without one. BlocksAll is set if no request can be below them.
	Ceilings  types.Resources
	BlocksAll bool
	// Window is how many tasks are worth offering at once. It is 1 after a refusal, and grows with each success.
	Window int

	waits map[types.Resources]wait
	// yields is the size that began the block, if a ceiling was below it already.
	yields *types.Resources
}

// wait is that of the tasks of one size, which have been refused since any was taken.
type wait struct{ starvesAt, forgottenAt time.Time }

// New returns a back-off that is not blocked.
func New(options Options) *Backoff { return &Backoff{options: options, state: State{Window: 1}} }

// State returns how it stands.
func (b *Backoff) State() State {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.state
}

// Blocked reports whether the ceilings hold.
func (s State) Blocked() bool { return time.Now().Before(s.Until) }

// Admits reports whether a request is tried. An amount that it does not state is below no ceiling.
func (s State) Admits(r types.Resources) bool {
	below := func(amount, ceiling int64) bool { return ceiling == 0 || amount > 0 && amount < ceiling }
	return !s.Blocked() || !s.BlocksAll && below(r.MilliCPU, s.Ceilings.MilliCPU) && below(r.MemoryBytes, s.Ceilings.MemoryBytes)
}

// Offers is Admits for whoever chooses the tasks. If a large one were always the first
// after a block, it would begin the next, and old ceilings would keep out small ones that fit.
func (s State) Offers(r types.Resources) bool {
	y := s.yields
	yields := y != nil && r.MilliCPU >= y.MilliCPU && r.MemoryBytes >= y.MemoryBytes && time.Now().Before(s.Until.Add(headStart))
	return s.Admits(r) && (!yields || s.Starves(r))
}

// NextChange returns when Offers may next change by itself, or zero.
func (s State) NextChange() time.Time {
	if s.Blocked() {
		return s.Until
	} else if end := s.Until.Add(headStart); s.yields != nil && time.Now().Before(end) {
		return end
	}
	return time.Time{}
}

// Starves reports whether tasks of a size have been refused for so long that smaller ones should wait.
func (s State) Starves(r types.Resources) bool {
	w, waits := s.waits[r]
	return waits && !time.Now().Before(w.starvesAt) && time.Now().Before(w.forgottenAt)
}

// BlockedError is the answer to a request that was not tried. It wraps the refusal that blocks it.
type BlockedError struct{ State }

func (e *BlockedError) Error() string {
	return fmt.Sprintf("not tried before %s, after the refusal: %v", e.Until.Format(time.RFC3339), e.Refusal)
}

func (e *BlockedError) Unwrap() error { return e.Refusal }

// Trigger calls an executor's TriggerTask, unless the request is blocked. Errors that are no refusal change nothing.
func (b *Backoff) Trigger(ctx context.Context, request *types.TaskRequest, trigger func(context.Context, *types.TaskRequest) (types.TaskResult, error)) (types.TaskResult, error) {
	if s := b.State(); !s.Admits(request.Resources) {
		return types.TaskResult{}, &BlockedError{s}
	}
	result, err := trigger(ctx, request)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if refusal, is := errors.AsType[*types.QuotaError](err); is {
		b.refuse(request.Resources, refusal)
	} else if err == nil {
		b.blocks, b.state = 0, State{Window: min(b.state.Window+1, widestWindow), waits: b.waitsBut(request.Resources)}
	}
	return result, err
}

func (b *Backoff) waitsBut(size types.Resources) map[types.Resources]wait {
	waits := maps.Clone(b.state.waits)
	maps.DeleteFunc(waits, func(other types.Resources, w wait) bool { return other == size || time.Now().After(w.forgottenAt) })
	return waits
}

func (b *Backoff) refuse(size types.Resources, refusal *types.QuotaError) {
	s, now := &b.state, time.Now()
	if !s.Blocked() {
		b.blocks = min(b.blocks+1, math.MaxInt32-1)
		seconds := math.Pow(b.options.Base.Seconds(), float64(b.blocks))
		s.Until, s.yields = now.Add(time.Duration(min(seconds, b.options.Max.Seconds())*float64(time.Second))), nil
		if c := s.Ceilings; 0 < c.MilliCPU && c.MilliCPU < size.MilliCPU || 0 < c.MemoryBytes && c.MemoryBytes < size.MemoryBytes {
			s.yields = &size
		}
	}
	s.Refusal, s.Window = refusal, 1
	s.BlocksAll = s.BlocksAll || refusal.Others || refusal.Requested == types.Resources{}
	lower(&s.Ceilings.MilliCPU, refusal.Requested.MilliCPU, size.MilliCPU)
	lower(&s.Ceilings.MemoryBytes, refusal.Requested.MemoryBytes, size.MemoryBytes)

	w, waits := s.waits[size]
	if !waits || now.After(w.forgottenAt) {
		w.starvesAt = now.Add(b.options.Patience)
	}
	// The best-ranked task is tried again after each block, so a size that is not has gone.
	w.forgottenAt = s.Until.Add(b.options.Max + time.Minute)
	others := b.waitsBut(size)
	s.waits = map[types.Resources]wait{size: w}
	maps.Copy(s.waits, others)
}

// lower also heeds what the task states: the executor may have asked for more, as for a sidecar, and the task must not pass for smaller than itself.
func lower(ceiling *int64, requested, stated int64) {
	for _, amount := range []int64{requested, stated} {
		if requested > 0 && amount > 0 && (*ceiling == 0 || amount < *ceiling) {
			*ceiling = amount
		}
	}
}

// Release lets smaller tasks overtake a size that starves, until it has waited for Patience again.
// It is for when holding them back has freed all that it can.
func (b *Backoff) Release(size types.Resources) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.state.waits = b.waitsBut(size)
}

// Freed says that one of the pool's own tasks has ended. What is left of a block is then cut to Base.
// After the last one the blocks are counted anew, since no end would cut the next, and a quota may be slow to notice this one.
func (b *Backoff) Freed(last bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if last {
		b.blocks = 0
	}
	if soon := time.Now().Add(b.options.Base); b.state.Until.After(soon) {
		b.state.Until = soon
	}
}
