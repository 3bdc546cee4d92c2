package repowatch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// update works out the window and the changes to try from the refs, and makes a new snapshot if any has changed.
func (w *Watcher) update(ctx context.Context, refs *repo.Refs) error {
	if err := w.resolveRange(ctx); err != nil {
		return err
	}
	now := w.options.Now()
	main := cmp.Or(refs.Branches["main"], refs.Branches["master"], w.defaultBranch(refs))
	if w.endsWithWorkingCopy && w.hasMainCheckedOut(ctx, refs) {
		main = w.bad
	}
	branches := w.watched(refs)
	heads := w.headsOf(branches)
	if err := w.readGraph(ctx, append(slices.Collect(maps.Keys(heads)), main, w.good), now); err != nil {
		return err
	}
	window := w.graph.Window(w.query(heads, main, now))
	branches = inWindow(branches, window, refs.Head)
	w.assignBranches(ctx, window.Commits, branches, refs)
	tries := w.nextTries(refs, window, now)
	w.targets.Store(&targets{heads: refs.Branches, main: mainBranchOf(branches, refs)})
	merges, mergedMore := w.nextMerges(ctx, tries)
	if w.snapshot != nil && !mergedMore && history.Equal(window.Commits, w.window.Commits) && slices.Equal(branches, w.snapshot.Branches) &&
		(tries.from == w.tries.from || maps.Equal(tries.changes, w.tries.changes)) && w.tagsAreCurrent(ctx) {
		w.tries, w.merges = tries, merges
		return nil
	}
	snapshot, err := w.newSnapshot(ctx, window, branches, tries.changes, merges.ready(tries))
	if err != nil {
		return err
	}
	if err := w.addTags(ctx, snapshot); err != nil {
		return err
	}
	w.warnOfUnwatchedBranches(snapshot)
	if lookBack := w.paths.lookBackFor(snapshot, &w.graph, w.query(heads, main, now)); lookBack != w.paths.lookBack {
		w.paths.lookBack = lookBack
		return w.update(ctx, refs)
	}
	w.warnOfUnmatchedPaths(ctx, snapshot)
	if window.Truncated && !w.window.Truncated {
		w.options.Log.Warn(fmt.Sprintf("the window is cut to its newest %d commits", history.MaxCommits))
	}
	w.window, w.tries, w.merges, w.snapshot = window, tries, merges, snapshot
	return nil
}

// newMainFile returns the tasks file at the main branch's head in the next snapshot, or nil if the current one has the same.
func (w *Watcher) newMainFile(next *Snapshot) *TasksFile {
	file := next.Files[next.Main()]
	if w.snapshot != nil && file == w.snapshot.Files[w.snapshot.Main()] {
		return nil
	}
	return file
}

// resolveRange resolves the ends of the window's range, if it has one. It does so only once, so that the range stays
// the same when the refs that name its ends move.
func (w *Watcher) resolveRange(ctx context.Context) (err error) {
	r := w.options.Window.Range
	if r == nil || w.bad != "" {
		return nil
	}
	if r.Good != "" {
		w.good, err = w.Resolve(ctx, r.Good)
		if err != nil {
			return err
		}
	}
	w.bad, err = w.Resolve(ctx, r.Bad)
	return err
}

// newSnapshot reads the tasks files of the window's commits and of the changes to try, and puts them together.
func (w *Watcher) newSnapshot(ctx context.Context, window history.Window, branches []Branch, changes map[types.Ref]types.RepoState, tries []Try) (*Snapshot, error) {
	var ids []types.CommitID
	for _, c := range window.Commits {
		ids = append(ids, c.ID)
	}
	for _, try := range tries {
		ids = append(ids, try.TestedCommit())
	}
	files, err := w.files.load(ctx, ids)
	if err != nil {
		return nil, err
	}
	snapshot := &Snapshot{Files: files, Branches: branches, Changes: changes, Tries: tries}
	for i := range tries {
		tries[i].File = files[tries[i].TestedCommit()]
	}
	for _, c := range window.Commits {
		commit := planner.Commit{Commit: c}
		if file := files[c.ID]; file != nil {
			commit.File = file.File
		}
		if c.Head && commit.File != nil {
			commit.Overtaken = commit.File.HeadOnlyTasksOfOtherHeads(c.OnMain, c.Branches, c.HeadOf)
		}
		// The end of a range is not the head of a real branch, so tasks such as deployments must not run there.
		// Nor is a head with an overlay what was committed.
		if c.Head && (w.bad != "" || w.options.Overlay != types.Digest{}) && commit.File != nil {
			commit.Overtaken = commit.File.HeadOnlyTasks()
		}
		snapshot.Commits = append(snapshot.Commits, commit)
	}
	return snapshot, w.paths.markUntouched(ctx, w, snapshot)
}

// readGraph adds the new commits to the graph. After a force push or the deletion of a branch, it also removes the
// commits that no tip reaches any longer.
func (w *Watcher) readGraph(ctx context.Context, tips []types.CommitID, now time.Time) error {
	tips = slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(tips, func(id types.CommitID) bool { return id == "" }))))
	if err := w.ReadCommits(ctx, &w.graph, tips, w.tips, now); err != nil {
		return err
	}
	if !w.graph.Reaches(tips, w.tips) {
		w.graph.Prune(tips)
	}
	w.tips = tips
	return nil
}

// query describes the window to package history. The main branch comes first, and the others follow from the newest
// head to the oldest.
func (w *Watcher) query(heads map[types.CommitID]bool, main types.CommitID, now time.Time) history.Query {
	window := w.options.Window
	if w.bad != "" {
		return history.Query{Branches: []history.Branch{{Head: w.bad, MinCommits: cmp.Or(window.Commits, math.MaxInt)}}, After: w.good, Main: main}
	}
	q := history.Query{Main: main, KeepPast: w.options.KeepPast, MinPast: w.paths.lookBack}
	if window.Period > 0 {
		q.Since = now.Add(-window.Period)
	}
	newestFirst := slices.SortedFunc(maps.Keys(heads), func(a, b types.CommitID) int {
		return cmp.Or(w.graph.Time(b).Compare(w.graph.Time(a)), cmp.Compare(a, b))
	})
	_, watchesMain := heads[main]
	for i, head := range newestFirst {
		branch := history.Branch{Head: head}
		// If the window has a period, only some branches keep commits that are older: the main one (or else the
		// newest), and any branch that was asked for by name. Otherwise each of many stale branches would add old
		// commits.
		if window.Period == 0 || head == main || i == 0 && !watchesMain || heads[head] {
			branch.MinCommits = window.Commits
		}
		if head == main {
			q.Branches = slices.Insert(q.Branches, 0, branch)
		} else {
			q.Branches = append(q.Branches, branch)
		}
	}
	return q
}
