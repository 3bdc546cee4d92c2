package loop

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

const (
	// recentHeadOnly is how many of a head-only task's latest runs are checked for a newer commit.
	recentHeadOnly   = 20
	commitsInOneRead = 30
	readsAtOnce      = 3
)

// restore reads what does not depend on a repository's history.
func (s *session) restore() error {
	ctx, cancel := s.storeContext()
	defer cancel()
	state, err := s.DB.State(ctx)
	if err != nil {
		return err
	}
	maps.Copy(s.histories, state.Histories)
	if s.clocks, s.told = state.Clocks, state.Told; s.Outbox != nil {
		s.Outbox.Send(state.Notices)
	}
	unfinished, tasksErr := s.DB.Tasks(ctx, db.TaskQuery{Unfinished: true, WithDiscarded: true})
	s.requests, err = s.DB.Jobs(ctx, db.JobQuery{OpenRequests: true})
	if err := errors.Join(tasksErr, err, s.restoreControls(state)); err != nil {
		return err
	}
	for _, job := range s.requests {
		if s.sources[job.Repo] == nil && !s.UntilIdle {
			job.Status, job.CanceledBy, job.Detail, job.Finished = types.JobCanceled, types.TheScheduler, "its repository is no longer watched", s.now()
			s.ended = append(s.ended, job)
		}
	}
	s.planner.Restore(s.now(), planner.Records{Tasks: unfinished, Streaks: state.Streaks, Sizes: state.Sizes})
	for _, task := range unfinished {
		f := s.newFlight(task, task.Created, nil)
		// Without its definition, a task can be neither triggered again nor discarded.
		if f.waitsForRepo = s.sources[task.Repo] != nil; !f.waitsForRepo {
			s.recover(f)
		}
	}
	return nil
}

// apply gives the planner a snapshot, and the stored records that belong to it.
func (s *session) apply(source Source, snapshot *repowatch.Snapshot) error {
	// What is read below must be as new as what the planner is about to forget.
	if err := s.save(); err != nil {
		return err
	}
	repo, before := source.Repo(), s.applied[source.Repo()]
	commits, err := s.markOvertaken(source, snapshot.Commits)
	if err != nil {
		return err
	}
	ids, inHistory := make([]types.CommitID, len(commits)), map[types.CommitID]bool{}
	for i, c := range commits {
		ids[i], inHistory[c.ID] = c.ID, true
	}
	wanted := s.planner.SetHistory(s.now(), repo, commits)
	if before == nil {
		// Tasks at commits that went while the service was down may still own some that remain.
		wanted = append(wanted, slices.DeleteFunc(slices.Clone(s.histories[repo]), func(id types.CommitID) bool { return inHistory[id] })...)
	}
	if err := s.restoreCommits(repo, wanted); err != nil {
		return err
	}
	if !slices.Equal(ids, s.histories[repo]) {
		s.unsaved.Histories = map[types.Repo][]types.CommitID{repo: ids}
		s.histories[repo] = ids
	}
	if s.JudgeHeads {
		s.judgeHeads(repo, before, snapshot)
	}
	s.applied[repo], s.hasNews, s.nextPeriodic = snapshot, true, time.Time{}
	s.dropRefusals()
	s.Observer.Repository(repo, snapshot)
	s.wakePools()
	// After a reload the desk goes on showing a repository until this loop has read it too.
	shown := maps.Clone(*s.Requests.snapshots.Load())
	shown[repo] = snapshot
	s.Requests.snapshots.Store(&shown)
	s.Requests.version.Add(1)
	if before == nil {
		if err := s.restoreRequests(source); err != nil {
			return err
		}
		for _, f := range s.flights {
			if f.waitsForRepo && f.task.Repo == repo {
				f.waitsForRepo = false
				s.recover(f)
			}
		}
	}
	if s.UntilIdle {
		return nil
	}
	return s.followTryRefs(repo, before, snapshot)
}

// restoreCommits reads a few commits at a time, so that no window is too large for the store's deadline.
func (s *session) restoreCommits(repo types.Repo, commits []types.CommitID) error {
	seen := map[types.CommitID]bool{}
	// Their order is kept, which is nearly that of their tasks.
	commits = slices.DeleteFunc(slices.Clone(commits), func(id types.CommitID) (repeated bool) {
		repeated, seen[id] = seen[id], true
		return repeated
	})
	chunks := slices.Collect(slices.Chunk(commits, commitsInOneRead))
	tasks, jobs := make([][]*types.Task, len(chunks)), make([][]*types.Job, len(chunks))
	readers, failed := errgroup.WithContext(context.Background())
	readers.SetLimit(readsAtOnce)
	for i, some := range chunks {
		readers.Go(func() (err error) {
			if failed.Err() != nil {
				return nil
			}
			ctx, cancel := s.storeContext()
			defer cancel()
			if tasks[i], err = s.DB.Tasks(ctx, db.TaskQuery{Repo: repo, Commits: some}); err == nil {
				jobs[i], err = s.DB.Jobs(ctx, db.JobQuery{Repo: repo, Commits: some})
			}
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return err
	}
	all := planner.Records{Tasks: slices.Concat(tasks...), Jobs: slices.Concat(jobs...)}
	slices.SortFunc(all.Tasks, func(a, b *types.Task) int {
		if order := a.Created.Compare(b.Created); order != 0 {
			return order
		}
		return cmp.Compare(a.ID, b.ID)
	})
	s.planner.Restore(s.now(), all)
	return nil
}

// restoreRequests takes up a repository's unfinished forced, try and periodic jobs.
func (s *session) restoreRequests(source Source) error {
	var commits []types.CommitID
	for _, job := range s.requests {
		if job.Repo != source.Repo() {
			continue
		}
		file, err := source.TasksAt(s.ctx, job.Commit)
		if err == nil {
			err = s.planner.AddJob(s.now(), job, file)
		}
		if err != nil {
			s.abandon(job, err)
			continue
		}
		commits = append(commits, job.Commit)
	}
	// Those records must not be read while the planner has changes to them that are not stored.
	if err := s.save(); err != nil {
		return err
	}
	return s.restoreCommits(source.Repo(), commits)
}

// abandon ends a job whose tasks cannot be learned any more, unless that may be for the stop.
func (s *session) abandon(job *types.Job, cause error) {
	if s.ctx.Err() == nil {
		s.Log.Error("a job cannot go on", "job", job.ID, "error", cause)
		job.Status, job.Detail, job.Finished = types.JobMishap, "after a restart: "+cause.Error(), s.now()
		s.ended = append(s.ended, job)
	}
}

// RecentRuns selects the records that keep a head-only task from running at an older commit.
func RecentRuns(repo types.Repo, name types.TaskName) db.TaskQuery {
	return db.TaskQuery{Repo: repo, Name: name, WithDiscarded: true, Newest: recentHeadOnly}
}

// markOvertaken notes the head-only tasks that already ran at a commit built on
// a head, as after a branch was moved back.
func (s *session) markOvertaken(source Source, commits []planner.Commit) ([]planner.Commit, error) {
	ctx, cancel := s.storeContext()
	defer cancel()
	commits = slices.Clone(commits)
	earlier := map[types.CommitID]bool{}
	for i := range commits {
		head := &commits[i]
		if earlier[head.ID] = true; !head.Head || head.File == nil {
			continue
		}
		for _, name := range head.File.HeadOnlyTasks() {
			recent, err := s.DB.Tasks(ctx, RecentRuns(source.Repo(), name))
			if err != nil {
				return nil, err
			}
			if slices.ContainsFunc(recent, func(t *types.Task) bool {
				return !t.IsTry() && !earlier[t.Commit] && source.IsAncestor(ctx, head.ID, t.Commit)
			}) {
				head.Overtaken = append(slices.Clip(head.Overtaken), name)
			}
		}
	}
	return commits, nil
}
