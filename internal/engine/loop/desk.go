package loop

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// Kinds of error that a Requests wraps.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	// ErrNotNow is for a request that is well formed, but that the state of things rules out.
	ErrNotNow = errors.New("not possible")
	ErrLimit  = errors.New("over a limit")
	// ErrUnavailable may pass. A change that ends with it may have been stored.
	ErrUnavailable = errors.New("unavailable")
)

// kindError has a kind that errors.Is finds, and that its text leaves out.
type kindError struct {
	error
	kind error
}

func (e kindError) Is(target error) bool { return target == e.kind }

func errorf(kind error, format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), kind}
}

const (
	// readShare is the inverse of the share of the loop's time that questions may take, beyond a burst of readBurst/readShare.
	readShare = 20
	readBurst = time.Second
	// patience is how long a caller waits for a loop to take its call.
	patience = 15 * time.Second
)

// Requests is how people reach the loop. It outlives any one loop, so that a call
// during a reload or a restart only waits. It is safe for concurrent use.
type Requests struct {
	calls   chan *call
	version atomic.Int64
	// snapshots holds those that the loop has applied. It is replaced, never changed.
	snapshots atomic.Pointer[map[types.Repo]*repowatch.Snapshot]

	// reading is held by one question at a time, which may then use rested.
	reading chan struct{}
	rested  time.Time

	overview shared[struct{}, *Overview]
	pools    shared[struct{}, []PoolView]
	rows     shared[string, []planner.Row]
}

// NewRequests returns a desk for Config.Requests.
func NewRequests() *Requests {
	d := &Requests{calls: make(chan *call), reading: make(chan struct{}, 1)}
	d.version.Store(time.Now().UnixMilli())
	d.snapshots.Store(&map[types.Repo]*repowatch.Snapshot{})
	return d
}

// Version changes whenever something has that people can see.
func (d *Requests) Version() int64 { return d.version.Load() }

// Touch changes the version, for something that the loop knows nothing of.
func (d *Requests) Touch() { d.version.Add(1) }

// Snapshot returns the commits that are being scheduled, or nil before the repository has been read.
func (d *Requests) Snapshot(repo types.Repo) *repowatch.Snapshot { return (*d.snapshots.Load())[repo] }

// call is work for the session's goroutine.
type call struct {
	do func(*session)
	// changes is set if the answer has to wait for the next write.
	changes bool
	// done gets nil once do has run and its work is stored.
	done chan error
}

func send[T any](ctx context.Context, d *Requests, changes bool, do func(*session) (T, error)) (none T, _ error) {
	var value T
	var failure error
	c := &call{do: func(s *session) { value, failure = do(s) }, changes: changes, done: make(chan error, 1)}
	select {
	case d.calls <- c:
	case <-time.After(patience):
		return none, errorf(ErrUnavailable, "the scheduler does not answer; its store may be away")
	case <-ctx.Done():
		return none, ctx.Err()
	}
	select {
	case err := <-c.done:
		if err != nil {
			return none, err
		}
		return value, failure
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// change returns once what do has changed is stored.
func change[T any](ctx context.Context, d *Requests, do func(*session) (T, error)) (T, error) {
	return send(ctx, d, true, do)
}

// ask keeps all questions together to a small share of the loop's time, however many there are.
func ask[T any](ctx context.Context, d *Requests, do func(*session) T) (none T, _ error) {
	select {
	case d.reading <- struct{}{}:
		defer func() { <-d.reading }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if wait := time.Until(d.rested); wait > 0 && !retry.Sleep(ctx, wait) {
		return none, ctx.Err()
	}
	var took time.Duration
	// A caller that leaves has still cost the time.
	value, err := send(context.WithoutCancel(ctx), d, false, func(s *session) (T, error) {
		defer func(began time.Time) { took = time.Since(began) }(time.Now())
		return do(s), nil
	})
	if oldest := time.Now().Add(-readBurst); d.rested.Before(oldest) {
		d.rested = oldest
	}
	d.rested = d.rested.Add(readShare * took)
	return value, err
}

// answer first takes up new commits, of which the caller may know already.
func (s *session) answer(c *call) error {
	s.unanswered = c
	if err := s.catchUp(); err != nil {
		return err
	} else if err := s.applySnapshots(); err != nil {
		return err
	}
	reply := func() {
		s.unanswered = nil
		c.done <- nil
	}
	switch c.do(s); {
	case s.broken != nil:
	case c.changes:
		// The save must not linger, or the next call would come between.
		s.afterSave, s.urgent = append(s.afterSave, reply), true
	default:
		reply()
	}
	return s.broken
}

// dismiss ends a call that the session has taken, and will never finish.
func (s *session) dismiss() {
	if c := s.unanswered; c != nil {
		s.unanswered = nil
		c.done <- errorf(ErrUnavailable, "the store failed meanwhile; look whether the request took effect before you repeat it")
	}
}

// Sync returns once the loop has taken up every snapshot that was published before.
func (d *Requests) Sync(ctx context.Context) error {
	_, err := change(ctx, d, func(*session) (struct{}, error) { return struct{}{}, nil })
	return err
}
