package testreader

import (
	"context"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/core/testhistory"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// fixture is a store that counts its reads of attempts, each of which takes the time delay. It is also the Live of a Cache.
type fixture struct {
	db.CollectionStore
	t       testing.TB
	reads   atomic.Int64
	delay   time.Duration
	version int64
	// task names the attempts that add stores.
	task types.TaskName
}

func newFixture(t testing.TB) *fixture {
	store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
	t.Cleanup(func() { _ = store.Close() })
	return &fixture{CollectionStore: assert.Must(db.Collections(store)), t: t, task: "test"}
}

func (f *fixture) Tasks(ctx context.Context, q db.TaskQuery) ([]*types.Task, error) {
	f.reads.Add(1)
	time.Sleep(f.delay)
	return f.CollectionStore.Tasks(ctx, q)
}

func (f *fixture) Version() int64                          { return f.version }
func (f *fixture) Snapshot(types.Repo) *repowatch.Snapshot { return &repowatch.Snapshot{} }
func (f *fixture) reader() Reader                          { return Reader{DB: f, Results: teststore.New(f)} }

// add stores an attempt with the tests t00000, t00001 and so on. Each takes as many milliseconds as its number says.
func (f *fixture) add(commit, tests int, failing ...int) *types.Task {
	f.version++
	attempt := &types.Task{ID: types.TaskID(fmt.Sprint("a", f.version)), Created: time.Unix(1e9+f.version, 0).UTC()}
	attempt.Repo, attempt.Commit, attempt.Name, attempt.Status = "r", types.CommitID(fmt.Sprint("c", commit)), f.task, types.TaskSuccess
	cases := make([]testresult.Case, tests)
	for i := range cases {
		cases[i].Name, cases[i].Status, cases[i].Duration = types.TestName(fmt.Sprintf("t%05d", i)), testresult.Passed, time.Duration(i)*time.Millisecond
	}
	for _, i := range failing {
		cases[i].Status, attempt.Status = testresult.Failed, types.TaskFailure
	}
	results, _, err := teststore.New(f).Save(f.t.Context(), attempt, teststore.Results{Cases: cases})
	attempt.Tests = &types.TestSummary{Results: assert.Must(results, err)}
	f.store(attempt)
	return attempt
}

func (f *fixture) store(attempt *types.Task) {
	assert.Equal(f.t, "writing", f.Write(f.t.Context(), db.Batch{Tasks: []*types.Task{attempt}}), nil)
}

func (f *fixture) suite() *Suite {
	return assert.Must(f.reader().Suite(f.t.Context(), "r", "test", f.Snapshot("r")))
}

func TestAnAttemptThatStopsCountingLeavesTheHistory(t *testing.T) {
	f := newFixture(t)
	refunded, discarded := f.add(0, 1, 0), f.add(1, 1, 0)
	f.add(0, 1)
	f.add(1, 1)
	assert.Equal(t, "before", f.suite().Outcomes("t00000"), []testhistory.Outcome{testhistory.Flaky, testhistory.Flaky})
	refunded.Status, refunded.Reason, discarded.Discarded = types.TaskMishap, types.ReasonBadMachine, true
	f.store(refunded)
	f.store(discarded)
	assert.Equal(t, "after", f.suite().Outcomes("t00000"), []testhistory.Outcome{testhistory.Passed, testhistory.Passed})
}

func TestAHistoryIsBoundedAndSplitsNoCommit(t *testing.T) {
	f := newFixture(t)
	f.add(1, 1, 0)
	for commit := range maxCommits + 1 {
		f.add(commit, 1)
	}
	s := f.suite()
	assert.Equal(t, "commits", len(s.Commits), maxCommits)
	assert.Equal(t, "truncated", s.Truncated, true)
	assert.Equal(t, "flaky commits", s.Stats("t00000").FlakyCommits, 1)
}

func TestTheCacheReadsOnlyAfterAChangeAndARest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.delay = time.Second
		cache := NewCache(f.reader(), f)
		commits := func() int { return len(assert.Must(cache.Suites(t.Context(), "r"))[0].Commits) }
		f.add(0, 3)
		assert.Equal(t, "at first", commits(), 1)
		f.add(1, 3)
		assert.Equal(t, "during the rest", commits(), 1)
		time.Sleep(restFactor * time.Second)
		assert.Equal(t, "after the rest", commits(), 2)
		time.Sleep(maxAge / 2)
		suite := assert.Must(cache.Suites(t.Context(), "r"))[0]
		assert.Equal(t, "reads", f.reads.Load(), 2)
		assert.Equal(t, "the cost of the slowest test", suite.Slow[0].RunCost(), 4*time.Millisecond)
	})
}

func TestAReadingThatRunsOutOfTimeIsContinued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.delay = time.Second
		for _, f.task = range []types.TaskName{"a", "b", "c"} {
			f.add(0, 1)
		}
		cache := NewCache(f.reader(), f)
		var counts []int
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
			suites, _ := cache.Suites(ctx, "r")
			cancel()
			counts = append(counts, len(suites))
		}
		assert.Equal(t, "the suites of each call", counts, []int{0, 3})
	})
}

func TestTheDurationOfOneTest(t *testing.T) {
	f := newFixture(t)
	f.add(0, 2000)
	duration, _, err := NewCache(f.reader(), f).Duration(t.Context(), &f.suite().Commits[0].Runs[0], "t01234")
	assert.Equal(t, "duration", assert.Must(duration, err), 1234*time.Millisecond)
}

// BenchmarkCache reads a full history of 10,000 tests, in which another test flakes at every fourth commit.
func BenchmarkCache(b *testing.B) {
	f := newFixture(b)
	for commit := range maxCommits {
		if commit%4 == 0 {
			f.add(commit, 10_000, 50*commit)
		}
		f.add(commit, 10_000)
	}
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			assert.Must(NewCache(f.reader(), f).Suites(b.Context(), "r"))
		}
	})
	b.Run("again", func(b *testing.B) {
		cache := NewCache(f.reader(), f)
		suites := assert.Must(cache.Suites(b.Context(), "r"))
		for b.Loop() {
			assert.Equal(b, "reading", cache.read(b.Context(), "r", f.Snapshot("r"), suites, &pass{}), nil)
		}
	})
}
