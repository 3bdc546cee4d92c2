// Package quota prevents a pool from hammering a quota that is full. It works with any executor whose
// trigger can answer with a [types.QuotaError].
//
// A refusal blocks the pool for a while, and each block in a row lasts longer. The refused amounts become
// ceilings. During a block, a request is tried only if it is below all of the ceilings, since a smaller
// task may still fit. A successful trigger ends the block and removes the ceilings.
//
// Small tasks could thus keep a large one out for ever. So the package also notes how long tasks of each
// size have been refused, and [State.Starves] tells the caller when to hold smaller ones back.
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
	// maxWindow bounds State.Window.
	maxWindow = 64
	// headStart is how long after a block smaller tasks may go ahead of the one that began the block.
	headStart = time.Second
)

// Options say how long to wait.
type Options struct {
	// Base and Max set the length of a block. The nth block in a row lasts for Base to the power of n,
	// counted in seconds, but at most for Max. Base must be at least a second.
	Base, Max time.Duration
	// Patience is how long a refused task waits before smaller ones are held back for it.
	Patience time.Duration
}

// Defaults returns the options of a pool that sets none.
func Defaults() Options {
	return Options{Base: 2 * time.Second, Max: 10 * time.Minute, Patience: 10 * time.Minute}
}

// Backoff is the back-off of one pool. It is safe for concurrent use.
type Backoff struct {
	options Options

	mutex sync.Mutex
	// blocks counts the blocks in a row.
	blocks int
	state  State
}

// State is a snapshot of a [Backoff]. Later changes to the back-off do not affect it.
type State struct {
	// Until is when the block ends. It is zero after a success.
	Until time.Time
	// Refusal is the latest refusal. It is nil after a success.
	Refusal *types.QuotaError
	// Ceilings are the amounts that a request must stay below during a block. A resource without a ceiling
	// is zero.
	Ceilings types.Resources
	// BlocksAll is set if no request is tried during a block, because a refusal was not about CPU or
	// memory alone.
	BlocksAll bool
	// Window is how many tasks are worth offering at once. It is 1 after a refusal, and grows with each success.
	Window int

	// waits has an entry for each size of task that is being refused. It is replaced and never changed,
	// since snapshots share it.
	waits map[types.Resources]wait
	// yielding is the size of the task that began the block, if a ceiling was below that size already.
	// Smaller tasks get a head start on it.
	yielding *types.Resources
}

// wait tracks how long the tasks of one size have been refused without any of them being accepted.
type wait struct {
	// starvesAt is when they will have waited for Patience.
	starvesAt time.Time
	// forgottenAt is when the wait lapses, unless there is another refusal.
	forgottenAt time.Time
}

// New returns a back-off that is not blocked.
func New(options Options) *Backoff { return &Backoff{options: options, state: State{Window: 1}} }

// State returns a snapshot.
func (b *Backoff) State() State {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.state
}

// Blocked reports whether a block is in force, and with it the ceilings.
func (s State) Blocked() bool { return time.Now().Before(s.Until) }

// Admits reports whether [Backoff.Trigger] would try a request. An amount that the request does not state
// is not below any ceiling.
func (s State) Admits(r types.Resources) bool {
	below := func(amount, ceiling int64) bool { return ceiling == 0 || amount > 0 && amount < ceiling }
	return !s.Blocked() || !s.BlocksAll && below(r.MilliCPU, s.Ceilings.MilliCPU) && below(r.MemoryBytes, s.Ceilings.MemoryBytes)
}

// Offers reports whether the caller should choose a task of this size. It is like [State.Admits], but
// gives smaller tasks a head start after a block. If a large task always came first, it would begin the
// next block, and the old ceilings would keep out small tasks that fit.
func (s State) Offers(r types.Resources) bool {
	y := s.yielding
	yields := y != nil && r.MilliCPU >= y.MilliCPU && r.MemoryBytes >= y.MemoryBytes && time.Now().Before(s.Until.Add(headStart))
	return s.Admits(r) && (!yields || s.Starves(r))
}

// NextChange returns when the answer of [State.Offers] may next change with time alone, or the zero time.
func (s State) NextChange() time.Time {
	if s.Blocked() {
		return s.Until
	}
	if end := s.Until.Add(headStart); s.yielding != nil && time.Now().Before(end) {
		return end
	}
	return time.Time{}
}

// Starves reports whether tasks of a size have been refused for so long that smaller ones should wait.
func (s State) Starves(r types.Resources) bool {
	w, waits := s.waits[r]
	return waits && !time.Now().Before(w.starvesAt) && time.Now().Before(w.forgottenAt)
}

// BlockedError is the error for a request that was not tried. It wraps the refusal that blocks it.
type BlockedError struct{ State }

func (e *BlockedError) Error() string {
	return fmt.Sprintf("not tried before %s, after the refusal: %v", e.Until.Format(time.RFC3339), e.Refusal)
}

// Unwrap returns the refusal.
func (e *BlockedError) Unwrap() error { return e.Refusal }

// Trigger calls an executor's TriggerTask and learns from the outcome. If the request is blocked, it
// returns a [BlockedError] without the call. An error other than a [types.QuotaError] leaves the back-off
// as it is.
func (b *Backoff) Trigger(ctx context.Context, request *types.TaskRequest, trigger func(context.Context, *types.TaskRequest) (types.TaskResult, error)) (types.TaskResult, error) {
	if s := b.State(); !s.Admits(request.Resources) {
		return types.TaskResult{}, &BlockedError{s}
	}
	result, err := trigger(ctx, request)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if refusal, refused := errors.AsType[*types.QuotaError](err); refused {
		b.refuse(request.Resources, refusal)
	} else if err == nil {
		b.blocks = 0
		b.state = State{Window: min(b.state.Window+1, maxWindow), waits: b.waitsExcept(request.Resources)}
	}
	return result, err
}

// waitsExcept returns a copy of the waits, without the entry for the given size and the entries that have lapsed.
func (b *Backoff) waitsExcept(size types.Resources) map[types.Resources]wait {
	waits := maps.Clone(b.state.waits)
	maps.DeleteFunc(waits, func(other types.Resources, w wait) bool { return other == size || time.Now().After(w.forgottenAt) })
	return waits
}

// refuse notes a refusal. It begins a block, unless one is in force.
func (b *Backoff) refuse(size types.Resources, refusal *types.QuotaError) {
	s, now := &b.state, time.Now()
	if !s.Blocked() {
		b.blocks = min(b.blocks+1, math.MaxInt32-1)
		seconds := math.Pow(b.options.Base.Seconds(), float64(b.blocks))
		s.Until = now.Add(time.Duration(min(seconds, b.options.Max.Seconds()) * float64(time.Second)))
		s.yielding = nil
		if c := s.Ceilings; 0 < c.MilliCPU && c.MilliCPU < size.MilliCPU || 0 < c.MemoryBytes && c.MemoryBytes < size.MemoryBytes {
			s.yielding = &size
		}
	}
	s.Refusal = refusal
	s.Window = 1
	s.BlocksAll = s.BlocksAll || refusal.Others || refusal.Requested == types.Resources{}
	lower(&s.Ceilings.MilliCPU, refusal.Requested.MilliCPU, size.MilliCPU)
	lower(&s.Ceilings.MemoryBytes, refusal.Requested.MemoryBytes, size.MemoryBytes)

	w, waits := s.waits[size]
	if !waits || now.After(w.forgottenAt) {
		w.starvesAt = now.Add(b.options.Patience)
	}
	// The best-ranked task is tried again after each block. If a size is not, no task of that size is
	// waiting any more.
	w.forgottenAt = s.Until.Add(b.options.Max + time.Minute)
	others := b.waitsExcept(size)
	s.waits = map[types.Resources]wait{size: w}
	maps.Copy(s.waits, others)
}

// lower brings a ceiling down to the amount that was refused, or to the amount that the task states if
// that is less. The executor may have asked for more than the task states, as for a sidecar, and the task
// must not count as below its own ceiling.
func lower(ceiling *int64, requested, stated int64) {
	for _, amount := range []int64{requested, stated} {
		if requested > 0 && amount > 0 && (*ceiling == 0 || amount < *ceiling) {
			*ceiling = amount
		}
	}
}

// Release lets smaller tasks overtake a starving size, until that size has waited for Patience again.
// Call it when holding them back can free nothing more.
func (b *Backoff) Release(size types.Resources) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.state.waits = b.waitsExcept(size)
}

// Freed tells the back-off that one of the pool's own tasks has ended, which frees some of the quota. The
// rest of a block is cut to Base.
//
// Set last if the pool has no other task running. The count of blocks in a row then restarts from zero,
// because the quota may be slow to notice this end, and no later end would cut a long block short.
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
