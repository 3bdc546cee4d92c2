package fleet

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/scheduler/scheduler/executor/executortest"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/cas/castest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

func open(t *testing.T, dir string) (*Executor, *cas.Store) {
	store := cas.New(filepath.Join(dir, "blobs"))
	w := assert.Must(worker.Open(worker.Options{Dir: t.TempDir(), Store: store, Grace: 50 * time.Millisecond}))
	e := New(Options{Dir: filepath.Join(dir, "logs"), Store: store, Embedded: w, Log: slog.New(slog.DiscardHandler)})
	e.Configure([]Pool{{Name: "p"}}, new(worker.ThisMachine(1, nil)))
	t.Cleanup(func() { e.Close(); w.Close() })
	return e, store
}

func TestContract(t *testing.T) {
	executortest.Run(t, func(t *testing.T) executortest.Subject {
		e, store := open(t, t.TempDir())
		return castest.Subject(t, e, store)
	})
}

func request(id types.TaskID, script string) *types.TaskRequest {
	return &types.TaskRequest{ID: id, Command: []string{"sh", "-c", script}, Dimensions: types.Dimensions{"pool:p"}}
}

func TestALaterExecutorKnowsWhatAnEarlierOneDid(t *testing.T) {
	dir := t.TempDir()
	first, _ := open(t, dir)
	assert.Must(first.TriggerTask(t.Context(), request("finished", "exit 4")))
	proctest.Eventually(t, "the task ends", func() bool { return assert.Must(first.FindTask(t.Context(), "p", "finished")).Status.Done() })
	assert.Must(first.TriggerTask(t.Context(), request("running", "exec sleep 600")))
	assert.Must(first.TriggerTask(t.Context(), request("waiting", "true")))
	verify := func(e *Executor) {
		t.Helper()
		for id, want := range map[types.TaskID]types.Reason{"finished": types.ReasonExit, "running": types.ReasonInterrupted, "waiting": types.ReasonInterrupted} {
			if got := assert.Must(e.TriggerTask(t.Context(), request(id, "true"))); got.Reason != want || got.Status == types.TaskSuccess {
				t.Errorf("%s: got %+v, want the reason %s", id, got, want)
			}
		}
	}
	// The first has not closed, as after a kill -9.
	second, _ := open(t, dir)
	verify(second)
	first.Close()
	verify(first)
}

func TestALogThatCannotBeCreatedIsAVisibleMishap(t *testing.T) {
	dir := t.TempDir()
	gittest.WriteFiles(t, dir, gittest.Files{"logs": "a file in the folder's place"})
	e, _ := open(t, dir)
	assert.Must(e.TriggerTask(t.Context(), request("task", "true")))
	if got := assert.Must(e.GetTaskResult(t.Context(), "task")); got.Reason != types.ReasonMachineFailed || got.Detail == "" {
		t.Errorf("got %+v", got)
	}
}
