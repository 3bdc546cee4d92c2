package jobs

import (
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/loop/repos"
	"github.com/scheduler/scheduler/types"
)

// CancelUnwatched takes the open jobs from before the session, and ends each whose repository is no longer configured.
func (js *Jobs) CancelUnwatched(open []*types.Job) {
	for _, job := range open {
		if !js.options.Repos.Watches(job.Repo) {
			job.CanceledBy = types.TheScheduler
			js.endOutsidePlanner(job, types.JobCanceled, "its repository is no longer watched")
		}
	}
}

// Restore gives the planner a repository's open jobs from before the session, and the tasks that they have had.
func (js *Jobs) Restore(update *repos.Update) {
	var commits []types.CommitID
	var tryRuns map[types.RepoState]persist.TryRun
	followed := map[types.RepoState]bool{}
	for _, job := range update.OpenJobs {
		if job.IsTry() && !followed[job.RepoState] {
			followed[job.RepoState] = true
			if tryRuns == nil {
				tryRuns = update.Records.TryRuns()
			}
			js.options.Notifications.FollowTryRun(job.RepoState, tryRuns[job.RepoState], DefaultTryJobs(update.JobFiles[job.TestedCommit()].File, job.Refs.Target))
		}
		if err := js.restore(job, update); err != nil {
			js.options.Log.Error("a job cannot go on", "job", job.ID, "error", err)
			js.endOutsidePlanner(job, types.JobMishap, "after a restart: "+err.Error())
			continue
		}
		commits = append(commits, job.Commit)
	}
	js.options.Planner.Restore(js.options.Now(), update.Records.At(commits))
}

func (js *Jobs) restore(job *types.Job, update *repos.Update) error {
	file := update.JobFiles[job.TestedCommit()]
	if file.Err != nil {
		return file.Err
	}
	return js.options.Planner.AddJob(js.options.Now(), job, file.File)
}

// endOutsidePlanner ends and stores a job that the planner does not hold.
func (js *Jobs) endOutsidePlanner(job *types.Job, status types.JobStatus, detail string) {
	job.Status = status
	job.Detail = detail
	job.Finished = js.options.Now()
	js.options.Writer.AddJob(job)
}
