package loop

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const (
	oneTask  = `tasks: {test: {command: x}}`
	twoPools = `tasks: {a: {command: x}, b: {command: x, dimensions: ["pool:q"]}}`
	always   = math.MaxInt32
)

// withFakeClock runs a test on a clock of its own, with one pool of one remote machine.
func withFakeClock(t *testing.T, commits, tasks string, test func(*testing.T, *fixture, *remote)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f, r := newFixture(t, commits, tasks), newRemote("p", 1)
		f.addPool("p", r)
		test(t, f, r)
	})
}

// Skia triggers first, so a crash or a store error leaves a task that nobody knows of.
func TestDefectATaskIsStoredBeforeItIsTriggered(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
		failures := 2
		f.db.before = func(batch db.Batch) error {
			if len(batch.Tasks) > 0 && failures > 0 {
				failures--
				synctest.Wait()
				assert.Equal(t, "executions before the write", r.ran(), "")
				return errAway
			}
			return nil
		}
		f.run()
		f.expectStored("test@a SUCCESS exit")
		assert.Equal(t, "the executed ID", r.requests[0].ID, f.tasks()[0].ID)
	})
}

func TestATriggerWithoutAnAnswerRunsOnce(t *testing.T) {
	for name, fault := range map[string]func(*remote){
		"it is refused":   func(r *remote) { r.before = first(3, "TriggerTask", fail) },
		"it hangs":        func(r *remote) { r.before = first(1, "TriggerTask", hang) },
		"the reply fails": func(r *remote) { r.after = first(3, "TriggerTask", fail) },
		"the reply hangs": func(r *remote) { r.after = first(1, "TriggerTask", hang) },
	} {
		t.Run(name, func(t *testing.T) {
			withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
				fault(r)
				f.run()
				assert.Equal(t, "executions", r.ran(), "test@a")
				f.expectStored("test@a SUCCESS exit")
			})
		})
	}
}

func TestARestartAdoptsOrRepeatsATrigger(t *testing.T) {
	for _, arrived := range []bool{true, false} {
		for _, canFind := range []bool{true, false} {
			withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
				if canFind {
					f.config.Pools[0].Executor = findingRemote{r}
				}
				fault := first(1, "TriggerTask", hang)
				if arrived {
					r.after = fault
				} else {
					r.before = fault
				}
				f.runFor(10 * time.Second)
				f.expectStored("test@a PENDING")
				f.run()
				assert.Equal(t, "executions", r.ran(), "test@a")
				f.expectStored("test@a SUCCESS exit")
			})
		}
	}
}

func TestTasksThatEndWithoutRunning(t *testing.T) {
	for _, c := range []struct {
		err  error
		want []string
	}{
		{fmt.Errorf("%w: no", types.ErrRejected), []string{"test@a MISHAP setup_failed"}},
		{errAway, slices.Repeat([]string{"test@a MISHAP expired"}, 3)},
	} {
		withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
			f.config.Pools[0].Executor = findingRemote{r}
			r.before = first(always, "TriggerTask", func(context.Context) error { return c.err })
			assert.Equal(t, "job", f.run().HeadJobs[0].Status, types.JobMishap)
			f.expectStored(c.want...)
		})
	}
}

func TestATaskThatItsExecutorForgetsIsRunAgain(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(_ *testing.T, f *fixture, r *remote) {
		f.runFor(10 * time.Second)
		clear(r.accepted)
		f.run()
		f.expectStored("test@a MISHAP machine_lost", "test@a SUCCESS exit")
	})
}

func TestAPoolThatFailsOrHangsDelaysNoOther(t *testing.T) {
	var alone time.Duration
	for _, fault := range []func(context.Context) error{nil, fail, hang} {
		withFakeClock(t, "abcd", twoPools, func(t *testing.T, f *fixture, r *remote) {
			other, began := newRemote("q", 1), time.Now()
			f.addPool("q", other)
			if fault != nil {
				other.before = func(ctx context.Context, _ string) error { return fault(ctx) }
			}
			f.runFor(time.Hour)
			assert.Equal(t, "executions", r.ran(), "a@a a@b a@c a@d")
			took := r.accepted[r.requests[3].ID].Sub(began)
			if fault == nil {
				alone = took
			} else {
				assert.Equal(t, "time to the last trigger", took, alone)
			}
		})
	}
}

// In Skia, executors that are polled together overwrite each other's pending tasks.
func TestDefectEachPoolCountsItsOwnPendingTasks(t *testing.T) {
	withFakeClock(t, "abcdefgh", twoPools, func(t *testing.T, f *fixture, r *remote) {
		other := newRemote("q", 3)
		f.addPool("q", other).PollInterval = 300 * time.Millisecond
		f.config.Pools[0].PollInterval = 300 * time.Millisecond
		// Slow triggers are pending too, though the executor has not heard of them.
		other.before = first(always, "TriggerTask", func(ctx context.Context) error { retry.Sleep(ctx, 2*time.Second); return nil })
		f.run()
		assert.Equal(t, "tasks", len(f.tasks()), 16)
		assert.Equal(t, "most tasks at once", []int{r.maxAtOnce, other.maxAtOnce}, []int{1, 3})
	})
}

// In Skia, one failed merge of inputs cancels the others of its round.
func TestDefectBadInputsEndOnlyTheirOwnTask(t *testing.T) {
	withFakeClock(t, "a", `tasks: {bad: {command: x, inputs: [bad]}, good: {command: x}, slow: {command: x, inputs: [slow]}}`, func(t *testing.T, f *fixture, r *remote) {
		r.machines = 3
		slow := first(2, "slow", fail)
		f.source.inputs = func(_ types.CommitID, inputs spec.Inputs) error {
			if inputs.Paths[0] == "bad" {
				return retry.Permanent(errors.New("bad inputs"))
			}
			return slow(t.Context(), inputs.Paths[0])
		}
		f.run()
		f.expectStored("bad@a MISHAP setup_failed", "good@a SUCCESS exit", "slow@a SUCCESS exit")
	})
}

func failFrom(commit string) func(*types.TaskRequest, *types.TaskResult) {
	return func(request *types.TaskRequest, result *types.TaskResult) {
		if request.Tags["scheduler_revision"] >= commit {
			result.Status, result.ExitCode = types.TaskFailure, 1
		}
	}
}

func TestHintsAreEnoughAndTheirRepeatsHarmless(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
		f.config.Pools[0].Executor, f.config.Pools[0].PollInterval, r.result = hintingRemote{r}, 1000*time.Hour, failFrom("a")
		f.run()
		f.expectStored("test@a FAILURE exit", "test@a FAILURE exit")
		assert.Equal(t, "ends", f.ends, map[types.TaskID]int{"t001": 1, "t002": 1})
	})
}

func TestFaultsAndRestartsAtAnyTimeLoseAndRepeatNothing(t *testing.T) {
	for seed := range uint64(12) {
		withFakeClock(t, "abcdefgh", `tasks: {build: {command: x}, test: {command: x, dependencies: [build]}}`, func(t *testing.T, f *fixture, r *remote) {
			var mutex sync.Mutex
			random, calm := rand.New(rand.NewPCG(seed, 4)), false
			sometimes := func() error {
				mutex.Lock()
				defer mutex.Unlock()
				if !calm && random.IntN(8) == 0 {
					return errAway
				}
				return nil
			}
			r.machines = 2
			r.result = func(request *types.TaskRequest, result *types.TaskResult) {
				if request.Name == "test" {
					failFrom("f")(request, result)
				}
			}
			r.before = func(context.Context, string) error { return sometimes() }
			f.db.before = func(db.Batch) error { return sometimes() }
			r.after, f.db.after, f.config.UntilIdle = r.before, f.db.before, false
			for i := range 8 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(seed*7+uint64(i)*23)*time.Second)
				_, _ = f.newLoop().Run(ctx) // it may end on a store error
				cancel()
			}
			calm, f.config.UntilIdle = true, true
			assert.Equal(t, "culprits", describeCulprits(f.run()), []string{"test was broken by commit f, which is sure"})
			var owned []string
			for _, task := range f.tasks() {
				if _, ran := r.accepted[task.ID]; !ran || task.Reason != types.ReasonExit {
					t.Errorf("seed %d: %+v", seed, task)
				}
				for _, id := range task.Blamelist {
					owned = append(owned, fmt.Sprintf("%s@%s", task.Name, id))
				}
			}
			slices.Sort(owned)
			assert.Equal(t, "owners, and distinct owners", []int{len(owned), len(slices.Compact(owned))}, []int{16, 16})
			assert.Equal(t, "executions", len(r.requests), len(f.tasks()))
			// Each task runs at each commit, and each of the three failures is retried. Only the search may run more.
			needed := 0
			for _, task := range f.tasks() {
				if task.Attempt == 0 || task.Attempt == 1 && task.Status == types.TaskFailure {
					needed++
				} else if task.Purpose != types.PurposeSearch {
					t.Errorf("seed %d: a needless attempt: %+v", seed, task)
				}
			}
			assert.Equal(t, "needed attempts", needed, 19)
		})
	}
}

func TestALoopWithAGoalGivesUpOnAStoreThatStaysBroken(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
		f.db.before = func(db.Batch) error { return errAway }
		if _, err := f.newLoop().Run(t.Context()); !errors.Is(err, errAway) || r.ran() != "" {
			t.Errorf("got %v, after running %q", err, r.ran())
		}
	})
}

func TestAForcePushWhileTheServiceIsDownLeavesOneOwner(t *testing.T) {
	withFakeClock(t, "abc", oneTask, func(t *testing.T, f *fixture, _ *remote) {
		f.config.Planner.Backfill = false
		f.run()
		f.source.commits = "abx"
		f.run()
		tasks := f.tasks()
		assert.Equal(t, "blamelists", fmt.Sprint(tasks[0].Blamelist, tasks[1].Blamelist), "[c] [a b x]")
	})
}

func TestAHeadOnlyTaskNeverRunsAfterANewerCommit(t *testing.T) {
	withFakeClock(t, "abc", `tasks: {publish: {command: x, head_only: true}}`, func(t *testing.T, f *fixture, r *remote) {
		f.source.lineage = "abc"
		for _, f.source.commits = range []string{"abc", "ab", "abx"} {
			f.run()
		}
		assert.Equal(t, "executions", r.ran(), "publish@c publish@x")
	})
}

func TestAHeadOnlyTaskDoesNotGoBackWhenGitHasLostTheNewerCommit(t *testing.T) {
	const long = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMN" // more commits than a run records
	for name, c := range map[string]struct {
		first, then, lost string
		madeLater         bool
		want              string
	}{
		"moved back":                {"abc", "ab", "c", false, "publish@c"},
		"amended before the run":    {"abc", "ab1", "c", false, "publish@1 publish@c"},
		"moved far back":            {long, "ab", "N", false, "publish@N"},
		"far back, and all is lost": {long, "ab", long[2:], false, "publish@N"},
		"rewritten far back, later": {long, "ab1", long[2:], true, "publish@1 publish@N"},
	} {
		withFakeClock(t, c.first, `tasks: {publish: {command: x, head_only: true}}`, func(t *testing.T, f *fixture, r *remote) {
			f.source.lineage, f.source.made = c.first, time.Now()
			f.run()
			f.source.commits, f.source.lost = c.then, c.lost
			if c.madeLater {
				f.source.made = time.Now()
			}
			f.run()
			f.run()
			assert.Equal(t, "executions when "+name, r.ran(), c.want)
		})
	}
}

func (f *fixture) storeJob(id types.JobID, commit types.CommitID, issue string) {
	job := &types.Job{
		ID: id, RepoState: types.RepoState{Repo: "repo", Commit: commit, Patch: types.Patch{Issue: issue}}, Name: "test",
		Kind: types.JobForced, Isolated: issue == "", Status: types.JobInProgress, Created: time.Now(),
	}
	if issue != "" {
		job.Kind = types.JobTry
	}
	assert.Equal(f.t, "writing", f.db.Write(f.t.Context(), db.Batch{Jobs: []*types.Job{job}}), nil)
}

func TestReuse(t *testing.T) {
	withFakeClock(t, "", `tasks: {test: {command: x, idempotent: true}}`, func(t *testing.T, f *fixture, r *remote) {
		r.machines = 4
		step := func(what string, executions int) {
			t.Helper()
			f.run()
			assert.Equal(t, what, len(r.requests), executions)
		}
		f.storeJob("try 1", "a", "1")
		step("a try job runs", 1)
		f.storeJob("try 2", "a", "2")
		step("another reuses it", 1)
		f.source.commits = "abcd"
		step("regular jobs do not, but share one run, though they start together", 2)
		f.storeJob("forced", "d", "")
		step("a forced job reuses nothing", 3)
		f.config.Planner.IgnoreBefore = time.Now().Add(time.Microsecond)
		time.Sleep(time.Second)
		step("nor does a fresh start", 4)
		assert.Equal(t, "open jobs", assert.Must(f.db.Jobs(t.Context(), db.JobQuery{OpenRequests: true})), nil)
	})
}

func TestStoredSkipRulesHold(t *testing.T) {
	withFakeClock(t, "ab", oneTask, func(t *testing.T, f *fixture, r *remote) {
		rules := map[string]*types.SkipRule{"b": {Name: "b", Commits: []types.CommitID{"b"}}, "bad": {Name: "bad", TaskPatterns: []string{"("}}}
		assert.Equal(t, "writing", f.db.Write(t.Context(), db.Batch{State: db.State{SkipRules: rules}}), nil)
		assert.Equal(t, "obstacles", len(f.run().Obstacles), 1)
		assert.Equal(t, "executions", r.ran(), "test@a")
	})
}

func TestAMachineIsNotUsedAgainBeforeItsResultIsKnown(t *testing.T) {
	withFakeClock(t, "abcdefgh", oneTask, func(t *testing.T, f *fixture, r *remote) {
		f.config.Planner.Backfill, r.result = false, failFrom("c")
		r.before = first(always, "GetTaskResult", func(ctx context.Context) error { retry.Sleep(ctx, 20*time.Second); return nil })
		f.run()
		assert.Equal(t, "executions", r.ran(), "test@b test@b test@b test@c test@c test@c test@d test@h test@h")
	})
}
