package loop

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/postgres"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/postgrestest"
	"github.com/scheduler/scheduler/types"
)

// instant is an executor with 1,000 slots, whose tasks pass as they are triggered.
type instant struct{ types.TaskExecutor }

func (instant) GetFreeMachines(context.Context, types.Pool) ([]types.Machine, error) {
	return []types.Machine{{ID: "m", Dimensions: types.Dimensions{"pool:p"}, Capacity: types.Room{Slots: 1000}}}, nil
}

func (instant) GetPendingTasks(context.Context, types.Pool) ([]types.PendingTask, error) {
	return nil, nil
}

func (instant) TriggerTask(_ context.Context, r *types.TaskRequest) (types.TaskResult, error) {
	return types.TaskResult{ExecutorID: types.ExecutorTaskID(r.ID), Status: types.TaskSuccess, Reason: types.ReasonExit}, nil
}

// fill stores another repository's tasks: 1,000 names at each commit, with two jobs for every three.
func (f *fixture) fill(count int) {
	for stored := 0; stored < count; {
		var batch db.Batch
		state := types.RepoState{Repo: "other", Commit: types.CommitID(fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, stored))))}
		for i := range 1000 {
			name, created := fmt.Sprint("t", i), time.Unix(1e9+int64(stored), 0).UTC()
			batch.Tasks = append(batch.Tasks, &types.Task{
				ID: types.TaskID(db.NewKey()), TaskKey: types.TaskKey{RepoState: state, Name: types.TaskName(name)}, Created: created, TaskResult: types.TaskResult{Status: types.TaskSuccess},
			})
			stored++
			if i%3 > 0 {
				batch.Jobs = append(batch.Jobs, &types.Job{ID: types.RegularJobID(state.Repo, state.Commit, types.JobName(name)), RepoState: state, Kind: types.JobRegular, Created: created})
			}
		}
		assert.Equal(f.t, "filling", f.db.Write(f.t.Context(), batch), nil)
	}
}

// The benchmarks below place this many tasks at each of these commits.
const benchmarkTasks, benchmarkCommits = 1000, "abcdefghijklmnopqrstuvwxyzABCD"

func newInstantFixture(b *testing.B) *fixture {
	var file strings.Builder
	for i := range benchmarkTasks {
		fmt.Fprintf(&file, "  t%d: {command: x}\n", i)
	}
	f := newFixture(b, benchmarkCommits, "tasks:\n"+file.String())
	f.addPool("p", instant{})
	f.config.Planner.NewID = func() types.TaskID { return types.TaskID(db.NewKey()) }
	return f
}

// comparePlacements runs all tasks in each fixture that prepare returns, and reports the rates under their names. All are
// prepared first, so that their runs come close together on a machine whose speed varies.
func comparePlacements(b *testing.B, prepare func() map[string]*fixture) {
	const total = benchmarkTasks * len(benchmarkCommits)
	times := map[string]time.Duration{}
	for b.Loop() {
		for name, f := range prepare() {
			began := time.Now()
			assert.Must(f.newLoop().Run(b.Context()))
			times[name] += time.Since(began)
			assert.Equal(b, "passes", len(assert.Must(f.db.Tasks(b.Context(), db.TaskQuery{Repo: f.source.Repo(), Status: types.TaskSuccess}))), total)
		}
	}
	for name, spent := range times {
		b.ReportMetric(float64(b.N*total)/spent.Seconds(), "tasks/s-"+name)
	}
}

func BenchmarkAnExecutorThatDoesNothing(b *testing.B) {
	comparePlacements(b, func() map[string]*fixture {
		fixtures := map[string]*fixture{}
		for _, stored := range []int{0, 100_000, 1_000_000} {
			f := newInstantFixture(b)
			f.fill(stored)
			fixtures[fmt.Sprint("at-", stored)] = f
		}
		return fixtures
	})
}

func BenchmarkPostgresBesideSQLite(b *testing.B) {
	server := postgrestest.Start(b, "fsync=on")
	comparePlacements(b, func() map[string]*fixture {
		f := newInstantFixture(b)
		assert.Equal(b, "closing SQLite", f.db.Close(), nil)
		f.db.DB = assert.Must(postgres.Open(b.Context(), postgres.Options{URL: server.URL, Schema: "s" + strings.ToLower(rand.Text())}))
		return map[string]*fixture{"postgres": f, "sqlite": newInstantFixture(b)}
	})
}
