package repowatch

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxTries is how many of the try refs that moved last are tried.
	maxTries = 200
	// defaultTryAge holds for a window that has no period.
	defaultTryAge = 4 * 24 * time.Hour
)

// Try is a ref to test, with its own tasks file, which is nil if it has none.
type Try struct {
	types.RepoState
	File *TasksFile
}

var gerritRef = regexp.MustCompile(`^(refs/changes/\d\d/(\d{1,12}))/(\d{1,6})$`)

// ChangeOf returns what all versions of a change have in common, and which one this is.
// Only Gerrit gives each version a ref of its own.
func ChangeOf(ref types.Ref) (change types.Ref, patchset int) {
	if parts := gerritRef.FindStringSubmatch(string(ref)); parts != nil {
		patchset, _ = strconv.Atoi(parts[3]) // a few digits
		return types.Ref(parts[1]), patchset
	}
	return ref, 0
}

// FetchTry returns the state of a ref that somebody wants tried. Beside the try
// refs, any that is no branch or tag may be a stranger's, such as a pull request's merge.
func (w *Watcher) FetchTry(ctx context.Context, name string) (types.RepoState, error) {
	ref, commit, err := w.FetchRef(ctx, name)
	state := w.tryState(ref, commit)
	if err != nil || state.Patch.Untrusted || strings.HasPrefix(string(ref), "refs/heads/") || strings.HasPrefix(string(ref), "refs/tags/") {
		return state, err
	}
	trusted, err := w.Trusts(ctx, commit)
	state.Patch.Untrusted = !trusted
	return state, err
}

func (w *Watcher) tryState(ref types.Ref, commit types.CommitID) types.RepoState {
	patch := types.Patch{Ref: ref, Untrusted: w.isTryRef(ref)}
	if parts := gerritRef.FindStringSubmatch(string(ref)); parts != nil {
		patch.Repo, patch.Issue, patch.Patchset = w.Name, parts[2], parts[3]
	}
	return types.RepoState{Repo: w.Name, Commit: commit, Patch: patch}
}

// isTryRef leaves out the main branch, and those that the options ask to be watched.
func (w *Watcher) isTryRef(ref types.Ref) bool {
	name, isBranch := strings.CutPrefix(string(ref), "refs/heads/")
	watched := isBranch && (name == "main" || name == "master" || w.asksFor(name))
	return !watched && w.options.TryRefs.Match(ref)
}

// Trusts reports whether a commit is on a branch or a tag, and not only on try refs.
func (w *Watcher) Trusts(ctx context.Context, commit types.CommitID) (bool, error) {
	refs, err := w.RefsWith(ctx, commit)
	return slices.ContainsFunc(refs, func(ref types.Ref) bool { return !w.isTryRef(ref) }), err
}

// tryList picks the try refs that are worth a run. A repository may keep thousands
// of closed ones, so at first it takes the young, and from then on those that move.
type tryList struct {
	from *repo.Refs
	// changes holds the newest version of each change. It is replaced, never changed.
	changes map[types.Ref]types.RepoState
	// live are the changes to try, the one that moved last at the end.
	live []types.Ref
}

func (w *Watcher) nextTries(refs *repo.Refs, window history.Window, now time.Time) tryList {
	if refs == w.tries.from {
		return w.tries
	}
	next := tryList{from: refs, changes: map[types.Ref]types.RepoState{}}
	for ref, tip := range refs.Tries {
		change, patchset := ChangeOf(ref)
		_, newest := ChangeOf(next.changes[change].Patch.Ref)
		isNotes := strings.HasPrefix(string(ref), "refs/changes/") && (path.Base(string(ref)) == "meta" || path.Base(string(ref)) == "robot-comments")
		if w.isTryRef(ref) && !isNotes && patchset >= newest {
			next.changes[change] = w.tryState(ref, tip.Commit)
		}
	}
	merged := map[types.CommitID]bool{}
	for _, c := range window.Commits {
		merged[c.ID] = c.OnMain
	}
	timeOf := func(change types.Ref) time.Time { return refs.Tries[next.changes[change].Patch.Ref].Time }
	var moved []types.Ref
	for change, state := range next.changes {
		stale := merged[state.Commit] || now.Sub(timeOf(change)) > cmp.Or(w.options.Window.Period, defaultTryAge)
		if state != w.tries.changes[change] && (w.tries.from != nil || !stale) {
			moved = append(moved, change)
		}
	}
	slices.SortFunc(moved, func(a, b types.Ref) int { return cmp.Or(timeOf(a).Compare(timeOf(b)), cmp.Compare(a, b)) })
	kept := slices.DeleteFunc(slices.Clone(w.tries.live), func(change types.Ref) bool { return next.changes[change] != w.tries.changes[change] })
	next.live = slices.Concat(kept, moved)
	next.live = next.live[max(0, len(next.live)-maxTries):]
	return next
}
