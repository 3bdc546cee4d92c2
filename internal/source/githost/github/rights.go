package github

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// grants is what GitHub tells of the credentials' rights.
type grants struct {
	repository *gh.Repository
	// app is nil for a token.
	app *gh.InstallationPermissions
	// scopes is nil unless the token is a classic one. GitHub does not tell the permissions of a fine-grained token.
	scopes []string
}

func (h *Host) grants(ctx context.Context) (g grants, err error) {
	g.repository, err = read(ctx, h, "read the repository", func(ctx context.Context) (*gh.Repository, *gh.Response, error) {
		repository, response, err := h.client.Repositories.Get(ctx, h.owner, h.name)
		if err == nil && response.Header.Values("X-Oauth-Scopes") != nil {
			g.scopes = strings.Split(response.Header.Get("X-Oauth-Scopes"), ", ")
		}
		return repository, response, err
	})
	if err == nil && g.repository.GetFullName() == "" {
		err = &githost.Error{Err: errors.New("the answer does not describe a repository")}
	}
	if err != nil || h.app == nil {
		return g, err
	}
	installation, err := read(ctx, h, "read the App's installation", func(ctx context.Context) (*gh.Installation, *gh.Response, error) {
		return h.app.client.Apps.GetRepositoryInstallation(ctx, h.owner, h.name)
	})
	g.app = installation.GetPermissions()
	return g, err
}

// checkWrite takes a permission's name on GitHub's pages, its level for an App, and the classic scopes that suffice beside "repo".
func (g grants) checkWrite(right githost.Right, permission, appLevel string, scopes ...string) githost.RightCheck {
	check := githost.RightCheck{Right: right, Advice: fmt.Sprintf("grant it the permission to write %q", permission)}
	scopes = append(scopes, "repo")
	if !g.repository.GetPrivate() {
		scopes = append(scopes, "public_repo")
	}
	switch {
	case g.app != nil:
		if appLevel != "write" {
			check.Err = fmt.Errorf("the App may not write %q", permission)
		}
	case g.scopes == nil:
		check.Unproven = true
	case !g.repository.GetPermissions().GetPush():
		check.Err, check.Advice = errors.New("the token's account may not write to the repository"), "give the account the role Write"
	case !slices.ContainsFunc(scopes, func(scope string) bool { return slices.Contains(g.scopes, scope) }):
		check.Err, check.Advice = errors.New("the token lacks a scope"), "give it the scope "+scopes[0]
	}
	return check
}

// CheckRights implements githost.Host.
func (h *Host) CheckRights(ctx context.Context, needs githost.Needs) []githost.RightCheck {
	g, err := h.grants(ctx)
	if err != nil {
		advice := "check its repository and api_url, and give it a token that has not expired and may write the repository's commit statuses"
		if h.app != nil {
			advice = "check its repository, api_url, and the App's id and key, and install the App on the repository"
		}
		return []githost.RightCheck{{Right: githost.RightRead, Err: err, Advice: advice}}
	}
	see := githost.RightCheck{Right: githost.RightRead}
	if name := g.repository.GetFullName(); !strings.EqualFold(name, h.options.Repository) {
		see.Warning = "it has been renamed to " + name
		see.Advice = "put the new name in the configuration, since GitHub redirects the old one only until that is used again"
	}
	status := g.checkWrite(githost.RightStatus, "Commit statuses", "", "repo:status")
	if h.app != nil {
		status = g.checkWrite(githost.RightStatus, "Checks", g.app.GetChecks())
	}
	checks := []githost.RightCheck{see, status}
	if needs.Propose {
		checks = append(checks, g.checkWrite(githost.RightPropose, "Pull requests", g.app.GetPullRequests()))
	}
	if len(needs.Targets) == 0 {
		return checks
	}
	self, err := h.self(ctx)
	if err == nil {
		_, err = h.CanWrite(ctx, githost.User(self))
	}
	checks = append(checks,
		g.checkWrite(githost.RightComment, "Pull requests", g.app.GetPullRequests()),
		githost.RightCheck{Right: githost.RightMembers, Err: err, Advice: "use an App, or the token of an account that may write to the repository"})
	for _, target := range needs.Targets {
		_, err := h.reviewRules(ctx, target)
		checks = append(checks, githost.RightCheck{
			Right: githost.RightApprovals, Branch: target, Err: err,
			Advice: `check that the branch exists, and grant the permissions to read "Contents" and "Administration"`,
		}, githost.RightCheck{
			Right: githost.RightPush, Branch: target, Unproven: true,
			Advice: "let the account or the key with which git reaches the repository's url bypass the branch's rules",
		})
	}
	return checks
}
