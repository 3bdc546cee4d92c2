package github

import (
	"context"
	"fmt"
	"strings"
	"time"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

func (h *Host) pull(ctx context.Context, number githost.Number) (*gh.PullRequest, error) {
	return read(ctx, h, "read the pull request", func(ctx context.Context) (*gh.PullRequest, *gh.Response, error) {
		return h.client.PullRequests.Get(ctx, h.owner, h.name, int(number))
	})
}

func stateOf(pull *gh.PullRequest) githost.State {
	switch {
	case pull.MergedAt != nil:
		return githost.Merged
	case pull.GetState() == "open":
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
	author := githost.User(pull.GetUser().GetLogin())
	// The head has no repository if its fork has been deleted.
	trusted := pull.GetHead().GetRepo() != nil && pull.GetHead().GetRepo().GetID() == pull.GetBase().GetRepo().GetID()
	if trusted {
		trusted, err = h.CanWrite(ctx, author)
	}
	return githost.Change{
		Number: number, Head: types.CommitID(pull.GetHead().GetSHA()), Ref: githost.PullRef(number), Target: pull.GetBase().GetRef(),
		Title: pull.GetTitle(), Author: author, URL: pull.GetHTMLURL(), State: stateOf(pull), Draft: pull.GetDraft(), Stranger: !trusted,
	}, err
}

// RetargetedAt implements githost.Host. GitHub changes the target by itself when the old one is merged and deleted.
func (h *Host) RetargetedAt(ctx context.Context, number githost.Number) (at time.Time, _ error) {
	events, err := list(ctx, h, "read the pull request's timeline", func(ctx context.Context, page gh.ListOptions) ([]*gh.Timeline, *gh.Response, error) {
		return h.client.Issues.ListIssueTimeline(ctx, h.owner, h.name, int(number), &page)
	})
	for _, event := range events {
		if event.GetEvent() == "base_ref_changed" || event.GetEvent() == "automatic_base_change_succeeded" {
			at = event.GetCreatedAt().Time
		}
	}
	return at, err
}

// ChangeAt implements githost.Host.
func (*Host) ChangeAt(ref types.Ref) (githost.Number, bool) { return githost.PullAt(ref) }

// ChangeThatBrought implements githost.Host.
func (h *Host) ChangeThatBrought(ctx context.Context, commit types.CommitID) (githost.Number, error) {
	pulls, err := list(ctx, h, "find the commit's pull request", func(ctx context.Context, page gh.ListOptions) ([]*gh.PullRequest, *gh.Response, error) {
		return h.client.PullRequests.ListPullRequestsWithCommit(ctx, h.owner, h.name, string(commit), &page)
	})
	if err != nil {
		return 0, err
	}
	// The list also has open pull requests that contain the commit, those of other forks, and those that carried it
	// on to another branch.
	var first *gh.PullRequest
	for _, pull := range pulls {
		ours := strings.EqualFold(pull.GetBase().GetRepo().GetFullName(), h.options.Repository)
		if ours && pull.MergedAt != nil && (first == nil || pull.MergedAt.Before(first.MergedAt.Time)) {
			first = pull
		}
	}
	if first == nil {
		return 0, &githost.Error{Kind: githost.NotFound, Err: fmt.Errorf("no merged pull request has the commit %s", commit.Short())}
	}
	return githost.Number(first.GetNumber()), nil
}

// CanWrite implements githost.Host. GitHub gives the role "maintain" as "write", and "triage" as "read".
func (h *Host) CanWrite(ctx context.Context, user githost.User) (bool, error) {
	if user == "" {
		return false, nil
	}
	level, err := read(ctx, h, "read a user's rights", func(ctx context.Context) (*gh.RepositoryPermissionLevel, *gh.Response, error) {
		return h.client.Repositories.GetPermissionLevel(ctx, h.owner, h.name, string(user))
	})
	if githost.Is(err, githost.NotFound) {
		return false, nil
	}
	return level.GetPermission() == "write" || level.GetPermission() == "admin", err
}

// Propose implements githost.Host.
func (h *Host) Propose(ctx context.Context, proposal githost.Proposal) (githost.Change, error) {
	pulls, err := read(ctx, h, "list the pull requests", func(ctx context.Context) ([]*gh.PullRequest, *gh.Response, error) {
		return h.client.PullRequests.List(ctx, h.owner, h.name, &gh.PullRequestListOptions{State: "open", Head: h.owner + ":" + proposal.Branch, Base: proposal.Target})
	})
	if err != nil {
		return githost.Change{}, err
	}
	if len(pulls) > 0 {
		return h.Change(ctx, githost.Number(pulls[0].GetNumber()))
	}
	pull, err := write(ctx, h, "open a pull request", func(ctx context.Context) (*gh.PullRequest, *gh.Response, error) {
		return h.client.PullRequests.Create(ctx, h.owner, h.name, &gh.NewPullRequest{
			Title: new(githost.Shorten(proposal.Title, maxTitleRunes)), Head: &proposal.Branch, Base: &proposal.Target, Body: new(proposal.Description.Markdown()),
		})
	})
	if err != nil {
		return githost.Change{}, err
	}
	return h.Change(ctx, githost.Number(pull.GetNumber()))
}

// MarkLanded implements githost.Host. GitHub shows a pull request as merged once it notices its head on the target.
// Nothing else makes it do so, and so one that was squashed or rebased is closed.
func (h *Host) MarkLanded(ctx context.Context, landing githost.Landing) error {
	pull, err := h.pull(ctx, landing.Number)
	if err != nil || stateOf(pull) != githost.Open || types.CommitID(pull.GetHead().GetSHA()) != landing.Head {
		return err
	}
	comparison, err := read(ctx, h, "compare the landed commit", func(ctx context.Context) (*gh.CommitsComparison, *gh.Response, error) {
		return h.client.Repositories.CompareCommits(ctx, h.owner, h.name, string(landing.Head), string(landing.Commit), &gh.ListOptions{PerPage: 1})
	})
	if err != nil {
		return err
	}
	// GitHub may need a moment to notice, and closing the pull request now would keep it from doing so.
	if comparison.GetStatus() == "ahead" || comparison.GetStatus() == "identical" {
		return nil
	}
	link := pull.GetBase().GetRepo().GetHTMLURL() + "/commit/" + string(landing.Commit)
	if err := h.SetComment(ctx, landing.Number, githost.LandedComment(link)); err != nil {
		return err
	}
	_, err = write(ctx, h, "close the pull request", func(ctx context.Context) (*gh.PullRequest, *gh.Response, error) {
		return h.client.PullRequests.Edit(ctx, h.owner, h.name, int(landing.Number), &gh.PullRequest{State: new("closed")})
	})
	return err
}
