package config

import (
	"regexp"
	"strconv"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// GitHubApp is the App as which the service signs in.
type GitHubApp struct {
	ID int64
	// Key is a private key in PEM form.
	Key document.Secret
}

var gitHubAppKeys = document.Keys[GitHubApp]{
	document.NewKey("id", "The App's ID, which is a number.", appIDType, func(a *GitHubApp, id int64) { a.ID = id }).Required(),
	document.NewKey("key", "A private key of the App, in PEM form.",
		document.SecretSource, func(a *GitHubApp, key document.Secret) { a.Key = key }).Required(),
}

var appIDType = document.NewType(&document.Schema{Type: []string{"integer"}}, func(r *document.Reader, n *document.Node, what string) int64 {
	id, err := strconv.ParseInt(n.Text, 10, 64)
	if err != nil || id <= 0 {
		r.Errorf(n.Line, "%s must be the number that the App's page gives as its App ID", what)
	}
	return id
})

func readGitHubApp(r *document.Reader, n *document.Node, what string) *GitHubApp {
	app := &GitHubApp{}
	gitHubAppKeys.Read(r, n, what, app)
	if n.Kind == document.Map && (app.ID == 0 || app.Key == document.Secret{}) {
		r.Errorf(n.Line, "%s needs an id and a key", what)
	}
	return app
}

// gitHubURLPattern finds "owner/name" in the URL of a repository at github.com.
var gitHubURLPattern = regexp.MustCompile(`[/@]github\.com[:/]([\w-]+/[\w.-]+?)(\.git)?/?$`)

var gitHubKind = hostKind{
	kind: GitHub, description: "The repository is at GitHub, which gets its statuses and can queue its pull requests.",
	keys: document.Keys[Host]{
		document.NewKey("repository", "The repository at GitHub, as OWNER/NAME. By default it is taken from the url.", ownerAndNameType, setHostRepository),
		document.NewKey("token", "A token that may write commit statuses.", document.SecretSource, setHostToken),
		document.NewKey("app", "The GitHub App as which to sign in, in place of a token. An App sets check runs.",
			document.NewType(gitHubAppKeys.Schema(), readGitHubApp), func(h *Host, app *GitHubApp) { h.App = app }),
		document.NewKey("api_url", "The address of the API. The default is that of github.com.", secureURLType, setHostURL),
	},
	defaults: func(h *Host, repoURL string) {
		h.URL = "https://api.github.com"
		if found := gitHubURLPattern.FindStringSubmatch(repoURL); found != nil {
			h.Repository = found[1]
		}
	},
	problem: func(h *Host) string {
		hasToken := h.Token != document.Secret{}
		switch {
		case hasToken && h.App != nil:
			return "github takes a token or an app, and not both"
		case h.Repository == "" || !hasToken && h.App == nil:
			return "github needs a token or an app and, unless the url is at github.com, a repository"
		}
		return ""
	},
}
