package config

import (
	"regexp"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// GerritSettings are the keys that only Gerrit has.
type GerritSettings struct {
	// User is the account whose HTTP password the token is.
	User                    string
	StatusLabel, QueueLabel string
	// Writers is the name or the UUID of a group. It is empty if nobody may queue a change by a vote.
	Writers string
}

// gerritURLPattern splits a repository's URL into the server, without any credentials, and the project. Gerrit puts
// "/a/" between them for those who sign in. Without that, the server is taken to be at the top.
var gerritURLPattern = regexp.MustCompile(`^https://(?:[^/]*@)?([^/]+)(?:((?:/[^/]+)*?)/a)?/(` + gerritProject + `?)(\.git)?/?$`)

const gerritProject = `(?:\w[\w.+-]*/)*\w[\w.+-]*`

var gerritLabelType = textMatching(regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9-]*$`), "a label's name, of letters, digits and hyphens", "Verified")

var gerritKind = hostKind{
	kind: Gerrit, description: "The repository is a project at Gerrit, which gets its results as votes and can queue its changes by a label.",
	keys: document.Keys[Host]{
		document.NewKey("url", "The address of the server. By default it is taken from the repository's url.", secureURLType, setHostURL),
		document.NewKey("repository", "The project's name. By default it is taken from the repository's url.",
			textMatching(regexp.MustCompile(`^`+gerritProject+`$`), "a project's name", "tools/app"), setHostRepository),
		document.NewKey("user", "The username of the account as which the service acts.",
			document.Text, func(h *Host, user string) { h.Gerrit.User = user }).Required(),
		document.NewKey("token", "That account's HTTP password.", document.SecretSource, setHostToken).Required(),
		document.NewKey("writers", "The name or the UUID of the group whose members may queue changes.",
			document.Text, func(h *Host, group string) { h.Gerrit.Writers = group }),
		document.NewKey("status_label", "The label on which the service votes. The default is Verified.",
			gerritLabelType, func(h *Host, label string) { h.Gerrit.StatusLabel = label }),
		document.NewKey("queue_label", "The label whose highest vote queues a change. The default is Commit-Queue.",
			gerritLabelType, func(h *Host, label string) { h.Gerrit.QueueLabel = label }),
	},
	defaults: func(h *Host, repoURL string) {
		h.Gerrit = GerritSettings{StatusLabel: "Verified", QueueLabel: "Commit-Queue"}
		if found := gerritURLPattern.FindStringSubmatch(repoURL); found != nil {
			h.URL, h.Repository = "https://"+found[1]+found[2], found[3]
		}
	},
	problem: func(h *Host) string {
		switch {
		case h.URL == "" || h.Repository == "" || h.Gerrit.User == "" || h.Token == (document.Secret{}):
			return "gerrit needs a user, a token and, unless the repository's url starts with https://, a url and a repository"
		case h.Gerrit.StatusLabel == h.Gerrit.QueueLabel:
			return "status_label and queue_label must differ"
		case h.Gerrit.StatusLabel == "Code-Review" || h.Gerrit.QueueLabel == "Code-Review":
			return "neither status_label nor queue_label can be Code-Review, because the queue does not wait for votes on them"
		}
		return ""
	},
}
