package config

import (
	"regexp"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// giteaURLPattern splits a repository's URL into the server, without any credentials, and "owner/name". It leaves out
// http://, to which a token must not go by default.
var giteaURLPattern = regexp.MustCompile(`^https://(?:[^/]*@)?(.+?)/([\w.-]+/[\w.-]+?)(\.git)?/?$`)

var giteaKind = hostKind{
	kind: Gitea, description: "The repository is at a Gitea or Forgejo server, which gets its statuses and can queue its pull requests.",
	keys: document.Keys[Host]{
		document.NewKey("url", "The address of the server. By default it is taken from the repository's url.", secureURLType, setHostURL),
		document.NewKey("repository", "The repository at the server, as OWNER/NAME. By default it is taken from the repository's url.", ownerAndNameType, setHostRepository),
		document.NewKey("token", "An access token of the account as which the service acts.", document.SecretSource, setHostToken).Required(),
	},
	defaults: func(h *Host, repoURL string) {
		if found := giteaURLPattern.FindStringSubmatch(repoURL); found != nil {
			h.URL, h.Repository = "https://"+found[1], found[2]
		}
	},
	problem: func(h *Host) string {
		if h.URL == "" || h.Repository == "" || h.Token == (document.Secret{}) {
			return "gitea needs a token and, unless the repository's url starts with https://, a url and a repository"
		}
		return ""
	},
}
