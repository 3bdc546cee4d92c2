package gitea

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

func (h *Host) pull(ctx context.Context, number githost.Number) (*sdk.PullRequest, error) {
	pull, err := call(ctx, h, "read the pull request", func(c *sdk.Client) (*sdk.PullRequest, *sdk.Response, error) {
		return c.GetPullRequest(h.owner, h.name, int64(number))
	})
	if err == nil && (pull.Head == nil || pull.Base == nil) {
		return nil, errIncomplete
	}
	return pull, err
}

func stateOf(pull *sdk.PullRequest) githost.State {
	switch {
	case pull.HasMerged:
		return githost.Merged
	case pull.State == sdk.StateOpen:
		return githost.Open
	}
	return githost.Closed
}

// Change implements githost.Host.
func (h *Host) Change(ctx context.Context, number githost.Number) (githost.Change, error) {
	pull, err := h.pull(ctx, number)
	if err != nil {
		return githost.Change{}, err
	}
	// Anybody can open a pull request without a fork, by pushing to refs/for/BRANCH. So the author matters too.
	trusted := pull.Head.RepoID == pull.Base.RepoID
	if trusted {
		trusted, err = h.CanWrite(ctx, nameOf(pull.Poster))
	}
	return githost.Change{
		Number: number, Head: types.CommitID(pull.Head.Sha), Ref: githost.PullRef(number), Target: pull.Base.Ref,
		Title: pull.Title, Author: nameOf(pull.Poster), URL: pull.HTMLURL, State: stateOf(pull), Draft: pull.Draft, Stranger: !trusted,
	}, err
}

// ChangeAt implements githost.Host.
func (*Host) ChangeAt(ref types.Ref) (githost.Number, bool) { return githost.PullAt(ref) }

// ChangeThatBrought implements githost.Host. Gitea knows only the commit by which a pull request was merged.
func (h *Host) ChangeThatBrought(ctx context.Context, commit types.CommitID) (githost.Number, error) {
	pull, err := call(ctx, h, "find the commit's pull request", func(c *sdk.Client) (*sdk.PullRequest, *sdk.Response, error) {
		return c.GetCommitPullRequest(h.owner, h.name, string(commit))
	})
	if err != nil {
		return 0, err
	}
	return githost.Number(pull.Index), nil
}

// CanWrite implements githost.Host. Gitea tells this only to an administrator of the repository.
func (h *Host) CanWrite(ctx context.Context, user githost.User) (bool, error) {
	if user == "" {
		return false, nil
	}
	result, err := call(ctx, h, "read a user's rights", func(c *sdk.Client) (*sdk.CollaboratorPermissionResult, *sdk.Response, error) {
		return c.CollaboratorPermission(h.owner, h.name, string(user))
	})
	if githost.Is(err, githost.NotFound) {
		return false, nil
	}
	return result != nil && slices.Contains([]sdk.AccessMode{sdk.AccessModeWrite, sdk.AccessModeAdmin, sdk.AccessModeOwner}, result.Permission), err
}

func (h *Host) branch(ctx context.Context, name string) (*sdk.Branch, error) {
	return call(ctx, h, "read the branch "+name, func(c *sdk.Client) (*sdk.Branch, *sdk.Response, error) {
		return c.GetRepoBranch(h.owner, h.name, name)
	})
}

// RequiresApproval implements githost.BranchRules.
func (h *Host) RequiresApproval(ctx context.Context, name string) (bool, error) {
	branch, err := h.branch(ctx, name)
	return err == nil && branch.RequiredApprovals > 0, err
}

// Approval implements githost.Host. Gitea calls a review official if the branch's rule lets its author approve.
func (h *Host) Approval(ctx context.Context, change githost.Change) (githost.Approval, error) {
	branch, err := h.branch(ctx, change.Target)
	if err != nil {
		return githost.Approval{}, err
	}
	reviews, err := list(ctx, h, "list the reviews", func(c *sdk.Client, page sdk.ListOptions) ([]*sdk.PullReview, *sdk.Response, error) {
		return c.ListPullReviews(h.owner, h.name, int64(change.Number), sdk.ListPullReviewsOptions{ListOptions: page})
	})
	if err != nil {
		return githost.Approval{}, err
	}
	// The reviews come oldest first.
	latest := map[githost.User]githost.Review{}
	for _, review := range reviews {
		if review.State != sdk.ReviewStateApproved && review.State != sdk.ReviewStateRequestChanges {
			continue
		}
		by := nameOf(review.Reviewer)
		delete(latest, by)
		if review.Official && !review.Dismissed {
			latest[by] = githost.Review{By: by, Commit: types.CommitID(review.CommitID), Approves: review.State == sdk.ReviewStateApproved}
		}
	}
	return githost.CountApprovals(change, slices.Collect(maps.Values(latest)), int(branch.RequiredApprovals)), nil
}

// Propose implements githost.Host.
func (h *Host) Propose(ctx context.Context, proposal githost.Proposal) (githost.Change, error) {
	pull, err := call(ctx, h, "open a pull request", func(c *sdk.Client) (*sdk.PullRequest, *sdk.Response, error) {
		return c.CreatePullRequest(h.owner, h.name, sdk.CreatePullRequestOption{
			Head: proposal.Branch, Base: proposal.Target, Title: proposal.Title, Body: proposal.Description.Markdown(),
		})
	})
	if githost.Is(err, githost.Invalid) {
		pull, err = h.findOpenPull(ctx, proposal, err)
	}
	if err != nil {
		return githost.Change{}, err
	}
	return h.Change(ctx, githost.Number(pull.Index))
}

// findOpenPull returns the pull request that is open for a proposal's branch, or else the refusal to open one.
func (h *Host) findOpenPull(ctx context.Context, proposal githost.Proposal, refusal error) (*sdk.PullRequest, error) {
	pulls, err := list(ctx, h, "list the pull requests", func(c *sdk.Client, page sdk.ListOptions) ([]*sdk.PullRequest, *sdk.Response, error) {
		return c.ListRepoPullRequests(h.owner, h.name, sdk.ListPullRequestsOptions{ListOptions: page, State: sdk.StateOpen})
	})
	if err != nil {
		return nil, err
	}
	for _, pull := range pulls {
		if pull.Head != nil && pull.Base != nil && pull.Head.RepoID == pull.Base.RepoID && pull.Head.Ref == proposal.Branch && pull.Base.Ref == proposal.Target {
			return pull, nil
		}
	}
	return nil, refusal
}

// MarkLanded implements githost.Host. Gitea records a merge that was made elsewhere if the repository allows manual merges.
func (h *Host) MarkLanded(ctx context.Context, landing githost.Landing) error {
	stillOpen := func() (bool, error) {
		pull, err := h.pull(ctx, landing.Number)
		return err == nil && stateOf(pull) == githost.Open && types.CommitID(pull.Head.Sha) == landing.Head, err
	}
	if open, err := stillOpen(); !open {
		return err
	}
	_, err := call(ctx, h, "mark the pull request as merged", func(c *sdk.Client) (bool, *sdk.Response, error) {
		merged, response, err := c.MergePullRequest(h.owner, h.name, int64(landing.Number), sdk.MergePullRequestOption{
			Style: sdk.MergeStyleManuallyMerged, MergeCommitID: string(landing.Commit),
		})
		if err == nil && !merged {
			err = errors.New("it was refused")
		}
		return merged, response, err
	})
	if !githost.Is(err, githost.Invalid) && !githost.Is(err, githost.Denied) {
		return err
	}
	// Gitea also refuses if it has just noticed the merge by itself.
	if open, err := stillOpen(); !open {
		return err
	}
	return h.closeWithLink(ctx, landing)
}

func (h *Host) closeWithLink(ctx context.Context, landing githost.Landing) error {
	link := h.options.URL + "/" + h.options.Repository + "/commit/" + url.PathEscape(string(landing.Commit))
	if err := h.SetComment(ctx, landing.Number, githost.LandedComment(link)); err != nil {
		return err
	}
	_, err := call(ctx, h, "close the pull request", func(c *sdk.Client) (*sdk.PullRequest, *sdk.Response, error) {
		return c.EditPullRequest(h.owner, h.name, int64(landing.Number), sdk.EditPullRequestOption{State: new(sdk.StateClosed)})
	})
	return err
}
