package gitlab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	api "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/scheduler/scheduler/internal/source/githost"
)

const (
	// expiryNotice is how long before a token expires there is a warning.
	expiryNotice = 14 * 24 * time.Hour
	writeAdvice  = "Use a token with the scope api, whose account has at least the role Developer."
)

// CheckRights reads the token's scopes, its account's role, and who may push to each target.
func (h *Host) CheckRights(ctx context.Context, needs githost.Needs) []githost.RightCheck {
	read := githost.RightCheck{Right: githost.RightRead}
	project, response, err := h.client.Projects.GetProject(h.project, nil, api.WithContext(ctx))
	if err != nil {
		read.Err, read.Advice = h.failed("read the project", response, err), "Check url and repository, and that the token has not expired."
		return []githost.RightCheck{read}
	}
	if !strings.EqualFold(project.PathWithNamespace, h.project) {
		read.Warning = "the project has moved to " + project.PathWithNamespace + ", and GitLab takes no writes under its old path"
		read.Advice = "Correct url and repository."
	}
	write := h.checkWriting(ctx)
	checks := []githost.RightCheck{read, write}
	// The other writes need the same scope and role as a status, so a warning about the token is given only once.
	sameAsWrite := func(right githost.Right) githost.RightCheck {
		if write.Err == nil && !write.Unproven {
			return githost.RightCheck{Right: right}
		}
		return githost.RightCheck{Right: right, Err: write.Err, Unproven: write.Unproven, Advice: writeAdvice}
	}
	if len(needs.Targets) > 0 {
		checks = append(checks, sameAsWrite(githost.RightComment), h.checkMembers(ctx))
	}
	for _, target := range needs.Targets {
		checks = append(checks, h.checkApprovals(ctx, target), h.checkPush(ctx, target))
	}
	if needs.Propose {
		checks = append(checks, sameAsWrite(githost.RightPropose))
	}
	return checks
}

func denied(reason string) error {
	return &githost.Error{Kind: githost.Denied, Err: errors.New(reason)}
}

func (h *Host) checkWriting(ctx context.Context) githost.RightCheck {
	check := githost.RightCheck{Right: githost.RightStatus, Advice: writeAdvice}
	if check.Err = h.checkRole(ctx); check.Err != nil {
		return check
	}
	token, _, err := h.client.PersonalAccessTokens.GetSinglePersonalAccessToken(api.WithContext(ctx))
	switch {
	case err != nil:
		check.Unproven = true
	case !slices.Contains(token.Scopes, "api"):
		check.Err = denied("the token has only the scopes " + strings.Join(token.Scopes, ", "))
	case token.ExpiresAt != nil && time.Until(time.Time(*token.ExpiresAt)) < expiryNotice:
		check.Warning, check.Advice = "the token expires on "+token.ExpiresAt.String(), "Rotate the token."
	default:
		check.Advice = ""
	}
	return check
}

func (h *Host) checkRole(ctx context.Context) error {
	self, err := h.self(ctx)
	if err != nil || self.IsAdmin {
		return err
	}
	writes, err := h.hasRole(ctx, self.ID, api.DeveloperPermissions)
	if err != nil || writes {
		return err
	}
	return denied(fmt.Sprintf("%s lacks the role Developer in %s", self.Username, h.project))
}

func (h *Host) checkMembers(ctx context.Context) githost.RightCheck {
	check := githost.RightCheck{Right: githost.RightMembers}
	_, response, err := h.client.ProjectMembers.ListAllProjectMembers(h.project, nil, api.WithContext(ctx))
	if err != nil {
		check.Err, check.Advice = h.failed("list the members", response, err), writeAdvice
	}
	return check
}

// checkApprovals lists merge requests, because whoever can see one can see its approvals.
func (h *Host) checkApprovals(ctx context.Context, target string) githost.RightCheck {
	check := githost.RightCheck{Right: githost.RightApprovals, Branch: target}
	one := &api.ListProjectMergeRequestsOptions{ListOptions: api.ListOptions{PerPage: 1}, TargetBranch: &target}
	_, response, err := h.client.MergeRequests.ListProjectMergeRequests(h.project, one, api.WithContext(ctx))
	if err != nil {
		check.Err, check.Advice = h.failed("list the merge requests", response, err), "Turn on merge requests in the project's settings. "+writeAdvice
	}
	return check
}

func (h *Host) checkPush(ctx context.Context, target string) githost.RightCheck {
	check := githost.RightCheck{Right: githost.RightPush, Branch: target}
	branch, response, err := h.client.Branches.GetBranch(h.project, target, api.WithContext(ctx))
	switch {
	case err != nil:
		check.Err, check.Advice = h.failed("read branch "+target, response, err), "Check that the branch exists."
	case !branch.CanPush:
		check.Err = denied("the token's account may not push to " + target)
		check.Advice = `Add the account, or its role, to "Allowed to push and merge" in the branch's rule.`
	}
	return check
}
