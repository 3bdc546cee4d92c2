package jobs

import (
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/types"
)

// This file has what is special to the try jobs of a change that is merged into its target. Each merge is a state of
// its own, so one version of a change has several states if it is merged again after the target has moved.

// mergeJob names the job that stands in for all others, when a change cannot be merged.
const mergeJob types.JobName = "(merge)"

func (js *Jobs) addUnmergeable(sub Submission, stored persist.TryRun) *types.Job {
	js.options.Notifications.FollowTryRun(sub.RepoState, stored, nil)
	return js.addEnded(sub, mergeJob, types.JobFailure, fmt.Sprintf("%.2000s", sub.Unmergeable))
}

// otherMerge returns the state at which the same version of a change was last tried, if that is a merge into the same
// branch at another commit. Otherwise it returns the zero state.
func otherMerge(runs map[types.RepoState]persist.TryRun, state types.RepoState) (last types.RepoState) {
	var newest time.Time
	for other, run := range runs {
		if other.Unmerged() != state.Unmerged() || other.Patch.Merge.Into != state.Patch.Merge.Into || len(run.Jobs) == 0 {
			continue
		}
		if created := run.Jobs[len(run.Jobs)-1].Created; created.After(newest) {
			newest, last = created, other
		}
	}
	if last == state {
		return types.RepoState{}
	}
	return last
}

// wasTried reports whether a run has jobs, and none was stopped for another version of its change. A change that was
// tried is not tried again merely because its target has moved, as it will have by the time of a restart.
func wasTried(run persist.TryRun) bool {
	for _, job := range run.NewestJobs() {
		if job.CanceledBy == types.TheScheduler && !job.Finished.Equal(job.Created) {
			return false
		}
	}
	return len(run.Jobs) > 0
}

// repeatOtherJobs follows a request for some jobs that has led to a new merge. It adds the other default jobs that the
// earlier merge had, because the commit status counts only the jobs of one merge, and would wait for them for ever.
func (js *Jobs) repeatOtherJobs(sub Submission, runs map[types.RepoState]persist.TryRun) {
	earlier, own := runs[otherMerge(runs, sub.RepoState)].NewestJobs(), runs[sub.RepoState].NewestJobs()
	asked := sub.Jobs
	sub.Jobs = slices.DeleteFunc(DefaultTryJobs(sub.File, sub.Refs.Target), func(j *spec.Job) bool {
		return earlier[j.Name] == nil || own[j.Name] != nil || slices.Contains(asked, j)
	})
	if js.checkRoom(len(sub.Jobs)) == nil {
		js.addTryJobs(sub, runs[sub.RepoState], sharedTasks)
	}
}

// CompareOlderFailures stores and reports the try jobs whose failures have since turned out to be their targets'.
func (js *Jobs) CompareOlderFailures() {
	for _, job := range js.options.Planner.CompareOlderFailures(js.options.Now()) {
		js.options.Writer.ReviseJob(job)
		js.options.Notifications.JobRevised(job)
	}
}
