package repowatch

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/source/repo"
)

// assignBranches tells the window's commits which branches they belong to.
func (w *Watcher) assignBranches(ctx context.Context, commits []history.Commit, branches []Branch, refs *repo.Refs) {
	if len(branches) != 1 || branches[0].Name != detached {
		var heads []history.NamedHead
		for _, b := range branches {
			heads = append(heads, history.NamedHead(b))
		}
		history.AssignBranches(commits, heads)
		return
	}
	head := slices.IndexFunc(commits, func(c history.Commit) bool { return c.ID == branches[0].Head })
	name := w.branchBehindHead(ctx, &commits[head], refs)
	if name == "" {
		return
	}
	history.AssignBranches(commits, []history.NamedHead{{Name: name, Head: commits[head].ID}})
	if refs.Branches[name] != commits[head].ID {
		commits[head].HeadOf = nil
	}
}

// branchBehindHead names the one branch that is being tested when HEAD or a range is followed. That is the branch
// that is checked out, or else the main one if it has the commit, or else the first whose head the commit is.
func (w *Watcher) branchBehindHead(ctx context.Context, head *history.Commit, refs *repo.Refs) string {
	if len(refs.Branches) == 0 {
		return ""
	}
	if name := w.CheckedOutBranch(ctx); name != "" && (w.bad == "" || w.endsWithWorkingCopy || refs.Branches[name] == head.ID) {
		return name
	}
	for _, name := range []string{"main", "master"} {
		if head.OnMain && refs.Branches[name] != "" {
			return name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(refs.Branches)) {
		if refs.Branches[name] == head.ID {
			return name
		}
	}
	return ""
}

// warnOfUnwatchedBranches logs the branches that the main branch's jobs ask for and the configuration leaves out. It
// does so once for each version of the tasks file.
func (w *Watcher) warnOfUnwatchedBranches(snapshot *Snapshot) {
	file := w.newMainFile(snapshot)
	if file == nil || file.File == nil || w.options.FollowHead {
		return
	}
	warned := map[string]bool{}
	for _, j := range file.File.Jobs {
		if j.Branches == nil {
			continue
		}
		for _, pattern := range j.Branches.Patterns() {
			if !strings.HasPrefix(pattern, "!") && !warned[pattern] && !w.mayWatch(pattern) {
				warned[pattern] = true
				w.options.Log.Warn("a job's trigger names branches that are not watched; add them to the repository's branches in the configuration",
					"job", j.Name, "branches", pattern)
			}
		}
	}
}

// mayWatch is false if it is certain that no branch which matches a pattern is watched.
func (w *Watcher) mayWatch(pattern string) bool {
	if glob.IsLiteral(pattern) {
		return w.matchesBranches(pattern) || len(w.options.Branches) == 0 && !w.isTryRef(spec.BranchRef(pattern))
	}
	// Two patterns can match the same name only if the plain text at the start of one begins that of the other.
	start := func(pattern string) string { return pattern[:strings.IndexAny(pattern+"*", `*?[\`)] }
	return len(w.options.Branches) == 0 || slices.ContainsFunc(slices.Concat(w.options.Branches, w.options.Targets), func(watched string) bool {
		if glob.IsLiteral(watched) {
			return MatchBranch(pattern, watched)
		}
		return strings.HasPrefix(start(watched), start(pattern)) || strings.HasPrefix(start(pattern), start(watched))
	})
}
