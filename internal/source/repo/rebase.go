package repo

import (
	"context"
	"slices"

	"github.com/scheduler/scheduler/types"
)

// maxRebasedCommits bounds the time of a rebase, which runs git up to five times for each commit.
const maxRebasedCommits = 250

// rebase copies each commit of the change on top of Onto.
//
// Merges are left out, as git's own rebase does. But a merge may hold work of its own, such as the solution of a
// conflict. If the copies lack that work, the change is squashed instead, so that what lands is what was approved.
func (a application) rebase(ctx context.Context) (Result, error) {
	plain := slices.DeleteFunc(slices.Clone(a.own), listedCommit.isMerge)
	if len(plain) > maxRebasedCommits {
		return Result{Outcome: TooLong}, nil
	}
	last, copied, err := a.copyCommits(ctx, plain)
	if err != nil {
		return Result{}, err
	}
	if len(plain) < len(a.own) {
		whole, err := a.mergeWhole(ctx)
		if err != nil {
			return Result{}, err
		}
		if !whole.clean || !copied.clean || whole.tree != copied.tree {
			return a.finish(ctx, squashOf(a.Change, a.own), whole, a.onto, a.Time)
		}
	}
	if result, isFinal := copied.withoutCommit(a.onto); isFinal {
		return result, nil
	}
	return Result{Outcome: Made, Commit: last}, nil
}

// copyCommits returns the last copy and its tree, or the first conflict. It drops a commit that would change nothing.
func (a application) copyCommits(ctx context.Context, commits []listedCommit) (types.CommitID, mergedTree, error) {
	last, current := a.Onto, mergedTree{tree: a.onto.tree, clean: true}
	for _, listed := range commits {
		original, err := a.read(listed.id)
		if err != nil {
			return "", mergedTree{}, err
		}
		before, err := a.treeBefore(ctx, original)
		if err != nil {
			return "", mergedTree{}, err
		}
		next, err := a.mergeTrees(ctx, before, current.tree, original.tree)
		if err != nil || !next.clean {
			return "", next, err
		}
		if next.tree == current.tree {
			continue
		}
		copied := original
		copied.tree, copied.parents, copied.committer = next.tree, []types.CommitID{last}, signature(a.Time, a.onto)
		last, err = a.write(ctx, copied)
		if err != nil {
			return "", mergedTree{}, err
		}
		current = next
	}
	return last, current, nil
}
