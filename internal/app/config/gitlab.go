package config

import (
	"regexp"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// gitLabURLPattern splits a repository's URL into the server, without any credentials, and the project's path. Groups
// nest, so nothing tells a server below a path from a group, and the server is taken to be at the top.
var gitLabURLPattern = regexp.MustCompile(`^https://(?:[^/]*@)?([^/]+)/((?:\w[\w.-]*/)+\w[\w.-]*?)(\.git)?/?$`)

var gitLabKind = hostKind{
	kind: GitLab, description: "The repository is a project at GitLab, which gets its statuses and can queue its merge requests.",
	keys: document.Keys[Host]{
		document.NewKey("url", "The address of the server. By default it is taken from the repository's url.", secureURLType, setHostURL),
		document.NewKey("repository", "The project's path, as GROUP/NAME. By default it is taken from the repository's url.",
			textMatching(regexp.MustCompile(`^(\w[\w.-]*/)+\w[\w.-]*$`), "GROUP/NAME", "group/name"), setHostRepository),
		document.NewKey("token", "An access token with the scope api.", document.SecretSource, setHostToken).Required(),
	},
	defaults: func(h *Host, repoURL string) {
		if found := gitLabURLPattern.FindStringSubmatch(repoURL); found != nil {
			h.URL, h.Repository = "https://"+found[1], found[2]
		}
	},
	problem: func(h *Host) string {
		if h.URL == "" || h.Repository == "" || h.Token == (document.Secret{}) {
			return "gitlab needs a token and, unless the repository's url starts with https://, a url and a repository"
		}
		return ""
	},
}
