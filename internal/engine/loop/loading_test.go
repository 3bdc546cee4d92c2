package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/repos"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// These tests show that git and the store's reads hold up nothing but the repository that needs them, and that what
// the loop does in the meantime is not lost when their results arrive.

// slowSource is a repository that can move, and whose calls to git take time.
type slowSource struct {
	*source
	name  types.Repo
	delay time.Duration
	// moves carries each new line of commits. It may be nil.
	moves chan string
}

func (s *slowSource) Repo() types.Repo { return s.name }

func (s *slowSource) Watch(ctx context.Context, publish func(*repowatch.Snapshot)) {
	line := *s.source
	for {
		line.Watch(ctx, publish)
		select {
		case line.commits = <-s.moves:
		case <-ctx.Done():
			return
		}
	}
}

func (s *slowSource) TasksAt(ctx context.Context, commit types.CommitID) (*spec.File, error) {
	if !retry.Sleep(ctx, s.delay) {
		return nil, ctx.Err()
	}
	return s.source.TasksAt(ctx, commit)
}

func (s *slowSource) IsAncestor(ctx context.Context, ancestor, descendant types.CommitID) (bool, error) {
	retry.Sleep(ctx, s.delay)
	return s.source.IsAncestor(ctx, ancestor, descendant)
}

// slowReads is a store that reads tasks at once, and then may be late to return them.
type slowReads struct {
	db.DB
	delay func(db.TaskQuery) time.Duration
}

func (s slowReads) Tasks(ctx context.Context, query db.TaskQuery) ([]*types.Task, error) {
	tasks, err := s.DB.Tasks(ctx, query)
	retry.Sleep(ctx, s.delay(query))
	return tasks, err
}

func (f *fixture) jobStatuses() (statuses []string) {
	for _, job := range f.requests() {
		statuses = append(statuses, fmt.Sprint(job.Kind, " ", job.Status))
	}
	return statuses
}

func TestASlowRepositoryHoldsUpNeitherRequestsNorAnotherRepository(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
		const delay = 10 * time.Minute
		f.storeJob("open", "x", "1")
		other := &source{file: f.source.file, commits: "o"}
		f.config.Sources = []Source{&slowSource{source: f.source, name: "repo", delay: delay}, &slowSource{source: other, name: "other"}}
		f.serveFor(time.Hour, func(requests *Requests) {
			began := time.Now()
			assert.Must(requests.AddSkipRule(t.Context(), types.SkipRule{Name: "rule", TaskPatterns: []string{"none"}}))
			assert.Equal(t, "syncing the other repository", requests.Sync(t.Context(), "other"), nil)
			assert.Equal(t, "the requests were quick", time.Since(began) <= repos.GitPatience, true)
			assert.Equal(t, "syncing the slow one fails", errors.Is(requests.Sync(t.Context(), "repo"), ErrUnavailable), true)
			_, err := requests.Submit(t.Context(), Submission{RepoState: types.RepoState{Repo: "repo", Commit: "a"}, File: f.source.file, Jobs: f.source.file.Jobs})
			assert.Error(t, "a job for the slow one", err, "repo has not been read yet")
			time.Sleep(delay / 2)
			assert.Equal(t, "executions meanwhile", r.ran(), "test@o")
		})
		assert.Equal(t, "executions", r.ran(), "test@a test@o test@x")
		assert.Equal(t, "the job from before the start", f.jobStatuses(), []string{"try SUCCESS"})
	})
}

func TestAStopDuringASlowLoadLeavesOpenJobsAlone(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, _ *remote) {
		f.storeJob("open", "x", "1")
		f.config.Sources = []Source{&slowSource{source: f.source, name: "repo", delay: time.Hour}}
		f.serveFor(time.Minute, nil)
		assert.Equal(t, "the job", f.jobStatuses(), []string{"try IN_PROGRESS"})
	})
}

func TestARequestWaitsForTheCommitsThatCameBeforeIt(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
		const delay = 8 * time.Second
		repo := &slowSource{source: f.source, name: "repo", moves: make(chan string)}
		f.config.Sources = []Source{repo}
		f.config.DB = slowReads{f.db, func(query db.TaskQuery) time.Duration {
			if slices.Contains(query.Commits, "b") {
				return delay
			}
			return 0
		}}
		r.machines = 0
		f.serveFor(time.Minute, func(requests *Requests) {
			repo.moves <- "ab"
			time.Sleep(time.Millisecond)
			assert.Equal(t, "jobs at the new commit", len(assert.Must(requests.JobsAt(t.Context(), "repo", "b"))), 1)
		})
	})
}

func TestARequestThatTimedOutNeverRuns(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, _ *remote) {
		f.config.DB = slowReads{f.db, func(query db.TaskQuery) time.Duration {
			return time.Duration(len(query.Commits)) * 2 * requestTimeout
		}}
		f.serveFor(time.Hour, func(requests *Requests) {
			err := requests.SetPaused(t.Context(), "me", "p", true, "")
			assert.Equal(t, "the request is refused", errors.Is(err, ErrUnavailable), true)
			time.Sleep(time.Minute)
			assert.Equal(t, "paused pools", assert.Must(requests.Paused(t.Context())), nil)
		})
	})
}

// The first try job ends, and the planner forgets it, while the records for the second request are on their way.
func TestARecordThatChangesDuringItsReadIsNotRestoredStale(t *testing.T) {
	const tasks = `{tasks: {test: {command: x}}, jobs: {j: {tasks: [test], trigger: on demand}, k: {tasks: [test], trigger: on demand}}}`
	withFakeClock(t, "a", tasks, func(t *testing.T, f *fixture, r *remote) {
		var delay atomic.Int64
		f.config.DB = slowReads{f.db, func(db.TaskQuery) time.Duration { return time.Duration(delay.Load()) }}
		try := func(requests *Requests, name types.JobName) {
			state := types.RepoState{Repo: "repo", Commit: "a", Patch: types.Patch{Ref: "refs/heads/change"}}
			assert.Must(requests.Submit(t.Context(), Submission{RepoState: state, File: f.source.file, Jobs: []*spec.Job{f.source.file.Job(name)}, By: "me"}))
		}
		f.serveFor(time.Hour, func(requests *Requests) {
			try(requests, "j")
			time.Sleep(runTime - time.Second)
			assert.Equal(t, "before the read", f.jobStatuses(), []string{"try IN_PROGRESS"})
			delay.Store(int64(requestTimeout - time.Second))
			try(requests, "k")
			assert.Equal(t, "after the read", f.jobStatuses(), []string{"try SUCCESS", "try SUCCESS"})
		})
		assert.Equal(t, "executions", r.ran(), "test@a")
	})
}

// The branch is moved back from c to b, and a machine appears while that snapshot is loading.
func TestAHeadOnlyTaskDoesNotStartAtAHeadThatIsKnownToBeWithdrawn(t *testing.T) {
	withFakeClock(t, "abc", `tasks: {publish: {command: x, head_only: true}}`, func(t *testing.T, f *fixture, r *remote) {
		f.source.lineage = "abc"
		repo := &slowSource{source: f.source, name: "repo", moves: make(chan string)}
		f.config.Sources = []Source{repo}
		var delay atomic.Int64
		f.config.DB = slowReads{f.db, func(db.TaskQuery) time.Duration { return time.Duration(delay.Swap(0)) }}
		r.machines = 0
		f.serveFor(time.Hour, func(*Requests) {
			delay.Store(int64(30 * time.Second))
			repo.moves <- "ab"
			time.Sleep(time.Second)
			r.mutex.Lock()
			defer r.mutex.Unlock()
			r.machines = 1
		})
		assert.Equal(t, "executions", r.ran(), "publish@b")
	})
}

func TestACancelIsNotToldThatAJobIsUnknownWhileItsRepositoryLoads(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
		f.storeJob("open", "x", "1")
		f.config.Sources = []Source{&slowSource{source: f.source, name: "repo", delay: time.Minute}}
		r.machines = 0
		f.serveFor(time.Hour, func(requests *Requests) {
			_, _, err := requests.Cancel(t.Context(), "me", "open", "")
			assert.Equal(t, "during the load, it may be repeated", errors.Is(err, ErrUnavailable), true)
			time.Sleep(time.Minute)
			_, _, err = requests.Cancel(t.Context(), "me", "open", "")
			assert.Equal(t, "after the load", err, nil)
			_, _, err = requests.Cancel(t.Context(), "me", "other", "")
			assert.Equal(t, "another job is unknown", errors.Is(err, ErrNotFound), true)
		})
		assert.Equal(t, "the job", f.jobStatuses(), []string{"try CANCELED"})
	})
}

// tryRefSource is a repository with one try ref, which moves to each commit that is sent to it.
type tryRefSource struct {
	*source
	pushes chan types.CommitID
}

func versionOfChange(commit types.CommitID) types.RepoState {
	return types.RepoState{Repo: "repo", Commit: commit, Patch: types.Patch{Ref: "refs/pull/1/head"}}
}

func (s *tryRefSource) Watch(ctx context.Context, publish func(*repowatch.Snapshot)) {
	var base *repowatch.Snapshot
	s.source.Watch(ctx, func(snapshot *repowatch.Snapshot) { base = snapshot })
	publish(base)
	for {
		select {
		case commit := <-s.pushes:
			next, state := *base, versionOfChange(commit)
			next.Changes = map[types.Ref]types.RepoState{state.Patch.Ref: state}
			next.Tries = []repowatch.Try{{RepoState: state, File: &repowatch.TasksFile{File: s.file}}}
			publish(&next)
		case <-ctx.Done():
			return
		}
	}
}

// The records for a request to try version 1 are slow to read, and version 2 comes first.
func TestASlowRequestToTryAnOlderVersionDoesNotCancelTheNewer(t *testing.T) {
	for how, want := range map[string][]string{"pushed": {"1 SUCCESS", "2 SUCCESS"}, "requested": {"1 CANCELED", "2 SUCCESS"}} {
		withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, _ *remote) {
			repo := &tryRefSource{source: f.source, pushes: make(chan types.CommitID)}
			f.config.Sources = []Source{repo}
			f.config.DB = slowReads{f.db, func(query db.TaskQuery) time.Duration {
				if slices.Contains(query.Commits, "1") {
					return 5 * time.Second
				}
				return 0
			}}
			f.serveFor(time.Hour, func(requests *Requests) {
				try := func(commit types.CommitID) {
					assert.Must(requests.Submit(t.Context(), Submission{RepoState: versionOfChange(commit), File: f.source.file, Jobs: f.source.file.Jobs, By: "me"}))
				}
				go try("1")
				time.Sleep(time.Second)
				if how == "pushed" {
					repo.pushes <- "2"
				} else {
					try("2")
				}
			})
			var got []string
			for _, job := range f.requests() {
				got = append(got, fmt.Sprint(job.Commit, " ", job.Status))
			}
			assert.Equal(t, "the jobs when version 2 is "+how, slices.Sorted(slices.Values(got)), want)
		})
	}
}
