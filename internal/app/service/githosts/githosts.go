// Package githosts makes the client of each git host that a configuration names.
package githosts

import (
	"fmt"
	"log/slog"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/gerrit"
	"github.com/scheduler/scheduler/internal/source/githost/gitea"
	"github.com/scheduler/scheduler/internal/source/githost/github"
	"github.com/scheduler/scheduler/internal/source/githost/gitlab"
)

// Opener opens the hosts of one configuration. It is not safe for concurrent use.
type Opener struct {
	log *slog.Logger
	// gitHubLimits lets the repositories that have the same credentials share GitHub's rate limits.
	gitHubLimits map[gitHubAccount]*github.Limits
}

type gitHubAccount struct {
	token string
	appID int64
}

// NewOpener returns an opener whose hosts write to a log.
func NewOpener(log *slog.Logger) *Opener {
	return &Opener{log: log, gitHubLimits: map[gitHubAccount]*github.Limits{}}
}

// Open reads a host's credentials. It makes no call.
func (o *Opener) Open(h *config.Host) (_ githost.Host, err error) {
	var token githost.TokenSource
	if h.App == nil {
		token, err = githost.NewTokenSource(h.Token.Read)
		if err != nil {
			return nil, err
		}
	}
	switch h.Kind {
	case config.GitHub:
		return o.openGitHub(h, token)
	case config.Gitea:
		return gitea.New(gitea.Options{URL: h.URL, Repository: h.Repository, Token: token}), nil
	case config.GitLab:
		return gitlab.New(gitlab.Options{URL: h.URL, Repository: h.Repository, Token: token})
	case config.Gerrit:
		return gerrit.New(gerrit.Options{
			URL: h.URL, Repository: h.Repository, User: h.Gerrit.User, Token: token,
			StatusLabel: h.Gerrit.StatusLabel, QueueLabel: h.Gerrit.QueueLabel, Writers: h.Gerrit.Writers,
		})
	}
	return nil, fmt.Errorf("there is no client for %s", h.Kind)
}

func (o *Opener) openGitHub(h *config.Host, token githost.TokenSource) (githost.Host, error) {
	options := github.Options{APIURL: h.URL, Repository: h.Repository, Token: token, Log: o.log.With("github", h.Repository)}
	if h.App == nil {
		options.Limits = o.limitsOf(gitHubAccount{token: token()})
		return github.New(options)
	}
	key, err := h.App.Key.Read()
	if err != nil {
		return nil, err
	}
	options.AppID, options.AppKey, options.Limits = h.App.ID, []byte(key), o.limitsOf(gitHubAccount{appID: h.App.ID})
	host, err := github.New(options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", h.App.Key.Place, err)
	}
	return host, nil
}

func (o *Opener) limitsOf(account gitHubAccount) *github.Limits {
	if o.gitHubLimits[account] == nil {
		o.gitHubLimits[account] = github.NewLimits()
	}
	return o.gitHubLimits[account]
}
