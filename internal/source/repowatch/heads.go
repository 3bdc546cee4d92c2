package repowatch

import (
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// Branch is a watched branch whose head is in the window.
type Branch struct {
	Name string
	Head types.CommitID
}

// detached names the one line of commits that is followed without a branch.
const detached = "HEAD"

// watched returns the branches to schedule from.
func (w *Watcher) watched(refs *repo.Refs) (all []Branch) {
	switch patterns := w.options.Branches; {
	case w.bad != "":
		return []Branch{{detached, w.bad}}
	case len(patterns) == 0 && (w.options.FollowHead || len(refs.Branches) == 0):
		if refs.Head != "" {
			all = []Branch{{detached, refs.Head}}
		}
	default:
		for _, name := range slices.Sorted(maps.Keys(refs.Branches)) {
			if w.asksFor(name) || len(patterns) == 0 && !w.isTryRef(types.Ref("refs/heads/"+name)) {
				all = append(all, Branch{name, refs.Branches[name]})
			}
		}
	}
	return all
}

func (w *Watcher) asksFor(branch string) bool {
	return slices.ContainsFunc(w.options.Branches, func(pattern string) bool { return MatchBranch(pattern, branch) })
}

// headsOf returns the branches' heads, each with whether it was asked for by name.
func (w *Watcher) headsOf(branches []Branch) map[types.CommitID]bool {
	heads := map[types.CommitID]bool{}
	for _, b := range branches {
		heads[b.Head] = heads[b.Head] || b.Name == detached || slices.Contains(w.options.Branches, b.Name)
	}
	return heads
}

// MatchBranch lets a pattern match a whole name or a folder of it, so that "release/*" has "release/1/fix".
func MatchBranch(pattern, name string) bool { return glob.MatchBranch(pattern, name) }

// inWindow drops the branches that have gone stale, and puts the main one first: main, master, or else the origin's HEAD.
func inWindow(branches []Branch, window history.Window, originHead types.CommitID) []Branch {
	isHead := map[types.CommitID]bool{}
	for _, c := range window.Commits {
		isHead[c.ID] = c.Head
	}
	branches = slices.DeleteFunc(branches, func(b Branch) bool { return !isHead[b.Head] })
	rank := func(b Branch) int {
		return slices.Index([]bool{b.Name == "main", b.Name == "master", b.Head == originHead, true}, true)
	}
	slices.SortStableFunc(branches, func(a, b Branch) int { return rank(a) - rank(b) })
	return branches
}

// defaultBranch stands in for a main branch that has another name. HEAD is none where it is all that is followed.
func (w *Watcher) defaultBranch(refs *repo.Refs) types.CommitID {
	if w.options.FollowHead || w.bad != "" {
		return ""
	}
	return refs.Head
}
