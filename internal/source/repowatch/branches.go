package repowatch

import (
	"maps"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// Branch is a watched branch whose head is in the window.
type Branch struct {
	Name string
	Head types.CommitID
}

// detached is the name of the stand-in branch that is used when HEAD or a range of commits is followed.
const detached = "HEAD"

// watched returns the branches to schedule from.
func (w *Watcher) watched(refs *repo.Refs) (all []Branch) {
	patterns := w.options.Branches
	switch {
	case w.bad != "":
		return []Branch{{detached, w.bad}}
	case len(patterns) == 0 && (w.options.FollowHead || len(refs.Branches) == 0):
		if refs.Head != "" {
			all = []Branch{{detached, refs.Head}}
		}
	default:
		for _, name := range slices.Sorted(maps.Keys(refs.Branches)) {
			// A proposed revert is a change, whose head-only tasks must not run.
			if types.Ref("refs/heads/"+name) == w.options.Unwatched || strings.HasPrefix(name, revert.BranchPrefix) {
				continue
			}
			if w.matchesBranches(name) || len(patterns) == 0 && !w.isTryRef(types.Ref("refs/heads/"+name)) {
				all = append(all, Branch{name, refs.Branches[name]})
			}
		}
	}
	return all
}

// matchesBranches reports whether a name or a pattern in Options.Branches selects the branch, or it is a target.
func (w *Watcher) matchesBranches(branch string) bool {
	return slices.Contains(w.options.Targets, branch) ||
		slices.ContainsFunc(w.options.Branches, func(pattern string) bool { return MatchBranch(pattern, branch) })
}

// headsOf returns the heads of the branches. A head's value is true if its branch was asked for by its exact name
// rather than by a pattern or by default.
func (w *Watcher) headsOf(branches []Branch) map[types.CommitID]bool {
	heads := map[types.CommitID]bool{}
	for _, b := range branches {
		heads[b.Head] = heads[b.Head] || b.Name == detached || slices.Contains(w.options.Branches, b.Name) || slices.Contains(w.options.Targets, b.Name)
	}
	return heads
}

// MatchBranch reports whether a pattern matches a branch's name. A pattern that ends in "*" also matches everything
// below, so "release/*" matches "release/1/fix".
func MatchBranch(pattern, name string) bool { return glob.MatchBranch(pattern, name) }

// inWindow drops the branches whose heads are not in the window, and puts the main branch first. That is main, or
// else master, or else one at the origin's HEAD.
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

// defaultBranch returns the head of the main branch of a repository that has neither main nor master: the origin's
// HEAD. It returns "" if HEAD or a range is followed, because HEAD may then be on any branch.
func (w *Watcher) defaultBranch(refs *repo.Refs) types.CommitID {
	if w.options.FollowHead || w.bad != "" {
		return ""
	}
	return refs.Head
}
