package postgres

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/dbtest"
	"github.com/scheduler/scheduler/internal/storage/lease"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/postgrestest"
	"github.com/scheduler/scheduler/types"
)

// TestStore holds the tests that share one server. Each gets a schema of its own.
func TestStore(t *testing.T) {
	t.Parallel()
	server := postgrestest.Start(t)
	var schemas atomic.Int64
	fresh := func() Options { return Options{URL: server.URL, Schema: fmt.Sprint("test_", schemas.Add(1))} }
	t.Run("contract", func(t *testing.T) {
		dbtest.Run(t, func(t *testing.T) func() (db.DB, error) {
			options := fresh()
			return func() (db.DB, error) { return Open(t.Context(), options) }
		})
	})
	for name, test := range map[string]func(*testing.T, Options){
		"any bytes come back as they went in":      testAnyBytes,
		"instances that start together take turns": testRacingOpens,
		"a schema that is not ours is left alone":  testForeignSchemas,
		"a user needs rights only in the schema":   testLeastRights,
		"errors never hold the password":           testPasswordIsHidden,
		"the service's queries use indexes":        testIndexes,
		"one instance holds the lease":             testLease,
		"one of many standbys takes the lease":     testRacingStandbys,
		"a waiting write of an old leader fails":   testFence,
		"a write that was given up never lands":    testLateWrite,
		"a write whose answer is lost is found":    testLostAnswer,
	} {
		t.Run(name, func(t *testing.T) { test(t, fresh()) })
	}
}

func mustOpen(t testing.TB, options Options) *store {
	s := assert.Must(Open(t.Context(), options))
	t.Cleanup(func() { assert.Equal(t, "closing", s.Close(), nil) })
	return s.(*store)
}

// connect returns a connection that goes around the store.
func connect(t *testing.T, options Options) *pgx.Conn {
	conn := assert.Must(pgx.Connect(t.Context(), options.URL))
	t.Cleanup(func() { assert.Equal(t, "closing", conn.PgConn().Conn().Close(), nil) })
	return conn
}

func oneTask(id types.TaskID) db.Batch { return db.Batch{Tasks: []*types.Task{{ID: id}}} }

func taskIDs(t *testing.T, s *store) (ids []types.TaskID) {
	for _, task := range assert.Must(s.Tasks(t.Context(), db.TaskQuery{})) {
		ids = append(ids, task.ID)
	}
	return ids
}

func testAnyBytes(t *testing.T, options Options) {
	ctx, s := t.Context(), mustOpen(t, options)
	for _, text := range []string{"a\x00b", "a\xffb\xc3", "a\ufffdb", `a\ufffd\x00'"`} {
		state := types.RepoState{Repo: types.Repo(text), Commit: types.CommitID(text)}
		created := time.Date(2025, 1, 2, 3, 4, 5, 0, time.UTC)
		task := &types.Task{
			ID: types.TaskID(text), TaskKey: types.TaskKey{RepoState: state, Name: types.TaskName(text)}, Created: created,
			Tests: &types.TestSummary{}, TaskResult: types.TaskResult{Detail: text},
		}
		job := &types.Job{ID: types.JobID(text), RepoState: state, Name: types.JobName(text), Created: created, Detail: text}
		longKey := text + fmt.Sprint(assert.Must(s.CountTasks(ctx, time.Now())))
		for len(longKey) < 20_000 {
			longKey += db.NewKey()
		}
		notice := &db.Notice{Body: text, Created: created}
		batch := db.Batch{Tasks: []*types.Task{task}, Jobs: []*types.Job{job}, State: db.State{Notices: map[string]*db.Notice{longKey: notice}}}
		for range 2 {
			assert.Equal(t, "writing", s.Write(ctx, batch), nil)
		}
		commits := []types.CommitID{state.Commit}
		assert.Equal(t, "tasks", assert.Must(s.Tasks(ctx, db.TaskQuery{Repo: state.Repo, Commits: commits, Name: task.Name})), batch.Tasks)
		assert.Equal(t, "jobs", assert.Must(s.Jobs(ctx, db.JobQuery{ID: job.ID, Repo: state.Repo, Commits: commits})), batch.Jobs)
		assert.Equal(t, "the notice", assert.Must(s.State(ctx)).Notices[longKey], notice)
	}
}

func testRacingOpens(t *testing.T, options Options) {
	var all sync.WaitGroup
	for i := range 6 {
		all.Go(func() {
			s, err := Open(t.Context(), options)
			if err == nil {
				err = errors.Join(s.Write(t.Context(), oneTask(types.TaskID(fmt.Sprint(i)))), s.Close())
			}
			assert.Equal(t, "opening and writing", err, nil)
		})
	}
	all.Wait()
	assert.Equal(t, "tasks", len(taskIDs(t, mustOpen(t, options))), 6)
}

func testForeignSchemas(t *testing.T, options Options) {
	ctx, conn, running := t.Context(), connect(t, options), mustOpen(t, options)
	assert.Must(running.TakeLease(ctx, first, 0))
	assert.Must(conn.Exec(ctx, "UPDATE "+running.schema+".scheduler_format SET version = 99"))
	_, err := Open(ctx, options)
	assert.Equal(t, "opening a newer format is refused", errors.Is(err, db.ErrNewerFormat), true)
	assert.Equal(t, "so is a write of one that opened it earlier", errors.Is(running.Write(ctx, oneTask("a")), db.ErrNewerFormat), true)
	assert.Equal(t, "that one loses the lease", errors.Is(running.RenewLease(ctx, first), lease.ErrLost), true)
	_, err = running.TakeLease(ctx, first, 0)
	assert.Equal(t, "and cannot take it again", errors.Is(err, db.ErrNewerFormat), true)

	assert.Must(conn.Exec(ctx, "CREATE SCHEMA other; CREATE TABLE other.tasks (x integer)"))
	_, err = Open(ctx, Options{URL: options.URL, Schema: "other"})
	assert.Error(t, "opening", err, "another program's")
	var tables int
	assert.Equal(t, "counting", conn.QueryRow(ctx, "SELECT count(*) FROM pg_tables WHERE schemaname = 'other'").Scan(&tables), nil)
	assert.Equal(t, "tables", tables, 1)

	_, err = Open(ctx, Options{URL: options.URL, Schema: `x"; DROP SCHEMA other`})
	assert.Error(t, "opening", err, "must be named by")
}

func testLeastRights(t *testing.T, options Options) {
	ctx, conn := t.Context(), connect(t, options)
	assert.Must(conn.Exec(ctx, "CREATE USER limited PASSWORD '"+postgrestest.Password+"'"))
	options.URL = strings.Replace(options.URL, "//ci:", "//limited:", 1)
	_, err := Open(ctx, options)
	assert.Error(t, "opening without a schema", err, "permission denied")
	assert.Must(conn.Exec(ctx, "CREATE SCHEMA "+options.Schema+" AUTHORIZATION limited"))
	assert.Equal(t, "writing", mustOpen(t, options).Write(ctx, oneTask("a")), nil)
}

func testPasswordIsHidden(t *testing.T, options Options) {
	for password, want := range map[string]string{"wrong-secret": "password authentication failed", "sec%ret/secret@": "URL is not valid", "my@secret": "URL is not valid", "12/secret": "URL is not valid"} {
		_, err := Open(t.Context(), Options{URL: strings.Replace(options.URL, postgrestest.Password, password, 1)})
		assert.Error(t, "opening", err, want)
		assert.Equal(t, "the error has the password", strings.Contains(err.Error(), "secret"), false)
	}
}

func testIndexes(t *testing.T, options Options) {
	ctx, s := t.Context(), mustOpen(t, options)
	fillWithHistory(t, s, 20_000)
	commits := []types.CommitID{"c"}
	for index, query := range map[string]db.TaskQuery{
		"tasks_by_commit":    {Repo: "repo", Commits: commits},
		"tasks_by_name":      {Repo: "repo", Name: "task-7", Newest: 10},
		"tasks_by_reuse_key": {ReuseKey: "k", Status: types.TaskSuccess, Newest: 1},
		"tasks_unfinished":   {Unfinished: true},
		"tasks_by_time":      {Newest: 10, Before: db.Before(time.Now())},
	} {
		q := s.Dialect.TaskQuery(query)
		var plan string
		err := s.readers.QueryRow(ctx, "EXPLAIN (FORMAT YAML) "+q.SQL, q.Args...).Scan(&plan)
		if err != nil || !strings.Contains(plan, index) {
			t.Errorf("want %s to be used, got %v and\n%s", index, err, plan)
		}
	}
}

// fillWithHistory stores finished attempts of 100 tasks at one commit after another, a second apart.
func fillWithHistory(t testing.TB, s *store, count int) {
	var batch db.Batch
	for i := range count {
		state := types.RepoState{Repo: "repo", Commit: types.CommitID(fmt.Sprintf("%040d", i/100))}
		batch.Tasks = append(batch.Tasks, &types.Task{
			ID: types.TaskID(fmt.Sprintf("%012d", i)), TaskKey: types.TaskKey{RepoState: state, Name: types.TaskName(fmt.Sprint("task-", i%100))},
			Created: time.Unix(1_700_000_000+int64(i), 0), TaskResult: types.TaskResult{Status: types.TaskSuccess},
		})
		if len(batch.Tasks) == 5000 || i == count-1 {
			assert.Equal(t, "writing", s.Write(t.Context(), batch), nil)
			batch = db.Batch{}
		}
	}
	assert.Must(s.readers.Exec(t.Context(), "ANALYZE "+s.schema+".tasks"))
}

func TestTheStoreSurvivesACrashOfTheServer(t *testing.T) {
	t.Parallel()
	// With these settings the server would answer a commit ten seconds before it writes it out.
	ctx, server := t.Context(), postgrestest.Start(t, "synchronous_commit=off", "wal_writer_delay=10s")
	s := mustOpen(t, Options{URL: server.URL})
	assert.Must(s.TakeLease(ctx, first, time.Hour))
	assert.Equal(t, "writing", s.Write(ctx, oneTask("before")), nil)
	server.Crash()
	assert.Error(t, "writing meanwhile", s.Write(ctx, oneTask("meanwhile")), server.Address)
	server.Recover(t)
	awaitAnswers(t, s)
	assert.Equal(t, "renewing", s.RenewLease(ctx, first), nil)
	assert.Equal(t, "writing", s.Write(ctx, oneTask("after")), nil)
	assert.Equal(t, "tasks", taskIDs(t, s), []types.TaskID{"after", "before"})
}
