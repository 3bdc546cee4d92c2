package prepare

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/scheduler/scheduler/types"
)

// commitLock is a lock that goes to the waiter with the newest commit.
type commitLock struct {
	// mutex guards the other fields.
	mutex sync.Mutex
	held  bool
	// waiting has at most one waiter for each commit. Its channel is closed when it has the lock.
	waiting map[types.CommitID]chan struct{}
	// ages is 1 for the newest commit of the window, 2 for the next, and so on. A commit outside
	// the window has 0 and comes first, since somebody must have asked for it.
	ages map[types.CommitID]int
}

func (l *commitLock) setAges(ages map[types.CommitID]int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.ages = ages
}

// lock waits for the lock. Unless it fails, unlock must follow. Two calls for one commit must not overlap, which
// Source ensures.
func (l *commitLock) lock(ctx context.Context, commit types.CommitID) error {
	turn := make(chan struct{})
	l.mutex.Lock()
	if l.waiting == nil {
		l.waiting = map[types.CommitID]chan struct{}{}
	}
	l.waiting[commit] = turn
	if !l.held {
		l.handOver()
	}
	l.mutex.Unlock()
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.waiting[commit] == nil { // The lock was handed to this waiter meanwhile.
		l.handOver()
	}
	delete(l.waiting, commit)
	return ctx.Err()
}

func (l *commitLock) unlock() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.handOver()
}

// handOver gives the lock to the next waiter, or frees it. The caller holds the mutex.
func (l *commitLock) handOver() {
	l.held = len(l.waiting) > 0
	if l.held {
		newest := slices.MinFunc(slices.Collect(maps.Keys(l.waiting)), func(a, b types.CommitID) int { return l.ages[a] - l.ages[b] })
		close(l.waiting[newest])
		delete(l.waiting, newest)
	}
}
