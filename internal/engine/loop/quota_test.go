package loop

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/executor/quota"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/slow"
	"github.com/scheduler/scheduler/types"
)

const gi = 1 << 30

// cluster is an executor with 100 slots and a quota of memory. Its tasks sleep for as many seconds as their last word says.
type cluster struct {
	limit int64
	// pending, if set, has tasks report that they are pending until they end.
	pending bool
	// result, if set, can change how a task ends.
	result func(*types.TaskRequest, *types.TaskResult)

	mutex    sync.Mutex
	tasks    map[types.TaskID]*types.TaskResult
	requests []*types.TaskRequest
	used     types.Room
	refused  int
	hint     func(types.TaskID) bool
}

func inCluster(t *testing.T, commits, tasks string, limit int64, test func(*testing.T, *fixture, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		f, c := newFixture(t, commits, tasks), &cluster{limit: limit, tasks: map[types.TaskID]*types.TaskResult{}}
		pool := f.addPool("p", c)
		pool.Quota, pool.Limits.Memory.Multiplier, pool.OwnRunner = quota.New(quota.Defaults()), 2, true
		test(t, f, c)
		time.Sleep(time.Hour)
	})
}

func (c *cluster) TriggerTask(_ context.Context, r *types.TaskRequest) (types.TaskResult, error) {
	time.Sleep(20 * time.Millisecond)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	memory := r.Resources.MemoryBytes
	if known := c.tasks[r.ID]; known != nil {
		return *known, nil
	} else if memory > c.limit {
		return types.TaskResult{}, &types.TooLargeError{Message: "more than the whole quota", MostMemoryBytes: c.limit}
	} else if c.used.MemoryBytes+memory > c.limit {
		c.refused++
		return types.TaskResult{}, &types.QuotaError{Message: "exceeded quota: compute", Requested: types.Resources{MemoryBytes: memory}, LeftMemoryBytes: c.limit - c.used.MemoryBytes}
	}
	result := &types.TaskResult{ExecutorID: types.ExecutorTaskID(r.ID), Status: types.TaskRunning, Started: time.Now()}
	if c.pending {
		result.Status = types.TaskPending
	}
	c.tasks[r.ID], c.requests, c.used.Slots, c.used.MemoryBytes = result, append(c.requests, r), c.used.Slots+1, c.used.MemoryBytes+memory
	time.AfterFunc(assert.Must(time.ParseDuration(r.Command[2]+"s")), func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		result.Status, result.Reason = types.TaskSuccess, types.ReasonExit
		if c.result != nil {
			c.result(r, result)
		}
		c.used.Slots, c.used.MemoryBytes = c.used.Slots-1, c.used.MemoryBytes-memory
		go c.hint(r.ID)
	})
	return *result, nil
}

func (c *cluster) Watch(ctx context.Context, hint func(types.TaskID) bool) error {
	c.mutex.Lock()
	c.hint = hint
	c.mutex.Unlock()
	<-ctx.Done()
	return ctx.Err()
}

func (c *cluster) GetFreeMachines(context.Context, types.Pool) ([]types.Machine, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return []types.Machine{{ID: "m", Dimensions: types.Dimensions{"pool:p"}, Capacity: types.Room{Slots: 100}, Used: types.Room{Slots: c.used.Slots}}}, nil
}

func (c *cluster) GetTaskResult(_ context.Context, id types.ExecutorTaskID) (types.TaskResult, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return *c.tasks[types.TaskID(id)], nil
}

func (c *cluster) GetTaskCompletionStatuses(ctx context.Context, ids []types.ExecutorTaskID) (all []types.TaskStatus, _ error) {
	for _, id := range ids {
		all = append(all, assert.Must(c.GetTaskResult(ctx, id)).Status)
	}
	return all, nil
}

func (c *cluster) GetPendingTasks(context.Context, types.Pool) ([]types.PendingTask, error) {
	return nil, nil
}

func (c *cluster) CancelTask(context.Context, types.ExecutorTaskID) error { return nil }

// sizes lists what was started, in order, as "task@commit=GiB".
func (c *cluster) sizes() string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var all []string
	for _, r := range c.requests {
		all = append(all, fmt.Sprintf("%s@%s=%d", r.Name, r.Tags["scheduler_revision"], r.Resources.MemoryBytes/gi))
	}
	return strings.Join(all, " ")
}

func TestARefusalCostsNoAttemptAndMovesNoBlamelist(t *testing.T) {
	inCluster(t, "abcdefgh", `tasks: {test: {command: "600", resources: {memory: 3Gi}, max_attempts: 1}}`, 8*gi, func(t *testing.T, f *fixture, c *cluster) {
		f.serveFor(5*time.Minute, func(d *Requests) {
			time.Sleep(time.Minute)
			x := assert.Must(d.ExplainTask(t.Context(), types.TaskKey{RepoState: types.RepoState{Repo: "repo", Commit: "a"}, Name: "test"}))[0]
			if x.State != planner.BackOff || !strings.Contains(x.Summary, "exceeded quota: compute. Until the next try, in ") || !strings.Contains(x.Summary, "less than 3.0 GiB of memory") {
				t.Errorf("got %+v", x)
			}
		})
		blamelists := func() (all []string) {
			for _, task := range f.tasks() {
				all = append(all, fmt.Sprint(task.Attempt, task.Blamelist))
			}
			return slices.Sorted(slices.Values(all))
		}
		// Two are offered at once, and either may be the one that fits.
		got := strings.Join(blamelists(), " ")
		if c.refused < 5 || !regexp.MustCompile(`^0 \[a b c d( e f)?\] 0 \[(e f )?g h\]$|^0 \[a b\] 0 \[c d e f g h\]$`).MatchString(got) {
			t.Errorf("after %d refusals the attempts and blamelists are %s", c.refused, got)
		}
		f.serveFor(2*time.Hour, nil)
		assert.Equal(t, "in the end", blamelists(), []string{"0 [a]", "0 [b]", "0 [c]", "0 [d]", "0 [e]", "0 [f]", "0 [g]", "0 [h]"})
	})
}

func TestPitfallATaskAsksForMoreThanTheWholeQuota(t *testing.T) {
	inCluster(t, "a", `tasks: {huge: {command: "1", resources: {memory: 16Gi}}, small: {command: "1", resources: {memory: 1Gi}}}`, 8*gi, func(t *testing.T, f *fixture, _ *cluster) {
		began := time.Now()
		f.run()
		f.expectStored("huge@a MISHAP setup_failed", "small@a SUCCESS exit")
		assert.Equal(t, "it is prompt and clear", []any{time.Since(began) < 10*time.Second, f.tasks()[0].Detail}, []any{true, "refused: more than the whole quota"})
	})
}

func TestPitfallALargeTaskIsNotStarvedByEndlessSmallOnes(t *testing.T) {
	tasks, small := `tasks: {large: {command: "1", resources: {memory: 8Gi}}`, ""
	for i := range 400 {
		tasks, small = tasks+fmt.Sprintf(`, s%d: {command: "%d", resources: {memory: 1Gi}}`, i, 60+i%7*9), small+fmt.Sprintf("s%d, ", i)
	}
	inCluster(t, "a", tasks+"}\njobs: {small: {tasks: ["+small+"]}, large: {tasks: [large], trigger: on demand}}", 8*gi, func(t *testing.T, f *fixture, _ *cluster) {
		f.serveFor(20*time.Minute, func(d *Requests) {
			time.Sleep(time.Minute)
			assert.Must(d.Submit(t.Context(), Submission{RepoState: types.RepoState{Repo: "repo", Commit: "a"}, File: f.source.file, Jobs: []*spec.Job{f.source.file.Job("large")}}))
		})
		job := f.requests()[0]
		if waited := job.Finished.Sub(job.Created); job.Status != types.JobSuccess || waited < 10*time.Minute || waited > 13*time.Minute || len(f.tasks()) < 80 || len(f.tasks()) > 400 {
			t.Errorf("it ended as %s after %v, among %d tasks", job.Status, waited, len(f.tasks()))
		}
	})
}

// TestBackoffAgainstAFullQuota is a benchmark on a clock of its own, so its figures depend on no machine.
func TestBackoffAgainstAFullQuota(t *testing.T) {
	slow.Test(t)
	tasks, random := "tasks:\n", rand.New(rand.NewPCG(6, 6))
	for i := range 500 {
		tasks += fmt.Sprintf("  t%d: {command: \"%d\", resources: {memory: %dGi}}\n", i, 30+random.IntN(270), []int{1, 1, 1, 2, 2, 4, 8}[random.IntN(7)])
	}
	var refused [2]int
	var took [2]time.Duration
	for i, name := range []string{"off", "on"} {
		inCluster(t, "a", tasks, 64*gi, func(t *testing.T, f *fixture, c *cluster) {
			if name == "off" {
				f.config.Pools[0].Quota = nil
			}
			began := time.Now()
			f.run()
			refused[i], took[i] = c.refused, time.Since(began)
			assert.Equal(t, "tasks", len(f.tasks()), 500)
			t.Logf("back-off %s: %d refused calls, %v in all", name, refused[i], took[i].Round(time.Second))
		})
	}
	assert.Equal(t, "a tenth of the calls, and at most a tenth longer", []bool{refused[1]*10 <= refused[0], took[1] <= took[0]*11/10}, []bool{true, true})
}

func TestTheHeadGetsItsTurnAmongTryJobsUnderAFullQuota(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes many thousands of calls")
	}
	const file = `{tasks: {head: {command: "60", resources: {memory: %dGi}}, t: {command: "60", resources: {memory: 1Gi}}},
	  jobs: {head: {tasks: [head]}, t: {tasks: [t], trigger: on demand}}}`
	for _, size := range []struct{ head, quota int64 }{{1, 1}, {1, 4}, {2, 4}, {4, 4}} {
		inCluster(t, "a", fmt.Sprintf(strings.ReplaceAll(file, "\t", ""), size.head), size.quota*gi, func(t *testing.T, f *fixture, c *cluster) {
			c.used.MemoryBytes = c.limit
			f.serveFor(30*time.Minute, func(d *Requests) {
				for i := range 150 {
					state := types.RepoState{Repo: "repo", Commit: "x", Patch: types.Patch{Ref: types.Ref(fmt.Sprint("refs/heads/x", i))}}
					assert.Must(d.Submit(t.Context(), Submission{RepoState: state, File: f.source.file, Jobs: f.source.file.Jobs[1:]}))
				}
				c.mutex.Lock()
				defer c.mutex.Unlock()
				c.used.MemoryBytes = 0
			})
			at := slices.IndexFunc(c.requests, func(r *types.TaskRequest) bool { return r.Name == "head" })
			assert.Equal(t, fmt.Sprintf("%+v: the head, which was number %d, waited for no more than a streak and patience", size, at), at >= 0 && at <= 60, true)
		})
	}
}

func TestATaskThatNeverFitsBesideOthersPodsStopsNoOther(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes many thousands of calls")
	}
	for memory, want := range map[string]string{"1Gi": "FAILURE out_of_memory 7936", "8Gi": "MISHAP quota 8192"} {
		tasks := `tasks: {a: {command: "1", max_attempts: 1, resources: {memory: ` + memory + `}}`
		for i := range 150 {
			tasks += fmt.Sprintf(`, s%d: {command: "%d", resources: {memory: 1Gi}}`, i, 60+i%7*9)
		}
		inCluster(t, "a", tasks+"}", 8*gi, func(t *testing.T, f *fixture, c *cluster) {
			c.used.MemoryBytes = 256 << 20
			c.result = func(r *types.TaskRequest, result *types.TaskResult) {
				if r.Name == "a" {
					result.Status, result.Reason = types.TaskMishap, types.ReasonOutOfMemory
				}
			}
			f.serveFor(2*time.Hour, nil)
			others := slices.DeleteFunc(c.requests, func(r *types.TaskRequest) bool { return r.Name == "a" })
			last := assert.Must(f.db.Tasks(t.Context(), db.TaskQuery{Repo: "repo", Name: "a", WithDiscarded: true}))
			a := slices.MaxFunc(last, func(x, y *types.Task) int { return x.Created.Compare(y.Created) })
			assert.Equal(t, memory, []any{len(others), fmt.Sprint(a.Status, " ", a.Reason, " ", a.Resources.MemoryBytes>>20)}, []any{150, want})
		})
	}
}

type namespace struct{ *cluster }

func (c namespace) GetAllMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	return c.GetFreeMachines(ctx, pool)
}

func TestAPoolThatIsOneMachineIsBusyWithATaskThatIsStillPending(t *testing.T) {
	inCluster(t, "a", hungry, gi, func(t *testing.T, f *fixture, c *cluster) {
		f.config.Pools[0].Executor, f.config.Pools[0].OneMachine, c.pending = namespace{c}, true, true
		f.serveFor(30*time.Second, func(d *Requests) {
			time.Sleep(10 * time.Second)
			view := assert.Must(d.Pools(t.Context()))[0]
			assert.Equal(t, "its tasks", len(view.Tasks[view.Machines[0].ID]), 1)
		})
	})
}
