package repos

import (
	"sync"

	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// Feed holds the latest snapshot of each repository. Watchers publish to it without waiting for the loop, and it
// outlives a session, so the next one starts from the same snapshots. It is safe for concurrent use.
type Feed struct {
	mutex  sync.Mutex
	latest map[types.Repo]published
	// changed has room for one signal, which is enough to make the loop look again.
	changed chan struct{}
}

type published struct {
	snapshot *repowatch.Snapshot
	// sequence counts the repository's snapshots, from 1.
	sequence int64
}

// NewFeed returns a feed without snapshots.
func NewFeed() *Feed {
	return &Feed{latest: map[types.Repo]published{}, changed: make(chan struct{}, 1)}
}

// Publish replaces a repository's snapshot.
func (f *Feed) Publish(repo types.Repo, snapshot *repowatch.Snapshot) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.latest[repo] = published{snapshot, f.latest[repo].sequence + 1}
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

// Changed returns the channel that signals a new snapshot.
func (f *Feed) Changed() <-chan struct{} { return f.changed }

func (f *Feed) get(repo types.Repo) published {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.latest[repo]
}
