package sweeper

import (
	"context"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// pinAwaitedOutputs makes the next sweep of the content store spare the outputs that waiting tasks may need. A task
// that waits for a machine, or for another dependency, has no attempt yet, and so has pinned nothing itself.
//
// The pins are under the IDs of finished attempts, so they are forgotten again unless each sweep renews them.
func (s *Sweeper) pinAwaitedOutputs(ctx context.Context) error {
	for _, source := range s.options.Sources {
		commits, err := s.commitsWithWaitingTasks(ctx, source.Repo())
		if err != nil {
			return err
		}
		passed, err := s.options.DB.Tasks(ctx, db.TaskQuery{Repo: source.Repo(), Commits: commits, Status: types.TaskSuccess})
		if err != nil {
			return err
		}
		for _, task := range passed {
			s.options.Store.Use(task.ID, task.Outputs)
		}
	}
	return nil
}

// commitsWithWaitingTasks returns the heads that have an unfinished job, and the commits of unfinished forced, try and
// periodic jobs. It leaves out the rest of the window. A task that no machine can run keeps a job unfinished at every
// commit, and sparing the outputs of all of them would fill the disk.
func (s *Sweeper) commitsWithWaitingTasks(ctx context.Context, repo types.Repo) ([]types.CommitID, error) {
	// Neither list may be nil, which would select all commits.
	heads, commits := []types.CommitID{}, []types.CommitID{}
	if snapshot := s.options.Snapshot(repo); snapshot != nil {
		for _, c := range snapshot.Commits {
			if c.Head {
				heads = append(heads, c.ID)
			}
		}
	}
	for _, query := range []db.JobQuery{{Repo: repo, Commits: heads}, {Repo: repo, OpenRequests: true}} {
		jobs, err := s.options.DB.Jobs(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, job := range jobs {
			if !job.Status.Done() {
				commits = append(commits, job.Commit)
			}
		}
	}
	return append(commits, s.options.LineCommits(repo)...), nil
}
