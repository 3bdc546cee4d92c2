package sweeper

import (
	"context"
	"errors"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/types"
)

// Usage lists the tasks and commits that the loop needs at one moment. A sweep must spare them.
type Usage struct {
	// since is when the oldest unfinished task was created. Without any, it is when the reading began.
	since time.Time
	// taken is when the reading ended.
	taken      time.Time
	unfinished map[types.TaskID]bool
	// commits holds the commits whose records are needed.
	commits map[retention.RepoCommit]bool
	// unread holds the repositories that have not been read yet. Any of their commits may be needed.
	unread map[types.Repo]bool
}

// Needs reports whether the records at a commit must be kept.
func (u *Usage) Needs(commit retention.RepoCommit) bool {
	return u.unread[commit.Repo] || u.commits[commit]
}

func (u *Usage) add(repo types.Repo, commit types.CommitID) {
	u.commits[retention.RepoCommit{Repo: repo, Commit: commit}] = true
}

// Usage reads what is in use now.
func (s *Sweeper) Usage(ctx context.Context) (*Usage, error) {
	u := &Usage{since: time.Now(), unfinished: map[types.TaskID]bool{}, commits: map[retention.RepoCommit]bool{}, unread: map[types.Repo]bool{}}
	tasks, tasksErr := s.options.DB.Tasks(ctx, db.TaskQuery{Unfinished: true, WithDiscarded: true})
	jobs, jobsErr := s.options.DB.Jobs(ctx, db.JobQuery{OpenRequests: true})
	known, culpritsErr := loop.KnownCulprits(ctx, s.options.DB)
	err := errors.Join(tasksErr, jobsErr, culpritsErr)
	// A culprit points to the attempt that shows its failure.
	for series, culprits := range known {
		for _, c := range culprits {
			u.add(series.Repo, c.Commits[len(c.Commits)-1])
		}
	}
	for _, t := range tasks {
		u.add(t.Repo, t.Commit)
		u.unfinished[t.ID] = true
		if t.Created.Before(u.since) {
			u.since = t.Created
		}
	}
	for _, j := range jobs {
		u.add(j.Repo, j.Commit)
	}
	for _, source := range s.options.Sources {
		err = errors.Join(err, s.addScheduled(ctx, u, source.Repo()))
	}
	u.taken = time.Now()
	return u, err
}

// addScheduled adds the commits of a repository whose records can affect what is scheduled.
func (s *Sweeper) addScheduled(ctx context.Context, u *Usage, repo types.Repo) error {
	snapshot := s.options.Snapshot(repo)
	if snapshot == nil {
		u.unread[repo] = true
		return nil
	}
	headOnly := map[types.TaskName]bool{}
	for _, c := range snapshot.Commits {
		u.add(repo, c.ID)
		if c.Head && c.File != nil {
			for _, name := range c.File.HeadOnlyTasks() {
				headOnly[name] = true
			}
		}
	}
	for _, commit := range s.options.LineCommits(repo) {
		u.add(repo, commit)
	}
	// Without the records of its jobs, a try ref would be tried again.
	for _, try := range snapshot.Tries {
		u.add(repo, try.Commit)
	}
	// Without the records of its latest runs, a head-only task could run at an older commit.
	for name := range headOnly {
		runs, err := s.options.DB.Tasks(ctx, loop.RecentRuns(repo, name))
		if err != nil {
			return err
		}
		for _, run := range runs {
			u.add(repo, run.Commit)
		}
	}
	return nil
}
