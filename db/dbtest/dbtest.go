// Package dbtest is the contract suite for stores: the tests that every [db.DB] must pass. It also tests
// [db.CollectionStore], and skips those parts for a store that does not implement it.
package dbtest

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// Run tests an implementation. It calls newStore for each subtest. newStore prepares an empty store, and returns a
// function that opens it, which may be called several times. The suite closes what it opens.
//
// With the flag -short, the subtests that write a lot of data are skipped.
func Run(t *testing.T, newStore func(t *testing.T) (open func() (db.DB, error))) {
	for name, test := range map[string]func(*suite){
		"records come back whole after reopening": (*suite).roundTrip,
		"a stale version is refused":              (*suite).conflicts,
		"a batch is all or nothing":               (*suite).atomicity,
		"racing writers lose no update":           (*suite).racingWriters,
		"tasks are selected":                      (*suite).taskQueries,
		"jobs are selected":                       (*suite).jobQueries,
		"pages of records join up":                (*suite).pages,
		"every part of the state is kept":         (*suite).parts,
		"state is replaced and deleted by key":    (*suite).state,
		"large batches and queries work":          (*suite).large,
		"records of megabytes grow and shrink":    (*suite).hugeRecords,
		"records are counted and deleted":         (*suite).deletion,
		"an export is of one moment":              (*suite).export,

		"collections are empty at first":             (*suite).noRecordsAtFirst,
		"collections keep any bytes":                 (*suite).recordRoundTrip,
		"collections replace and delete by key":      (*suite).recordReplacement,
		"collections change together with a batch":   (*suite).recordAtomicity,
		"collections are read in the order of bytes": (*suite).recordRanges,
		"collections refuse what is past the limits": (*suite).recordLimits,
		"collections hold what is at the limits":     (*suite).largestRecords,
		"collections lose only their old records":    (*suite).oldRecords,
		"collections are exported with all else":     (*suite).recordExport,
	} {
		t.Run(name, func(t *testing.T) {
			s := &suite{T: t, open: newStore(t)}
			s.reopen()
			t.Cleanup(func() { s.must(s.store.Close()) })
			test(s)
		})
	}
}

// suite is one subtest, with a store of its own.
type suite struct {
	*testing.T
	open  func() (db.DB, error)
	store db.DB
}

// epoch is the time from which the tests count. It is in whole microseconds, since a store need not keep finer
// times.
var epoch = time.Date(2025, 1, 15, 12, 0, 0, 123456000, time.UTC)

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) reopen() {
	if s.store != nil {
		s.must(s.store.Close())
	}
	store, err := s.open()
	s.must(err)
	s.store = store
}

func (s *suite) write(tasks ...*types.Task) error {
	return s.store.Write(s.Context(), db.Batch{Tasks: tasks})
}

func (s *suite) tasks(query db.TaskQuery) []*types.Task {
	s.Helper()
	tasks, err := s.store.Tasks(s.Context(), query)
	s.must(err)
	return tasks
}

func (s *suite) jobs(query db.JobQuery) []*types.Job {
	s.Helper()
	jobs, err := s.store.Jobs(s.Context(), query)
	s.must(err)
	return jobs
}

func newTask(n int, repo types.Repo, commit types.CommitID, name types.TaskName) *types.Task {
	return &types.Task{
		ID: types.TaskID(fmt.Sprint("task-", n)), Created: epoch.Add(time.Duration(n) * time.Microsecond),
		TaskKey:    types.TaskKey{RepoState: types.RepoState{Repo: repo, Commit: commit}, Name: name},
		TaskResult: types.TaskResult{Status: types.TaskPending},
	}
}

func newJob(n int, repo types.Repo, commit types.CommitID, kind types.JobKind) *types.Job {
	return &types.Job{
		ID: types.JobID(fmt.Sprint("job-", n)), Created: epoch.Add(time.Duration(n) * time.Microsecond),
		RepoState: types.RepoState{Repo: repo, Commit: commit}, Name: "all", Kind: kind, Status: types.JobInProgress,
	}
}

func (s *suite) roundTrip() {
	const odd = `a'b"c; DROP TABLE tasks -- / é %s`
	state := types.RepoState{Repo: "https://example.com/" + odd, Commit: "c1", Patch: types.Patch{Ref: "refs/x", Untrusted: true, Server: "s", Repo: "r", Issue: "1", Patchset: "2"}}
	task := &types.Task{
		ID: "id", TaskKey: types.TaskKey{RepoState: state, Name: odd, ForcedJob: "job"}, Attempt: 2, RetryOf: "earlier",
		Ancestry: &types.Ancestry{Near: []types.CommitID{"c0"}, Edge: []types.CommitID{"b"}},
		Parents:  []types.TaskID{"p"}, Blamelist: []types.CommitID{"c0", "c1"}, Purpose: types.PurposeSearch, Score: 1.0 / 3,
		Pool: "pool", Resources: types.Resources{MilliCPU: 500, MemoryBytes: 1 << 40}, Created: epoch,
		SkipExitCodes: []int{125}, Definition: "definition", ReuseKey: "key", ReusedFrom: "other", OutputsLost: true, CanceledBy: "b", Discarded: true,
		TaskResult: types.TaskResult{
			ExecutorID: "theirs", Status: types.TaskMishap, Reason: types.ReasonTimeout, Detail: odd, Permanent: true, ExitCode: 137,
			Machine: "m", Started: epoch.Add(time.Second), Finished: epoch.Add(time.Hour), Outputs: types.Digest{Hash: "ab", Size: 3},
		},
	}
	job := &types.Job{
		ID: "job", RepoState: state, Name: odd, Kind: types.JobTry, Isolated: true, Batch: "first", Detail: odd, RequestedBy: "a", CanceledBy: "b",
		Status: types.JobFailure, Created: epoch, Finished: epoch.Add(time.Hour),
	}
	s.must(s.store.Write(s.Context(), db.Batch{Tasks: []*types.Task{task}, Jobs: []*types.Job{job}}))
	if task.Version == 0 || job.Version == 0 {
		s.Error("Write left a Version at zero")
	}
	s.reopen()
	assert.Equal(s, "task", s.tasks(db.TaskQuery{Repo: state.Repo, Name: odd, WithDiscarded: true}), []*types.Task{task})
	assert.Equal(s, "job", s.jobs(db.JobQuery{Repo: state.Repo}), []*types.Job{job})
}

func (s *suite) conflicts() {
	task, job := newTask(1, "r", "c", "t"), newJob(1, "r", "c", types.JobRegular)
	both := db.Batch{Tasks: []*types.Task{task}, Jobs: []*types.Job{job}}
	s.must(s.store.Write(s.Context(), both))
	staleTask, staleJob := *task, *job
	task.Status, job.Status = types.TaskSuccess, types.JobSuccess
	s.must(s.store.Write(s.Context(), both))
	gone := newTask(2, "r", "c", "t")
	gone.Version = task.Version
	for what, batch := range map[string]db.Batch{
		"a stale task":           {Tasks: []*types.Task{&staleTask}},
		"a stale job":            {Jobs: []*types.Job{&staleJob}},
		"a new task that exists": {Tasks: []*types.Task{newTask(1, "r", "c", "t")}},
		"a new job that exists":  {Jobs: []*types.Job{newJob(1, "r", "c", types.JobRegular)}},
		"an old task that's not": {Tasks: []*types.Task{gone}},
	} {
		if err := s.store.Write(s.Context(), batch); !errors.Is(err, db.ErrConflict) {
			s.Errorf("%s: got %v, want ErrConflict", what, err)
		}
	}
	assert.Equal(s, "tasks", s.tasks(db.TaskQuery{}), both.Tasks)
	assert.Equal(s, "jobs", s.jobs(db.JobQuery{}), both.Jobs)
}

func (s *suite) atomicity() {
	job := newJob(1, "r", "c", types.JobRegular)
	job.Version = 7
	batch := db.Batch{Tasks: []*types.Task{newTask(1, "r", "c", "t")}, Jobs: []*types.Job{job}, State: db.State{Streaks: types.Streaks{"k": 1}}}
	if err := s.store.Write(s.Context(), batch); !errors.Is(err, db.ErrConflict) {
		s.Fatalf("got %v, want ErrConflict", err)
	}
	state, err := s.store.State(s.Context())
	s.must(err)
	assert.Equal(s, "state", state, db.State{})
	assert.Equal(s, "tasks", s.tasks(db.TaskQuery{}), nil)
	assert.Equal(s, "versions", []int64{batch.Tasks[0].Version, job.Version}, []int64{0, 7})
	job.Version = 0
	s.must(s.store.Write(s.Context(), batch))
	assert.Equal(s, "tasks after a second try", s.tasks(db.TaskQuery{}), batch.Tasks)
}

func (s *suite) racingWriters() {
	const writers, each = 4, 5
	s.must(s.write(newTask(1, "r", "c", "t")))
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for done := 0; done < each; {
				tasks, err := s.store.Tasks(s.Context(), db.TaskQuery{})
				if err == nil {
					tasks[0].Attempt++
					err = s.write(tasks[0])
				}
				if err == nil {
					done++
				} else if !errors.Is(err, db.ErrConflict) {
					s.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	assert.Equal(s, "count", s.tasks(db.TaskQuery{})[0].Attempt, writers*each)
}

func (s *suite) taskQueries() {
	all := []*types.Task{
		newTask(0, "r", "c1", "a"), newTask(1, "r", "c2", "a"), newTask(2, "r", "c2", "b"), newTask(3, "q", "c1", "a"), newTask(4, "r", "c1", "a"),
	}
	s.must(s.write(all[3], all[1], all[4], all[0], all[2]))
	all[0].Status, all[0].ReuseKey = types.TaskSuccess, "key"
	all[1].Status, all[1].ReuseKey = types.TaskFailure, "key"
	all[2].Status = types.TaskRunning
	all[4].Discarded = true
	s.must(s.write(all...))
	for _, c := range []struct {
		query db.TaskQuery
		want  []int
	}{
		{db.TaskQuery{}, []int{0, 1, 2, 3}},
		{db.TaskQuery{Repo: "r", Commits: []types.CommitID{"c1", "c9"}}, []int{0}},
		{db.TaskQuery{Repo: "r", Commits: []types.CommitID{}}, nil},
		{db.TaskQuery{Repo: "r", Name: "a", WithDiscarded: true, Newest: 2}, []int{4, 1}},
		{db.TaskQuery{ReuseKey: "key"}, []int{0, 1}},
		{db.TaskQuery{ReuseKey: "key", Status: types.TaskSuccess, Newest: 1}, []int{0}},
		{db.TaskQuery{Status: types.TaskPending, Newest: 1}, []int{3}},
		{db.TaskQuery{ID: "task-2"}, []int{2}},
		{db.TaskQuery{ID: "task-4"}, nil},
		{db.TaskQuery{ID: "no/such"}, nil},
		{db.TaskQuery{Repo: "q"}, []int{3}},
		{db.TaskQuery{Repo: "r", Name: "a"}, []int{0, 1}},
		{db.TaskQuery{Repo: "r", Commits: []types.CommitID{"c2", "c1", "c2"}, Name: "a", Newest: 5}, []int{1, 0}},
		{db.TaskQuery{Unfinished: true}, []int{2, 3}},
		{db.TaskQuery{Unfinished: true, WithDiscarded: true}, []int{2, 3, 4}},
	} {
		assert.Equal(s, fmt.Sprintf("%+v", c.query), s.tasks(c.query), choose(all, c.want))
	}
}

func (s *suite) jobQueries() {
	all := []*types.Job{
		newJob(0, "r", "c1", types.JobRegular), newJob(1, "r", "c2", types.JobForced),
		newJob(2, "q", "c1", types.JobTry), newJob(3, "r", "c1", types.JobTry),
	}
	s.must(s.store.Write(s.Context(), db.Batch{Jobs: all}))
	all[3].Status = types.JobCanceled
	s.must(s.store.Write(s.Context(), db.Batch{Jobs: all[3:]}))
	assert.Equal(s, "by commit", s.jobs(db.JobQuery{Repo: "r", Commits: []types.CommitID{"c1"}}), choose(all, []int{0, 3}))
	assert.Equal(s, "by no commit", s.jobs(db.JobQuery{Repo: "r", Commits: []types.CommitID{}}), nil)
	assert.Equal(s, "by ID", s.jobs(db.JobQuery{ID: "job-2"}), choose(all, []int{2}))
	assert.Equal(s, "requests", s.jobs(db.JobQuery{Requests: true, Newest: 9}), choose(all, []int{3, 2, 1}))
	assert.Equal(s, "open requests", s.jobs(db.JobQuery{OpenRequests: true}), choose(all, []int{1, 2}))
}

// choose returns the elements at the given indexes, in that order.
func choose[T any](all []T, indexes []int) (chosen []T) {
	for _, i := range indexes {
		chosen = append(chosen, all[i])
	}
	return chosen
}

func (s *suite) state() {
	rule := &types.SkipRule{Name: "a/b", AddedBy: "me", Description: "why", TaskPatterns: []string{"^x"}, Commits: []types.CommitID{"c"}}
	s.must(s.store.Write(s.Context(), db.Batch{State: db.State{
		SkipRules: map[string]*types.SkipRule{"a/b": rule, "old": {Name: "old"}},
		Streaks:   types.Streaks{"kept": 3, "raised": 1, "ended": 10},
		Histories: map[types.Repo][]types.CommitID{"/r": {"c1", "c2"}, "/gone": {"c1"}},
		Marks:     map[db.Mark]string{"kept": "text", db.UnfinishedCopy: "source"},
	}}))
	s.must(s.store.Write(s.Context(), db.Batch{State: db.State{
		SkipRules: map[string]*types.SkipRule{"old": nil},
		Streaks:   types.Streaks{"raised": 2, "ended": 0},
		Histories: map[types.Repo][]types.CommitID{"/r": {"c2", "c3"}, "/gone": nil},
		Marks:     map[db.Mark]string{db.UnfinishedCopy: ""},
	}}))
	s.reopen()
	got, err := s.store.State(s.Context())
	s.must(err)
	assert.Equal(s, "state", got, db.State{
		SkipRules: map[string]*types.SkipRule{"a/b": rule},
		Streaks:   types.Streaks{"kept": 3, "raised": 2},
		Histories: map[types.Repo][]types.CommitID{"/r": {"c2", "c3"}},
		Marks:     map[db.Mark]string{"kept": "text"},
	})
}
