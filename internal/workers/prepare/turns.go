package prepare

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/scheduler/scheduler/types"
)

// turns lets one command run at a time, since they share a cache, and the newest commit's first.
type turns struct {
	mutex sync.Mutex
	taken bool
	// waiting has at most one waiter for a commit. Its channel is closed when its turn has come.
	waiting map[types.CommitID]chan struct{}
	// ages is zero for a commit outside the window, which somebody has asked for.
	ages map[types.CommitID]int
}

func (t *turns) setAges(ages map[types.CommitID]int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.ages = ages
}

// take waits for a turn. Unless it fails, pass must follow.
func (t *turns) take(ctx context.Context, commit types.CommitID) error {
	turn := make(chan struct{})
	t.mutex.Lock()
	if t.waiting == nil {
		t.waiting = map[types.CommitID]chan struct{}{}
	}
	if t.waiting[commit] = turn; !t.taken {
		t.next()
	}
	t.mutex.Unlock()
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.waiting[commit] == nil { // its turn came meanwhile
		t.next()
	}
	delete(t.waiting, commit)
	return ctx.Err()
}

func (t *turns) pass() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.next()
}

func (t *turns) next() {
	if t.taken = len(t.waiting) > 0; t.taken {
		newest := slices.MinFunc(slices.Collect(maps.Keys(t.waiting)), func(a, b types.CommitID) int { return t.ages[a] - t.ages[b] })
		close(t.waiting[newest])
		delete(t.waiting, newest)
	}
}
