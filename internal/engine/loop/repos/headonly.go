package repos

import (
	"context"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/types"
)

// A head-only task, such as a deployment, must never run at a commit older than one where it has already run. That
// would happen when a branch is moved back: the old commit is a head again, and the newer one, with its run, has
// left the planner's history. Only the store still knows of that run, and only git knows that it was newer.
// Git may have lost that commit as well, so each run also records the ancestry of its commit.
//
// The planner starts no head-only task while a snapshot is loading, so the runs that a load reads are all there are.

// recentRuns holds the latest runs of each head-only task, newest first. Those of try jobs and tags are left out.
type recentRuns map[types.TaskName][]*types.Task

// readRecentRuns reads the latest runs of the head-only tasks that the heads define.
func readRecentRuns(ctx context.Context, store *persist.Store, repo types.Repo, commits []planner.Commit) (recentRuns, error) {
	recent := recentRuns{}
	for _, c := range commits {
		if !c.Head || c.File == nil {
			continue
		}
		for _, name := range c.File.HeadOnlyTasks() {
			if _, read := recent[name]; read {
				continue
			}
			// Whether a result stands under paths depends on all runs at the snapshot's commits, however many others followed.
			var since time.Time
			if len(c.File.Task(name).Paths) > 0 {
				since = slices.MinFunc(commits, func(a, b planner.Commit) int { return a.Time.Compare(b.Time) }).Time
			}
			runs, err := store.RecentRuns(ctx, repo, name, since)
			if err != nil {
				return nil, err
			}
			recent[name] = runs
		}
	}
	return recent, nil
}

// markOvertaken returns a copy of a snapshot's commits in which each head lists the head-only tasks that have run at
// a commit built on it. The copy also has the changes of markRedeployments.
func markOvertaken(ctx context.Context, source Source, commits []planner.Commit, recent recentRuns) []planner.Commit {
	if len(recent) == 0 {
		return commits
	}
	commits = slices.Clone(commits)
	markRedeployments(commits, recent)
	// Parents come before their children in a snapshot. So the commits up to a head cannot have been built on that
	// head, and git need not be asked about them.
	notNewer := make(map[types.CommitID]bool, len(commits))
	for i := range commits {
		head := &commits[i]
		notNewer[head.ID] = true
		if !head.Head || head.File == nil {
			continue
		}
		overtakes := func(run *types.Task) bool {
			return !notNewer[run.Commit] && ranAfter(ctx, source, run, head)
		}
		for _, name := range head.File.HeadOnlyTasks() {
			if slices.ContainsFunc(recent[name][:min(len(recent[name]), persist.RecentRuns)], overtakes) {
				head.Overtaken = append(slices.Clip(head.Overtaken), name)
			}
		}
	}
	return commits
}

// ranAfter reports whether a run was at a commit that is built on a head. If that cannot be established either way, it
// assumes so unless the head was made after the run, because a deployment that is left out does less harm than one
// that goes backwards.
func ranAfter(ctx context.Context, source Source, run *types.Task, head *planner.Commit) bool {
	if run.Ancestry != nil && slices.Contains(run.Ancestry.Near, head.ID) {
		return true
	}
	isOlder, err := source.IsAncestor(ctx, head.ID, run.Commit)
	if err == nil {
		return isOlder
	}
	mayBeOlder := !head.Time.After(run.Created)
	if run.Ancestry == nil {
		return mayBeOlder
	}
	return slices.ContainsFunc(run.Ancestry.Edge, func(edge types.CommitID) bool {
		isOlder, err := source.IsAncestor(ctx, head.ID, edge)
		return isOlder || err != nil && mayBeOlder
	})
}
