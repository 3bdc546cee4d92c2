package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// These tests run the real loop, planner and store on synctest's clock, against
// a remote executor and a repository that work but can be made to misbehave.

var errAway = errors.New("the other side is away")

// remote is an executor whose tasks wait a second for their machine, which
// looks free meanwhile, and then run for a minute. It gives no hints.
type remote struct {
	pool     types.Pool
	machines int
	// before and after, if set, can fail or hang a call: before it has had its effect, or after.
	before, after func(ctx context.Context, method string) error
	// result, if set, can change how a task ends.
	result func(*types.TaskRequest, *types.TaskResult)

	mutex    sync.Mutex
	requests []*types.TaskRequest
	accepted map[types.TaskID]time.Time
	// maxAtOnce is the peak of unfinished tasks.
	maxAtOnce int
	cancels   atomic.Int32
}

const pickUp, runTime = time.Second, time.Minute

func newRemote(pool types.Pool, machines int) *remote {
	return &remote{pool: pool, machines: machines, accepted: map[types.TaskID]time.Time{}}
}

func serve[T any](ctx context.Context, r *remote, method string, answer func() (T, error)) (value T, err error) {
	if r.before != nil {
		if err := r.before(ctx, method); err != nil {
			return value, err
		}
	}
	r.mutex.Lock()
	value, err = answer()
	r.mutex.Unlock()
	if err == nil && r.after != nil {
		if err := r.after(ctx, method); err != nil {
			return *new(T), err
		}
	}
	return value, err
}

func (r *remote) state(id types.TaskID) (types.TaskResult, error) {
	accepted, known := r.accepted[id]
	result := types.TaskResult{ExecutorID: types.ExecutorTaskID("x" + id), Status: types.TaskPending}
	if r.machines == 1 {
		result.Machine = "m0"
	}
	if time.Since(accepted) >= pickUp {
		result.Started = accepted.Add(pickUp)
	}
	switch age := time.Since(accepted); {
	case !known:
		return types.TaskResult{}, types.ErrUnknownTask
	case age >= pickUp+runTime:
		result.Status, result.Reason = types.TaskSuccess, types.ReasonExit
		if r.result != nil {
			r.result(r.requests[slices.IndexFunc(r.requests, func(q *types.TaskRequest) bool { return q.ID == id })], &result)
		}
	case age >= pickUp:
		result.Status = types.TaskRunning
	}
	return result, nil
}

func (r *remote) with(status types.TaskStatus) (tasks []types.PendingTask) {
	for _, request := range r.requests {
		if state, _ := r.state(request.ID); state.Status == status {
			tasks = append(tasks, types.PendingTask{ID: request.ID, Dimensions: request.Dimensions})
		}
	}
	return tasks
}

func (r *remote) GetFreeMachines(ctx context.Context, _ types.Pool) ([]types.Machine, error) {
	return serve(ctx, r, "GetFreeMachines", func() (free []types.Machine, _ error) {
		for i := range r.machines - len(r.with(types.TaskRunning)) {
			free = append(free, types.Machine{ID: types.MachineID(fmt.Sprint("m", i)), Dimensions: types.Dimensions{types.Dimension("pool:" + r.pool)}})
		}
		return free, nil
	})
}

func (r *remote) GetPendingTasks(ctx context.Context, _ types.Pool) ([]types.PendingTask, error) {
	return serve(ctx, r, "GetPendingTasks", func() ([]types.PendingTask, error) { return r.with(types.TaskPending), nil })
}

func (r *remote) TriggerTask(ctx context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	return serve(ctx, r, "TriggerTask", func() (types.TaskResult, error) {
		if _, known := r.accepted[request.ID]; !known {
			r.requests, r.accepted[request.ID] = append(r.requests, request), time.Now()
			r.maxAtOnce = max(r.maxAtOnce, len(r.with(types.TaskPending))+len(r.with(types.TaskRunning)))
		}
		return r.state(request.ID)
	})
}

func (r *remote) GetTaskResult(ctx context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	return serve(ctx, r, "GetTaskResult", func() (types.TaskResult, error) { return r.state(types.TaskID(id[1:])) })
}

func (r *remote) GetTaskCompletionStatuses(ctx context.Context, ids []types.ExecutorTaskID) ([]types.TaskStatus, error) {
	return serve(ctx, r, "GetTaskCompletionStatuses", func() (statuses []types.TaskStatus, _ error) {
		for _, id := range ids {
			state, _ := r.state(types.TaskID(id[1:]))
			statuses = append(statuses, state.Status)
		}
		return statuses, nil
	})
}

func (r *remote) CancelTask(context.Context, types.ExecutorTaskID) error {
	r.cancels.Add(1)
	return errAway
}

// ran lists the executions as "task@commit", sorted.
func (r *remote) ran() string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var all []string
	for _, request := range r.requests {
		all = append(all, fmt.Sprintf("%s@%s", request.Name, request.Tags["scheduler_revision"]))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// findingRemote is a remote that can also find tasks by our ID.
type findingRemote struct{ *remote }

func (f findingRemote) FindTask(ctx context.Context, _ types.Pool, id types.TaskID) (types.TaskResult, error) {
	return serve(ctx, f.remote, "FindTask", func() (types.TaskResult, error) { return f.state(id) })
}

// hintingRemote is a remote that hints, three times each second, at every task that it ever had and one that it never had.
type hintingRemote struct{ *remote }

func (c hintingRemote) Watch(ctx context.Context, hint func(types.TaskID) bool) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
		c.mutex.Lock()
		requests := slices.Repeat(c.requests, 3)
		c.mutex.Unlock()
		go hint("foreign")
		for _, request := range slices.Backward(requests) {
			go hint(request.ID)
		}
	}
}

// source is a repository with one line of commits. The name of each is a letter.
type source struct {
	file    *spec.File
	commits string
	// lineage, if set, is the line of all commits that IsAncestor knows, including those that the branch has left.
	lineage string
	// lost holds the commits about which IsAncestor cannot tell.
	lost string
	// made, if set, is the time of all commits.
	made   time.Time
	inputs func(types.CommitID, spec.Inputs) error
}

func (s *source) Repo() types.Repo { return "repo" }

func (s *source) Watch(_ context.Context, publish func(*repowatch.Snapshot)) {
	snapshot := &repowatch.Snapshot{}
	for i, letter := range s.commits {
		c := history.Commit{ID: types.CommitID(letter), Time: cmp.Or(s.made, time.Now()), Head: i == len(s.commits)-1, OnMain: true}
		if i > 0 {
			c.Parents = []types.CommitID{types.CommitID(s.commits[i-1])}
		}
		snapshot.Commits = append(snapshot.Commits, planner.Commit{Commit: c, File: s.file})
	}
	snapshot.Branches = []repowatch.Branch{{Name: "main", Head: types.CommitID(s.commits[max(0, len(s.commits)-1):])}}
	snapshot.Files = map[types.CommitID]*repowatch.TasksFile{snapshot.Main(): {File: s.file}}
	publish(snapshot)
}

func (s *source) TasksAt(context.Context, types.CommitID) (*spec.File, error) { return s.file, nil }

func (s *source) IsAncestor(_ context.Context, ancestor, descendant types.CommitID) (bool, error) {
	if strings.Contains(s.lost, string(descendant)) {
		return false, errAway
	}
	_, after, _ := strings.Cut(s.lineage, string(ancestor))
	return strings.Contains(after, string(descendant)), nil
}

func (s *source) Inputs(_ context.Context, state types.RepoState, inputs spec.Inputs) (types.Digest, error) {
	if s.inputs != nil {
		return types.Digest{}, s.inputs(state.Commit, inputs)
	}
	return types.Digest{}, nil
}

func (s *source) ForgetInputs() {}

// faultyDB can fail a write, before or after it has had its effect.
type faultyDB struct {
	db.DB
	before, after func(db.Batch) error
}

func (f *faultyDB) Write(ctx context.Context, batch db.Batch) (err error) {
	if f.before != nil {
		err = f.before(batch)
	}
	if err == nil {
		err = f.DB.Write(ctx, batch)
	}
	if err == nil && f.after != nil {
		err = f.after(batch)
	}
	return err
}

type fixture struct {
	t      testing.TB
	db     *faultyDB
	source *source
	config Config
	// ends counts how often each task was announced as finished.
	ends map[types.TaskID]int
}

func newFixture(t testing.TB, commits, tasks string) *fixture {
	f := &fixture{t: t, db: &faultyDB{DB: assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))}, ends: map[types.TaskID]int{}}
	t.Cleanup(func() { assert.Equal(t, "closing", f.db.Close(), nil) })
	f.source = &source{commits: commits, file: assert.Must(tasksfile.Parse("tasks.yaml", []byte(tasks), "p")).File}
	var ids atomic.Int32
	f.config = Config{
		DB: f.db, Store: cas.New(t.TempDir()), Sources: []Source{f.source}, UntilIdle: true, Observer: f, Log: slog.New(slog.DiscardHandler),
		Planner: planner.Settings{Decay: 1, Search: true, Backfill: true, NewID: func() types.TaskID { return types.TaskID(fmt.Sprintf("t%03d", ids.Add(1))) }},
	}
	return f
}

func (f *fixture) Repository(types.Repo, *repowatch.Snapshot)     {}
func (f *fixture) Findings([]planner.Culprit, []planner.Obstacle) {}

func (f *fixture) Task(t types.Task) {
	if t.Status.Done() {
		f.ends[t.ID]++
	}
}

func (f *fixture) addPool(name types.Pool, executor types.TaskExecutor) *Pool {
	f.config.Pools = append(f.config.Pools, Pool{Name: name, Executor: executor, CallTimeout: time.Minute, PollInterval: 5 * time.Second, Limits: spec.Limits{Expiration: time.Hour}})
	return &f.config.Pools[len(f.config.Pools)-1]
}

func (f *fixture) newLoop() *Loop {
	f.config.Metrics = telemetry.NewMetrics()
	return New(f.config)
}

// runFor runs a new loop on the same store, for at most that long.
func (f *fixture) runFor(limit time.Duration) *Summary {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), limit)
	defer cancel()
	summary, err := f.newLoop().Run(ctx)
	if err != nil {
		f.t.Fatal(err)
	}
	return summary
}

func (f *fixture) run() *Summary {
	f.t.Helper()
	const limit = 12 * time.Hour
	began := time.Now()
	summary := f.runFor(limit)
	if time.Since(began) >= limit {
		f.t.Error("the loop did not become idle")
	}
	return summary
}

func (f *fixture) tasks() []*types.Task {
	return assert.Must(f.db.Tasks(context.WithoutCancel(f.t.Context()), db.TaskQuery{}))
}

// expectStored compares the store's tasks with lines such as "test@a SUCCESS exit", in any order.
func (f *fixture) expectStored(want ...string) {
	f.t.Helper()
	var got []string
	for _, t := range f.tasks() {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s@%s %s %s", t.Name, t.Commit, t.Status, t.Reason)))
	}
	assert.Equal(f.t, "stored tasks", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

// first returns a hook that applies a fault to the first few calls of a method.
func first(count int32, method string, fault func(context.Context) error) func(context.Context, string) error {
	var calls atomic.Int32
	return func(ctx context.Context, called string) error {
		if called == method && calls.Add(1) <= count {
			return fault(ctx)
		}
		return nil
	}
}

func fail(context.Context) error { return errAway }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}
