package reverter

import (
	"context"
	"slices"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// step is the next step of one open revert. Its methods return the record as it is to be stored, which is the
// same record if the revert has to wait.
type step struct {
	Options
	repo     Repository
	record   revert.Revert
	progress *progress
}

// standing is how a revert's branch stands.
type standing struct {
	// head is empty if the branch is gone, or is not watched.
	head   types.CommitID
	health planner.Health
	// unneeded says why the revert is to be withdrawn, if it is.
	unneeded string
}

func (s step) take(ctx context.Context) (revert.Revert, error) {
	overview, err := s.Requests.Overview(ctx)
	if err != nil {
		return s.record, err
	}
	if _, read := overview.Repos[s.record.Repo]; !read {
		return s.record, nil
	}
	branch := s.standingIn(overview)
	switch {
	case s.record.State == revert.Queued:
		return s.followEntry(ctx, branch)
	case s.record.State == revert.Proposed:
		return s.followProposal(ctx, branch)
	case branch.unneeded != "":
		return s.withdraw(ctx, branch)
	case s.record.State == revert.Testing:
		return s.verify(ctx, branch)
	case s.record.Mode == revert.Land:
		return s.queue(ctx)
	}
	return s.propose(ctx)
}

func (s step) standingIn(overview *loop.Overview) standing {
	view := overview.Repos[s.record.Repo]
	i := slices.IndexFunc(view.Branches, func(b repowatch.Branch) bool { return b.Name == s.branchName() })
	if i < 0 {
		return standing{unneeded: s.branchName() + " is no longer watched"}
	}
	branch := standing{head: view.Branches[i].Head, health: view.Healths[i]}
	_, fileErr := view.Files[branch.head].Usable()
	switch {
	case !s.record.Automatic():
	case s.repo.Mode == "" && s.record.State != revert.Proposed:
		branch.unneeded = "reverts have been turned off"
	case fileErr == nil: // a head with a broken tasks file has no failures, and yet nothing is fixed
		var culprits []planner.Culprit
		for _, c := range overview.Culprits {
			culprits = append(culprits, c.Culprit)
		}
		branch.unneeded = s.record.WhyUnneeded(branch.health, culprits)
	}
	return branch
}

func (s step) branchName() string { return mergequeue.ShortRef(s.record.Branch) }

// notRepeatable is why a revert ends if remake fails to give its commit, which another version of git may cause.
const notRepeatable = "git does not make the same commit again"

// remake makes sure that the mirror has the revert's commit, which it may not after a restart.
func (s step) remake(ctx context.Context) (same bool, _ error) {
	if s.repo.Has(s.record.Head) {
		return true, nil
	}
	made, err := s.repo.Revert(ctx, recipeOf(s.record))
	return made.Commit == s.record.Head, err
}

// isUndoneAt reports whether a commit has the culprit, and none of what that has changed.
func (s step) isUndoneAt(ctx context.Context, head types.CommitID) (bool, error) {
	if head == "" {
		return false, nil
	}
	again, err := s.repo.Revert(ctx, repo.Revert{Onto: head, Commit: s.record.Commit})
	return again.Outcome == repo.Empty, err
}
