package gitea

import (
	"context"
	"errors"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// CheckRights implements githost.Host. A right needs both a role of the account and a scope of its token.
func (h *Host) CheckRights(ctx context.Context, needs githost.Needs) []githost.RightCheck {
	repository, err := call(ctx, h, "read the repository", func(c *sdk.Client) (*sdk.Repository, *sdk.Response, error) {
		return c.GetRepo(h.owner, h.name)
	})
	if err == nil && repository.Permissions == nil {
		err = errIncomplete
	}
	if err != nil {
		return []githost.RightCheck{{Right: githost.RightRead, Err: err, Advice: "check its url and repository, and give it a token with the scope write:repository"}}
	}
	read := githost.RightCheck{Right: githost.RightRead}
	if !strings.EqualFold(repository.FullName, h.options.Repository) {
		read.Warning, read.Advice = "it has been renamed to "+repository.FullName, "put the new name in the configuration"
	}
	const writeAdvice = "let the token's account write to the repository, and give the token the scope write:repository"
	writeErr := h.checkWrite(ctx, repository)
	checks := []githost.RightCheck{read, {Right: githost.RightStatus, Err: writeErr, Advice: writeAdvice}}
	if needs.Propose {
		checks = append(checks, githost.RightCheck{Right: githost.RightPropose, Err: writeErr, Advice: writeAdvice})
	}
	if len(needs.Targets) == 0 {
		return checks
	}
	comment := githost.RightCheck{Right: githost.RightComment, Err: h.checkComment(ctx), Advice: "give the token the scopes write:issue and read:user"}
	members := githost.RightCheck{Right: githost.RightMembers, Advice: "make the token's account an administrator of the repository"}
	if !repository.Permissions.Admin {
		members.Err = errors.New("only an administrator of the repository can see who may write")
	}
	checks = append(checks, comment, members)
	for _, target := range needs.Targets {
		checks = append(checks, h.checkTarget(ctx, target)...)
	}
	return checks
}

// checkWrite learns the token's scope, which Gitea does not list, from a write that can have no effect. Gitea checks the
// scope before it finds that there is no pull request 0.
func (h *Host) checkWrite(ctx context.Context, repository *sdk.Repository) error {
	if !repository.Permissions.Push {
		return errors.New("the token's account may not write to the repository")
	}
	_, err := call(ctx, h, "write to the repository", func(c *sdk.Client) (*sdk.PullRequest, *sdk.Response, error) {
		return c.EditPullRequest(h.owner, h.name, 0, sdk.EditPullRequestOption{})
	})
	return unlessNotFound(err)
}

// checkComment works as checkWrite does.
func (h *Host) checkComment(ctx context.Context) error {
	if _, err := h.self(ctx); err != nil {
		return err
	}
	_, err := call(ctx, h, "write a comment", func(c *sdk.Client) (*sdk.Comment, *sdk.Response, error) {
		return c.EditIssueComment(h.owner, h.name, 0, sdk.EditIssueCommentOption{Body: "There is no comment 0."})
	})
	return unlessNotFound(err)
}

func unlessNotFound(err error) error {
	if githost.Is(err, githost.NotFound) {
		return nil
	}
	return err
}

func (h *Host) checkTarget(ctx context.Context, target string) []githost.RightCheck {
	branch, err := h.branch(ctx, target)
	approvals := githost.RightCheck{Right: githost.RightApprovals, Branch: target, Err: err, Advice: "check that the branch exists"}
	push := githost.RightCheck{Right: githost.RightPush, Branch: target}
	// The push is made with git's credentials, which may be a deploy key or those of another account.
	if err != nil || !branch.UserCanPush {
		push.Unproven = true
		push.Warning = "the token's account may not push to " + target
		push.Advice = "in the branch's protection, allow pushes by the account or the key with which git reaches the repository's url"
	}
	return []githost.RightCheck{approvals, push}
}
