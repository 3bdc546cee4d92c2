package event

import (
	"context"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
)

// maxEventsPerBatch limits how many posted events can wait. The loop handles every waiting event before it writes, so
// the limit also prevents a flood of events from delaying the write.
const maxEventsPerBatch = 1024

// Queue carries events to the loop's goroutine, and keeps track of the background goroutines that send them.
// It lasts for one session.
type Queue struct {
	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
	posted     chan Event
	// emitted holds the events that the loop's own goroutine has raised. Those before nextEmitted were handled.
	emitted     []Event
	nextEmitted int
}

// NewQueue returns a queue that works until ctx ends or Close is called.
func NewQueue(ctx context.Context) *Queue {
	q := &Queue{posted: make(chan Event, maxEventsPerBatch)}
	q.ctx, q.cancel = context.WithCancel(ctx)
	return q
}

// Context ends with the session. Background work must return when it does.
func (q *Queue) Context() context.Context { return q.ctx }

// Close ends the context, and waits for all goroutines that were started with Go.
func (q *Queue) Close() {
	q.cancel()
	q.goroutines.Wait()
}

// Go runs slow work in a background goroutine. The work must not touch the planner or the state of a part. It
// reports its outcome with Post.
func (q *Queue) Go(work func()) { q.goroutines.Go(work) }

// Post sends an event from a background goroutine. Once the session has ended the event is dropped, because what
// the work reports then is likely to be a side effect of the shutdown. The next session finds out the truth.
func (q *Queue) Post(e Event) {
	if q.ctx.Err() != nil {
		return
	}
	select {
	case q.posted <- e:
	case <-q.ctx.Done():
	}
}

// PostAfter posts an event after a delay, and returns at once.
func (q *Queue) PostAfter(delay time.Duration, e Event) {
	q.Go(func() {
		if retry.Sleep(q.ctx, delay) {
			q.Post(e)
		}
	})
}

// Posted is the channel from which the loop receives the posted events.
func (q *Queue) Posted() <-chan Event { return q.posted }

// Emit raises an event from the loop's own goroutine, to tell other parts of a change. It never blocks. The
// event is handled before any posted event, and before the next round.
func (q *Queue) Emit(e Event) { q.emitted = append(q.emitted, e) }

// NextEmitted removes and returns the oldest emitted event, or returns nil if there is none.
func (q *Queue) NextEmitted() Event {
	if q.nextEmitted == len(q.emitted) {
		clear(q.emitted)
		q.emitted, q.nextEmitted = q.emitted[:0], 0
		return nil
	}
	q.nextEmitted++
	return q.emitted[q.nextEmitted-1]
}
