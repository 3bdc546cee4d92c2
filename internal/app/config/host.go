package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// HostKind is a kind of git host. It is also the host's key in a repository, and the end of its webhook's path.
type HostKind string

// The kinds of git host.
const (
	GitHub HostKind = "github"
	Gitea  HostKind = "gitea"
	GitLab HostKind = "gitlab"
	Gerrit HostKind = "gerrit"
)

// defaultHostPollInterval uses 120 of the 5,000 calls that GitHub allows in an hour.
const defaultHostPollInterval = 30 * time.Second

// Host says how the service reaches a repository's git host.
type Host struct {
	Kind HostKind
	// URL is the address of the server, or for GitHub that of its API. It has no slash at its end.
	URL string
	// Repository is the repository's name at the host, such as "owner/name".
	Repository string
	// Token is the zero value if App is set.
	Token document.Secret
	// Context is the name under which the host shows the status.
	Context string
	// WebhookSecret is the zero value if the host sends no webhooks.
	WebhookSecret document.Secret
	// PollInterval is how often the host is asked for requests to land.
	PollInterval time.Duration
	// CommentOnCulprits is set if the change that brought a culprit gets a comment.
	CommentOnCulprits bool
	// commentsAreChosen is set if the file has the key for CommentOnCulprits.
	commentsAreChosen bool

	// App is nil unless the service signs in as a GitHub App.
	App *GitHubApp
	// Gerrit is the zero value for any other kind.
	Gerrit GerritSettings
}

// HasWebhook reports whether the host sends webhooks.
func (h *Host) HasWebhook() bool { return h.WebhookSecret != document.Secret{} }

// Secrets returns the secrets that the host's keys name.
func (h *Host) Secrets() []document.Secret {
	secrets := []document.Secret{h.Token, h.WebhookSecret}
	if h.App != nil {
		secrets = append(secrets, h.App.Key)
	}
	return slices.DeleteFunc(secrets, func(s document.Secret) bool { return s == document.Secret{} })
}

// hostKind describes the key of one kind of host.
type hostKind struct {
	kind        HostKind
	description string
	// keys are those that the kind has beside sharedHostKeys.
	keys document.Keys[Host]
	// defaults sets what follows from the repository's URL, before the keys are read.
	defaults func(h *Host, repoURL string)
	// problem says what is lacking after the keys were read, or returns "".
	problem func(h *Host) string
}

// hostKinds lists all kinds. Package githosts opens each of them.
var hostKinds = []hostKind{gitHubKind, giteaKind, gitLabKind, gerritKind}

var sharedHostKeys = document.Keys[Host]{
	document.NewKey("context", `The name under which the host shows the status. The default is "scheduler".`,
		document.Text, func(h *Host, context string) { h.Context = cmp.Or(context, h.Context) }),
	document.NewKey("webhook_secret", "The secret of the host's webhook, which tells the service of pushes and comments at once.",
		document.SecretSource, func(h *Host, secret document.Secret) { h.WebhookSecret = secret }),
	document.NewKey("poll_interval", "How often to ask the host for requests to land. The default is 30s.",
		intervalType, func(h *Host, interval time.Duration) { h.PollInterval = interval }),
	document.NewKey("comment_on_culprits", "Whether the change that brought a culprit gets a comment. The default is true, except for GitHub with a token and no queue.",
		document.Bool, func(h *Host, on bool) { h.CommentOnCulprits, h.commentsAreChosen = on, true }),
}

func (k hostKind) allKeys() document.Keys[Host] { return slices.Concat(k.keys, sharedHostKeys) }

// hostNode is a host's key that has not been read yet.
type hostNode struct {
	hostKind
	node *document.Node
}

// hostKeys returns a repository's key for each kind of host.
func hostKeys() (keys document.Keys[repoDraft]) {
	for _, k := range hostKinds {
		keys = append(keys, document.NewKey(string(k.kind), k.description,
			document.Deferred(k.allKeys().Schema()), func(r *repoDraft, n *document.Node) { r.hosts = append(r.hosts, hostNode{k, n}) }))
	}
	return keys
}

// readHost returns nil if the repository names no host.
func (c *configDraft) readHost(r *document.Reader, repo repoDraft) *Host {
	if len(repo.hosts) == 0 {
		return nil
	}
	k := repo.hosts[0]
	for _, other := range repo.hosts[1:] {
		r.Errorf(other.node.Line, "a repository has one git host, and this one has both %s and %s", k.kind, other.kind)
	}
	h := &Host{Kind: k.kind, Context: "scheduler", PollInterval: defaultHostPollInterval}
	k.defaults(h, repo.URL)
	k.allKeys().Read(r, k.node, string(k.kind), h)
	if !h.commentsAreChosen {
		// Such a token is often a person's, and was given for statuses alone. Comments would stand under their name.
		onlyForStatuses := h.Kind == GitHub && h.App == nil && repo.Queue == nil
		h.CommentOnCulprits = !onlyForStatuses
	}
	if problem := k.problem(h); problem != "" && k.node.Kind == document.Map {
		r.Errorf(k.node.Line, "%s", problem)
	}
	c.needPublicURL = append(c.needPublicURL, reference{string(k.kind), k.node.Line})
	return h
}

var ownerAndNameType = textMatching(regexp.MustCompile(`^[\w-][\w.-]*/[\w.-]*[\w-][\w.-]*$`), "OWNER/NAME", "owner/name")

func setHostURL(h *Host, url string)              { h.URL = strings.TrimRight(url, "/") }
func setHostRepository(h *Host, name string)      { h.Repository = name }
func setHostToken(h *Host, token document.Secret) { h.Token = token }
