package repos

import (
	"context"
	"iter"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/types"
)

// A head-only task, such as a deployment, must never run at a commit older than one where it has already run. That
// would happen when a branch is moved back: the old commit is a head again, and the newer one, with its run, has
// left the planner's history. Only the store still knows of that run, and only git knows that it was newer.

// markOvertaken returns a copy of a snapshot's commits in which each head lists the head-only tasks that have run at
// a commit built on it. It also returns the runs that it has looked at.
func markOvertaken(ctx context.Context, source Source, store *persist.Store, commits []planner.Commit) ([]planner.Commit, map[types.TaskID]bool, error) {
	commits = slices.Clone(commits)
	checked := map[types.TaskID]bool{}
	runsOf := map[types.TaskName][]*types.Task{}
	for head, notNewer := range heads(commits) {
		for _, name := range head.File.HeadOnlyTasks() {
			runs, read := runsOf[name]
			if !read {
				var err error
				runs, err = store.RecentRuns(ctx, source.Repo(), name)
				if err != nil {
					return nil, nil, err
				}
				runsOf[name] = runs
				for _, run := range runs {
					checked[run.ID] = true
				}
			}
			overtakes := func(run *types.Task) bool {
				return !run.IsTry() && !notNewer[run.Commit] && source.IsAncestor(ctx, head.ID, run.Commit)
			}
			if slices.ContainsFunc(runs, overtakes) {
				head.Overtaken = append(slices.Clip(head.Overtaken), name)
			}
		}
	}
	return commits, checked, nil
}

// missesHeadOnlyRun reports whether markOvertaken must be repeated. The planner went on with the old snapshot
// during the load, and may have started a head-only task at a commit that is newer than one of the new heads.
func missesHeadOnlyRun(e event.RepoLoaded, written iter.Seq[*types.Task]) bool {
	for head, notNewer := range heads(e.Commits) {
		names := head.File.HeadOnlyTasks()
		if len(names) == 0 {
			continue
		}
		for run := range written {
			if !run.IsTry() && !e.CheckedRuns[run.ID] && !notNewer[run.Commit] && slices.Contains(names, run.Name) {
				return true
			}
		}
	}
	return false
}

// heads yields each head that has a tasks file, with a set of commits that cannot have been built on it. Parents
// come before their children in a snapshot, so those are the head itself and all commits listed before it.
func heads(commits []planner.Commit) iter.Seq2[*planner.Commit, map[types.CommitID]bool] {
	return func(yield func(*planner.Commit, map[types.CommitID]bool) bool) {
		listed := make(map[types.CommitID]bool, len(commits))
		for i := range commits {
			c := &commits[i]
			listed[c.ID] = true
			if c.Head && c.File != nil && !yield(c, listed) {
				return
			}
		}
	}
}
