package loop

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const hungry = `tasks: {t: {command: "60", resources: {memory: 1Gi}, max_attempts: 1}}`

// needing returns a hook that has the tasks at each commit use the given number of GiB.
func needing(needs map[string]float64) func(*types.TaskRequest, *types.TaskResult) {
	return func(r *types.TaskRequest, result *types.TaskResult) {
		result.PeakMemoryBytes = int64(needs[r.Tags["scheduler_revision"]] * gi)
		if result.PeakMemoryBytes > r.Resources.MemoryBytes {
			result.Status, result.Reason, result.Detail = types.TaskMishap, types.ReasonOutOfMemory, "killed"
		}
	}
}

func TestPitfallSizesOverAPreemptionAndARestart(t *testing.T) {
	inCluster(t, "a", hungry, 64*gi, func(t *testing.T, f *fixture, c *cluster) {
		c.result = func(r *types.TaskRequest, result *types.TaskResult) {
			needing(map[string]float64{"a": 3})(r, result)
			if r.Environment["SCHEDULER_ATTEMPT"] == "1" {
				result.Reason = types.ReasonPreempted
			}
		}
		f.runFor(90 * time.Second)
		time.Sleep(time.Minute)
		f.run()
		assert.Equal(t, "sizes", c.sizes(), "t@a=1 t@a=2 t@a=2 t@a=4")
		f.expectStored("t@a MISHAP out_of_memory", "t@a MISHAP preempted", "t@a MISHAP out_of_memory", "t@a SUCCESS exit")
	})
}

func TestAtTheLimitATaskFailsSayingSo(t *testing.T) {
	for name, c := range map[string]struct {
		retry       spec.MemoryRetry
		quota       int64
		sizes, says string
	}{
		"max":             {spec.MemoryRetry{Multiplier: 3, Max: 5 * gi}, 64, "t@a=1 t@a=3 t@a=5", "5.0 GiB was too little, and is the most"},
		"the whole quota": {spec.MemoryRetry{Multiplier: 2}, 6, "t@a=1 t@a=2 t@a=4 t@a=6", "6.0 GiB was too little, and is the most"},
		"a factor of 1":   {spec.MemoryRetry{Multiplier: 1}, 64, "t@a=1", "its pool gives no more"},
		"off":             {spec.MemoryRetry{}, 64, "t@a=1", "its pool gives no more"},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, "a", hungry, c.quota*gi, func(t *testing.T, f *fixture, cluster *cluster) {
				f.config.Planner.Search, f.config.Pools[0].Limits.Memory, cluster.result = false, c.retry, needing(map[string]float64{"a": 100})
				status := f.run().HeadJobs[0].Status
				last := f.tasks()[len(f.tasks())-1]
				assert.Equal(t, last.Detail, []any{cluster.sizes(), status, last.Status, last.Reason, strings.Contains(last.Detail, c.says)},
					[]any{c.sizes, types.JobFailure, types.TaskFailure, types.ReasonOutOfMemory, true})
			})
		})
	}
}

func TestLaterCommitsStartAtTheSizeThatWorkedUntilPeaksStayLow(t *testing.T) {
	const commits = "abcdefghijklmnop"
	inCluster(t, "", hungry, 64*gi, func(t *testing.T, f *fixture, c *cluster) {
		needs := map[string]float64{"a": 3, "d": 1.9}
		for i, commit := range strings.Split(commits, "") {
			needs[commit] = max(needs[commit], 0.5)
			c.result, f.source.commits = needing(needs), commits[:i+1]
			f.run()
		}
		assert.Equal(t, "sizes", strings.ReplaceAll(c.sizes(), "t@", ""), "a=1 a=2 a=4 b=4 c=4 d=4 e=4 f=4 g=4 h=4 i=4 j=2 k=2 l=2 m=2 n=2 o=1 p=1")
		assert.Equal(t, "what is kept", assert.Must(f.db.State(t.Context())).Sizes, nil)
	})
}

func TestATryJobKeepsItsSizeToItself(t *testing.T) {
	inCluster(t, "a", hungry, 64*gi, func(t *testing.T, f *fixture, c *cluster) {
		c.result = needing(map[string]float64{"x": 3})
		f.serveFor(90*time.Second, func(d *Requests) {
			assert.Must(d.Submit(t.Context(), Submission{RepoState: types.RepoState{Repo: "repo", Commit: "x", Patch: types.Patch{Ref: "refs/heads/x"}}, File: f.source.file, Jobs: f.source.file.Jobs}))
		})
		f.serveFor(time.Hour, nil)
		f.source.commits = "ab"
		f.serveFor(time.Hour, nil)
		assert.Equal(t, "sizes", c.sizes(), "t@a=1 t@x=1 t@x=2 t@x=4 t@b=1")
	})
}

// printingCluster is a cluster without our runner, whose tasks all print the same, a byte at a time.
type printingCluster struct{ *cluster }

func (printingCluster) OpenLog(context.Context, types.ExecutorTaskID, int64) (io.ReadCloser, error) {
	return io.NopCloser(iotest.OneByteReader(strings.NewReader("java.lang.OutOfMemoryError: heap"))), nil
}

func (c printingCluster) GetFreeMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	machines, err := c.cluster.GetFreeMachines(ctx, pool)
	machines[0].Dimensions = append(machines[0].Dimensions, "type:small", "type:big")
	return machines, err
}

func TestKeysAreFoundInTheLogOfAFailureAndSizesBecomeDimensions(t *testing.T) {
	inCluster(t, "a", `tasks: {t: {command: "60", resources: {memory: 1Gi}, dimensions: ["type:small"]}}`, 64*gi, func(t *testing.T, f *fixture, c *cluster) {
		p := &f.config.Pools[0]
		p.Executor, p.OwnRunner = printingCluster{c}, false
		p.Limits.Memory.ErrorKeys, p.Limits.Memory.Classes = []string{"OutOfMemoryError"}, []spec.SizeClass{{MemoryBytes: 16 * gi, Dimensions: types.Dimensions{"type:big"}}}
		c.result = func(r *types.TaskRequest, result *types.TaskResult) {
			if r.Resources.MemoryBytes == gi {
				result.Status, result.ExitCode = types.TaskFailure, 1
			}
		}
		f.run()
		f.expectStored("t@a MISHAP out_of_memory", "t@a SUCCESS exit")
		assert.Equal(t, "the second", []string{c.sizes(), c.requests[1].Dimensions.String()}, []string{"t@a=1 t@a=16", "pool:p, type:big"})
	})
}

func TestASizeThatDidNotHelpIsNotKept(t *testing.T) {
	for reason, want := range map[types.Reason]string{
		types.ReasonOutOfMemory:   "a=1 a=2 b=2 b=4 b=6 c=2",
		types.ReasonUnschedulable: "a=1 a=2 b=2 b=4 b=6 b=2 b=4 b=6 b=2 b=4 b=6 c=2",
	} {
		inCluster(t, "", hungry, 6*gi, func(t *testing.T, f *fixture, c *cluster) {
			f.config.Planner.Search = false
			c.result = func(r *types.TaskRequest, result *types.TaskResult) {
				needing(map[string]float64{"a": 1.5, "b": 100, "c": 1.5})(r, result)
				if r.Resources.MemoryBytes == 6*gi {
					result.Reason = reason
				}
			}
			for _, f.source.commits = range []string{"a", "ab", "abc"} {
				f.run()
			}
			assert.Equal(t, string(reason), strings.ReplaceAll(c.sizes(), "t@", ""), want)
		})
	}
}

func TestARaisedQuotaIsNoticed(t *testing.T) {
	inCluster(t, "a", strings.Replace(hungry, "60", "600", 1), 3*gi, func(t *testing.T, f *fixture, c *cluster) {
		f.config.Planner.Search, c.result = false, needing(map[string]float64{"a": 3.5, "x": 3.5})
		f.serveFor(2*time.Hour, func(d *Requests) {
			time.Sleep(time.Hour)
			c.mutex.Lock()
			c.limit = 8 * gi
			c.mutex.Unlock()
			assert.Must(d.Submit(t.Context(), Submission{RepoState: types.RepoState{Repo: "repo", Commit: "x", Patch: types.Patch{Ref: "refs/heads/x"}}, File: f.source.file, Jobs: f.source.file.Jobs}))
		})
		assert.Equal(t, "sizes", strings.ReplaceAll(c.sizes(), "t@", ""), "a=1 a=2 a=3 x=1 x=2 x=4")
	})
}
