package testreader

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/testhistory"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/types"
)

const (
	// restFactor is for how many times its own duration a reading is used, whatever changes. So open pages keep
	// the cache busy for at most a tenth of the time.
	restFactor = 9
	// maxAge is how long a reading is used while nothing changes. Retention deletes results without raising the version.
	maxAge = time.Minute
	// maxCachedDurations is the size past which the cache of single durations is emptied.
	maxCachedDurations = 100_000
)

// Live is the part of the service that tells a Cache what has changed. A *loop.Requests is one.
type Live interface {
	// Version grows whenever something changes.
	Version() int64
	// Snapshot returns nil before the repository has been read.
	Snapshot(types.Repo) *repowatch.Snapshot
}

// RankedSuite is a suite with the tests that deserve attention. It is shared, and must not be changed.
type RankedSuite struct {
	*Suite
	testhistory.Notable
	// timed names the runs from which slowest was worked out.
	timed   []types.TaskID
	slowest []testhistory.Timing
}

// Cache keeps the latest reading of each repository's histories. It is safe for concurrent use.
type Cache struct {
	reader Reader
	live   Live

	// mutex guards the maps. It is not held during a read of the store.
	mutex     sync.Mutex
	repos     map[types.Repo]*repoCache
	durations map[durationKey]time.Duration
}

// repoCache holds the suites of one repository.
type repoCache struct {
	// turn guards the other fields. It is held while the store is read, so that those who wait share the outcome.
	turn *semaphore.Weighted
	// last is the newest pass that was completed.
	last pass
	// interrupted is a pass that an error or its caller's deadline has stopped. The next caller goes on with it, so that a
	// repository with more suites than one call has time for is read in the end.
	interrupted pass
}

// pass is one reading of all suites of a repository.
type pass struct {
	suites []*RankedSuite
	// version is taken before anything is read, so that a change during the pass leads to another.
	version int64
	ended   time.Time
	took    time.Duration
}

type durationKey struct {
	run  types.TaskID
	test types.TestName
}

// NewCache returns an empty cache.
func NewCache(reader Reader, live Live) *Cache {
	return &Cache{reader: reader, live: live, repos: map[types.Repo]*repoCache{}, durations: map[durationKey]time.Duration{}}
}

// Suites returns the suites of a repository in order of name. A repository that has not been read yet has none.
func (c *Cache) Suites(ctx context.Context, repo types.Repo) ([]*RankedSuite, error) {
	r := c.cacheOf(repo)
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.turn.Release(1)
	version, began := c.live.Version(), time.Now()
	snapshot := c.live.Snapshot(repo)
	age := began.Sub(r.last.ended)
	if snapshot == nil || age < restFactor*r.last.took || age < maxAge && version == r.last.version {
		return r.last.suites, nil
	}
	current := r.interrupted
	if began.Sub(current.ended) > maxAge || len(current.suites) == 0 {
		current = pass{version: version}
	}
	err := c.read(ctx, repo, snapshot, r.last.suites, &current)
	current.ended, current.took = time.Now(), current.took+time.Since(began)
	if err != nil {
		r.interrupted = current
		return nil, err
	}
	r.last, r.interrupted = current, pass{}
	return current.suites, nil
}

func (c *Cache) cacheOf(repo types.Repo) *repoCache {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.repos[repo] == nil {
		c.repos[repo] = &repoCache{turn: semaphore.NewWeighted(1)}
	}
	return c.repos[repo]
}

// read adds the suites that a pass lacks. It costs little more than the attempts' records, because the earlier suites keep
// their lists of tests in memory.
func (c *Cache) read(ctx context.Context, repo types.Repo, snapshot *repowatch.Snapshot, earlier []*RankedSuite, into *pass) error {
	names, err := c.reader.Results.Suites(ctx, repo)
	if err != nil && !errors.Is(err, db.ErrNoCollections) {
		return err
	}
	before := map[types.TaskName]*RankedSuite{}
	for _, suite := range earlier {
		before[suite.Name] = suite
	}
	for _, name := range names {
		if len(into.suites) > 0 && name <= into.suites[len(into.suites)-1].Name {
			continue
		}
		suite, err := c.reader.Suite(ctx, repo, name, snapshot)
		if err != nil {
			return err
		}
		ranked, err := c.rank(ctx, suite, before[name])
		if err != nil {
			return err
		}
		into.suites = append(into.suites, ranked)
	}
	return nil
}

// rank reads durations only if the suite has other recent runs than before, which may be nil.
func (c *Cache) rank(ctx context.Context, suite *Suite, before *RankedSuite) (*RankedSuite, error) {
	ranked := &RankedSuite{Suite: suite}
	if suite.Retired {
		return ranked, nil
	}
	runs := suite.RunsToTime()
	for _, run := range runs {
		ranked.timed = append(ranked.timed, run.ID)
	}
	if before != nil && slices.Equal(before.timed, ranked.timed) {
		ranked.slowest = before.slowest
	} else {
		var timer testhistory.Timer
		for _, run := range runs {
			durations, err := c.readDurations(ctx, run)
			if err != nil {
				return nil, err
			}
			if durations != nil {
				timer.Add(run, durations)
			}
		}
		ranked.slowest = timer.Slowest()
	}
	ranked.Notable = suite.Notable(ranked.slowest)
	return ranked, nil
}

// readDurations returns nil if the run's durations are gone or damaged.
func (c *Cache) readDurations(ctx context.Context, run *testhistory.Run) ([]time.Duration, error) {
	durations, err := c.reader.Results.Durations(ctx, run.ID)
	if err != nil && !teststore.IsPermanent(err) {
		return nil, err
	}
	if len(durations) != run.Tests.Len() {
		return nil, nil
	}
	return durations, nil
}

// Duration returns how long a test took in a run, and whether that is known.
func (c *Cache) Duration(ctx context.Context, run *testhistory.Run, name types.TestName) (_ time.Duration, known bool, _ error) {
	key := durationKey{run.ID, name}
	c.mutex.Lock()
	duration, cached := c.durations[key]
	c.mutex.Unlock()
	if cached {
		return duration, true, nil
	}
	durations, err := c.readDurations(ctx, run)
	index := run.Tests.Index(name)
	if durations == nil || index < 0 {
		return 0, false, err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.durations) >= maxCachedDurations {
		clear(c.durations)
	}
	c.durations[key] = durations[index]
	return durations[index], true, nil
}
