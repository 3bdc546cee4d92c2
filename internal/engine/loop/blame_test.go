package loop

import (
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestACulpritThatHasLeftTheWindowSurvivesRestarts(t *testing.T) {
	withFakeClock(t, "", oneTask, func(t *testing.T, f *fixture, r *remote) {
		f.config.DB = f.db.DB // the wrapper hides the collections
		f.config.Planner.RememberCulprits = true
		r.result = func(request *types.TaskRequest, result *types.TaskResult) {
			if request.Tags["scheduler_revision"] >= "b" {
				result.Status, result.ExitCode = types.TaskFailure, 1
			}
		}
		want := []string{"test was broken by commit b, which is sure"}
		for _, f.source.commits = range []string{"abc", "cde", "efg", "ghi"} {
			assert.Equal(t, "culprits in the window "+f.source.commits, describeCulprits(f.run()), want)
		}
		f.source.commits = "xyz"
		assert.Equal(t, "the kind in another history", f.run().Culprits[0].Kind, planner.CulpritBeforeWindow)
		assert.Equal(t, "records left", len(assert.Must(KnownCulprits(t.Context(), f.config.DB))), 0)
	})
}

func TestAPassAfterTheMemoryLimitWasRaisedIsNoFlake(t *testing.T) {
	for name, c := range map[string]struct {
		max    int64
		needs  float64
		flakes int
	}{"a higher limit": {8 * gi, 3, 0}, "the same memory": {2 * gi, 1.5, 1}} {
		inCluster(t, "a", hungry, 64*gi, func(t *testing.T, f *fixture, cluster *cluster) {
			f.config.Planner.Search = false
			f.config.Pools[0].Limits.Memory = spec.MemoryRetry{Multiplier: 2, Max: 2 * gi}
			cluster.result = needing(map[string]float64{"a": 3})
			assert.Equal(t, "the job at first", f.run().HeadJobs[0].Status, types.JobFailure)

			f.config.Pools[0].Limits.Memory.Max = c.max
			cluster.result = needing(map[string]float64{"a": c.needs})
			job := &types.Job{
				ID: "again", RepoState: types.RepoState{Repo: "repo", Commit: "a"}, Name: "t",
				Kind: types.JobForced, Isolated: true, Status: types.JobInProgress, Created: time.Now(),
			}
			assert.Equal(t, "writing", f.db.Write(t.Context(), db.Batch{Jobs: []*types.Job{job}}), nil)
			flakes := f.run().Flakes
			assert.Equal(t, "the forced job", f.jobStatuses(), []string{"forced SUCCESS"})
			assert.Equal(t, "flakes with "+name, len(flakes), c.flakes)
		})
	}
}

func describeCulprits(summary *Summary) (lines []string) {
	for _, c := range summary.Culprits {
		lines = append(lines, c.Headline()+map[bool]string{true: ", which is sure"}[c.Confidence >= 0.99])
	}
	return lines
}
