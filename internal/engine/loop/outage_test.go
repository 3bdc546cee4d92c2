package loop_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// These tests put the loop through outages of many minutes, on synctest's clock.
// The tests of the whole program have the same outages, but only briefly.

const outageLength = 10 * time.Minute

func TestALongStoreOutageLosesAndRepeatsNothing(t *testing.T) {
	for name, failWrite := range map[string]func(context.Context) error{
		// SQLite waits this long for another process's lock.
		"locked": func(context.Context) error {
			time.Sleep(10 * time.Second)
			return errors.New("database is locked")
		},
		"unreachable": func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newOutageWorld(t)
				w.failWrite = failWrite
				l := w.start(t)
				time.Sleep(taskLength / 2)
				assert.Equal(t, "runs before the outage", w.runs(), []string{"build@a"})

				// During the outage the build ends, and a second commit arrives.
				w.storeDown.Store(true)
				w.commits <- "b"
				time.Sleep(outageLength)
				assert.Error(t, "readiness during the outage", l.Ready(true), "the store fails")
				assert.Equal(t, "runs during the outage", w.runs(), []string{"build@a"})

				w.storeDown.Store(false)
				time.Sleep(5 * time.Minute)
				assert.Equal(t, "readiness afterwards", l.Ready(true), nil)
				w.expectEachPassedOnce(t, "build@a", "build@b", "test@a", "test@b")
			})
		})
	}
}

func TestTheLoopIsNeverReadyWhileTheStoreReadsButCannotWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newOutageWorld(t)
		w.failWrite = func(context.Context) error { return errors.New("the disk is full") }
		w.requests = loop.NewRequests()
		l := w.start(t)
		time.Sleep(5 * time.Minute)

		// The loop is idle, so the write that fails is not one that it would repeat by itself.
		w.storeDown.Store(true)
		if err := w.requests.SetPaused(t.Context(), "somebody", "p", true, ""); err == nil {
			t.Fatal("a pause was acknowledged that was not stored")
		}
		for range outageLength / time.Second {
			time.Sleep(time.Second)
			if l.Ready(true) == nil {
				t.Fatal("the loop is ready during the outage")
			}
		}
		w.storeDown.Store(false)
		time.Sleep(5 * time.Minute)
		assert.Equal(t, "readiness afterwards", l.Ready(true), nil)
	})
}

func TestALongContentStoreOutageCostsNoAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newOutageWorld(t)
		w.contentStoreDown.Store(true)
		w.start(t)
		time.Sleep(outageLength)
		assert.Equal(t, "runs during the outage", w.runs(), nil)
		w.contentStoreDown.Store(false)
		time.Sleep(5 * time.Minute)
		w.expectEachPassedOnce(t, "build@a", "test@a")
	})
}

// outageWorld is all that surrounds a loop: a store that can fail, a repository with one branch, and an executor on
// which every task passes after taskLength.
type outageWorld struct {
	db.DB
	file *spec.File
	// commits takes each new commit of the branch.
	commits chan types.CommitID
	// requests may be nil.
	requests *loop.Requests
	// failWrite takes the place of each write while storeDown is set.
	failWrite                   func(context.Context) error
	storeDown, contentStoreDown atomic.Bool

	mutex     sync.Mutex
	triggered []*types.TaskRequest
	ends      map[types.ExecutorTaskID]time.Time
}

const taskLength = 20 * time.Second

func newOutageWorld(t *testing.T) *outageWorld {
	const tasks = `tasks: {build: {command: x}, test: {command: x, dependencies: [build]}}`
	w := &outageWorld{
		DB:      assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db"))),
		file:    assert.Must(tasksfile.Parse("tasks.yaml", []byte(tasks), "p")).File,
		commits: make(chan types.CommitID),
		ends:    map[types.ExecutorTaskID]time.Time{},
	}
	t.Cleanup(func() { assert.Equal(t, "closing the store", w.Close(), nil) })
	return w
}

// start runs a loop until the end of the test, and gives it the commit "a".
func (w *outageWorld) start(t *testing.T) *loop.Loop {
	var ids atomic.Int32
	l := loop.New(loop.Config{
		DB: w, Store: cas.New(t.TempDir()), Sources: []loop.Source{w}, Observer: silentObserver{}, Requests: w.requests,
		Pools:   []loop.Pool{{Name: "p", Executor: w, CallTimeout: time.Minute, PollInterval: 5 * time.Second, Limits: spec.Limits{Expiration: time.Hour}}},
		Planner: planner.Settings{Decay: 1, Backfill: true, NewID: func() types.TaskID { return types.TaskID(fmt.Sprint("t", ids.Add(1))) }},
		Metrics: telemetry.NewMetrics(), Log: slog.New(slog.DiscardHandler),
	})
	var running sync.WaitGroup
	running.Go(func() {
		_, err := l.Run(t.Context())
		assert.Equal(t, "the loop's error", err, nil)
	})
	t.Cleanup(running.Wait)
	w.commits <- "a"
	return l
}

// runs lists the executions as "task@commit", sorted.
func (w *outageWorld) runs() (all []string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, request := range w.triggered {
		all = append(all, fmt.Sprintf("%s@%s", request.Name, request.Tags["scheduler_revision"]))
	}
	slices.Sort(all)
	return all
}

func (w *outageWorld) expectEachPassedOnce(t *testing.T, want ...string) {
	t.Helper()
	var stored []string
	for _, task := range assert.Must(w.Tasks(t.Context(), db.TaskQuery{})) {
		assert.Equal(t, "a stored status", task.Status, types.TaskSuccess)
		stored = append(stored, fmt.Sprintf("%s@%s", task.Name, task.Commit))
	}
	slices.Sort(stored)
	assert.Equal(t, "stored tasks", stored, want)
	assert.Equal(t, "runs", w.runs(), want)
}

func (w *outageWorld) Write(ctx context.Context, batch db.Batch) error {
	if w.storeDown.Load() {
		return w.failWrite(ctx)
	}
	return w.DB.Write(ctx, batch)
}

// These methods implement loop.Source.

func (w *outageWorld) Repo() types.Repo { return "repo" }

func (w *outageWorld) Watch(ctx context.Context, publish func(*repowatch.Snapshot)) {
	var older []planner.Commit
	var parents []types.CommitID
	for {
		select {
		case <-ctx.Done():
			return
		case id := <-w.commits:
			commit := planner.Commit{Commit: history.Commit{ID: id, Parents: parents, Time: time.Now(), OnMain: true}, File: w.file}
			head := commit
			head.Head = true
			publish(&repowatch.Snapshot{
				Commits:  append(slices.Clone(older), head),
				Branches: []repowatch.Branch{{Name: "main", Head: id}},
				Files:    map[types.CommitID]*repowatch.TasksFile{id: {File: w.file}},
			})
			older = append(older, commit)
			parents = []types.CommitID{id}
		}
	}
}

func (w *outageWorld) TasksAt(context.Context, types.CommitID) (*spec.File, error) {
	return w.file, nil
}

func (w *outageWorld) IsAncestor(context.Context, types.CommitID, types.CommitID) (bool, error) {
	return false, nil
}

func (w *outageWorld) Inputs(context.Context, types.RepoState, spec.Inputs) (types.Digest, error) {
	if w.contentStoreDown.Load() {
		return types.Digest{}, cas.ErrRemote
	}
	return types.Digest{}, nil
}

func (w *outageWorld) ForgetInputs() {}

// These methods implement types.TaskExecutor.

func (w *outageWorld) GetFreeMachines(context.Context, types.Pool) ([]types.Machine, error) {
	return []types.Machine{{ID: "m", Dimensions: types.Dimensions{"pool:p"}}}, nil
}

func (w *outageWorld) GetPendingTasks(context.Context, types.Pool) ([]types.PendingTask, error) {
	return nil, nil
}

func (w *outageWorld) TriggerTask(ctx context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	id := types.ExecutorTaskID(request.ID)
	w.mutex.Lock()
	if _, known := w.ends[id]; !known {
		w.triggered = append(w.triggered, request)
		w.ends[id] = time.Now().Add(taskLength)
	}
	w.mutex.Unlock()
	return w.GetTaskResult(ctx, id)
}

func (w *outageWorld) GetTaskResult(_ context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if time.Now().Before(w.ends[id]) {
		return types.TaskResult{ExecutorID: id, Status: types.TaskRunning}, nil
	}
	return types.TaskResult{ExecutorID: id, Status: types.TaskSuccess, Reason: types.ReasonExit}, nil
}

func (w *outageWorld) GetTaskCompletionStatuses(ctx context.Context, ids []types.ExecutorTaskID) (statuses []types.TaskStatus, _ error) {
	for _, id := range ids {
		statuses = append(statuses, assert.Must(w.GetTaskResult(ctx, id)).Status)
	}
	return statuses, nil
}

func (w *outageWorld) CancelTask(context.Context, types.ExecutorTaskID) error { return nil }

type silentObserver struct{}

func (silentObserver) Repository(types.Repo, *repowatch.Snapshot)     {}
func (silentObserver) Task(types.Task)                                {}
func (silentObserver) Findings([]planner.Culprit, []planner.Obstacle) {}
