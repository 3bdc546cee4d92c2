package reverter

import (
	"context"
	"errors"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// minLookInterval is the least time between two looks at a proposal whose target has not moved.
const minLookInterval = time.Minute

// followEntry ends a queued revert as its entry ends.
func (s step) followEntry(ctx context.Context, branch standing) (revert.Revert, error) {
	entry, found, err := s.findEntry(ctx)
	switch {
	case err != nil:
		return s.record, err
	case !found:
		branch.unneeded = "it is no longer in the merge queue"
	case entry.State == mergequeue.Landed:
		return s.record.Ended(revert.Landed, ""), nil
	case entry.State == mergequeue.Rejected:
		return s.record.Ended(revert.Declined, "the merge queue has rejected its revert: "+entry.Reason), nil
	case entry.State == mergequeue.Removed:
		return s.record.Ended(revert.Withdrawn, entry.Reason), nil
	}
	if branch.unneeded == "" {
		return s.record, nil
	}
	return s.withdraw(ctx, branch)
}

// followProposal ends a proposed revert once it has been merged, closed or deleted, or is not needed.
func (s step) followProposal(ctx context.Context, branch standing) (revert.Revert, error) {
	if branch.unneeded == "" && branch.head == s.progress.lookedAt && s.Now().Sub(s.progress.looked) < max(minLookInterval, s.repo.Interval()) {
		return s.record, nil
	}
	state, err := s.proposalState(ctx)
	if err != nil {
		return s.record, err
	}
	undone, err := s.isUndoneAt(ctx, branch.head)
	switch {
	case err != nil:
		return s.record, err
	case undone || state == githost.Merged:
		return s.record.Ended(revert.Landed, ""), s.deleteProposal(ctx)
	case branch.unneeded != "":
		return s.withdraw(ctx, branch)
	case state == githost.Closed:
		return s.endClosed(ctx)
	}
	s.progress.looked, s.progress.lookedAt = s.Now(), branch.head
	return s.record, nil
}

// proposalState asks the host about the pull request. Without one, a branch that has been deleted counts as closed.
func (s step) proposalState(ctx context.Context) (githost.State, error) {
	if s.repo.Host != nil && s.record.PullRequest != 0 {
		change, err := s.repo.Host.Change(ctx, githost.Number(s.record.PullRequest))
		if !isLasting(err) {
			return change.State, err
		}
	}
	at, err := s.repo.RemoteRef(ctx, s.record.ProposalRef())
	if at == "" {
		return githost.Closed, err
	}
	return githost.Open, err
}

// endClosed fetches first, because a proposal is also closed when it has been squashed onto its target.
func (s step) endClosed(ctx context.Context) (revert.Revert, error) {
	head, err := s.repo.RemoteRef(ctx, s.record.Branch)
	if err != nil {
		return s.record, err
	}
	undone, err := s.isUndoneAt(ctx, head)
	if err != nil {
		return s.record, err
	}
	if undone {
		return s.record.Ended(revert.Landed, ""), s.deleteProposal(ctx)
	}
	return s.record.Ended(revert.Withdrawn, "somebody has closed or deleted the proposal"), s.deleteProposal(ctx)
}

// withdraw takes back whatever may have been done for a revert, including what a crash has kept from being stored.
func (s step) withdraw(ctx context.Context, branch standing) (revert.Revert, error) {
	record := s.record
	withdrawn := record.Ended(revert.Withdrawn, branch.unneeded)
	if record.State == revert.Testing {
		return withdrawn, cancelJobs(ctx, s.Requests, record, branch.unneeded)
	}
	if record.Mode == revert.Propose {
		if err := s.explainWithdrawal(ctx, branch.unneeded); err != nil {
			return record, err
		}
		return withdrawn, s.deleteProposal(ctx)
	}
	entry, found, err := s.findEntry(ctx)
	switch {
	case err != nil:
		return record, err
	case !found:
		undone, err := s.isUndoneAt(ctx, branch.head)
		if undone {
			return record.Ended(revert.Landed, ""), nil
		}
		return withdrawn, err
	case entry.State == mergequeue.Landed:
		return record.Ended(revert.Landed, ""), nil
	case entry.State != mergequeue.Waiting:
		return withdrawn, nil
	case entry.Leaving != "":
		return record, nil
	}
	_, err = s.Requests.RemoveEntry(ctx, types.TheScheduler, entry.ID, branch.unneeded)
	if errors.Is(err, loop.ErrNotNow) {
		return record, nil // it is being pushed, and a later step sees how that has ended
	}
	return withdrawn, err
}

func (s step) explainWithdrawal(ctx context.Context, reason string) error {
	if s.repo.Host == nil || s.record.PullRequest == 0 {
		return nil
	}
	text := githost.Text{Summary: "This revert is withdrawn, and should not be merged.", Details: reason}
	err := s.repo.Host.SetComment(ctx, githost.Number(s.record.PullRequest), githost.Comment{Key: "revert", Text: text})
	if isLasting(err) {
		return nil
	}
	return err
}

// deleteProposal deletes the revert's branch, which also closes its pull request on most hosts. A branch to which
// somebody has added commits stays, and so does one that the host does not let us delete.
func (s step) deleteProposal(ctx context.Context) error {
	_, err := s.push(ctx, repo.Update{Ref: s.record.ProposalRef(), From: s.record.Head})
	return err
}
