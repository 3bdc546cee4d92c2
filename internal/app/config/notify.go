package config

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// Webhook is a URL that is notified of events.
type Webhook struct {
	URL string
	// Secret is the key with which each request is signed.
	Secret document.Secret
	notify.Route
}

var webhookKeys = append(document.Keys[Webhook]{
	document.NewKey("url", "The URL that gets a POST request for each event.",
		webURLType, func(w *Webhook, url string) { w.URL = url }).Required(),
	document.NewKey("secret", "The key with which each request is signed.",
		document.SecretSource, func(w *Webhook, secret document.Secret) { w.Secret = secret }).Required(),
}, document.Embed(routeKeys, func(w *Webhook) *notify.Route { return &w.Route })...)

var webhooksType = document.NewType(document.ListSchema(webhookKeys.Schema()), readWebhooks)

func readWebhooks(r *document.Reader, n *document.Node, what string) []Webhook {
	var webhooks []Webhook
	for _, item := range r.Items(n, what) {
		var w Webhook
		webhookKeys.Read(r, item, "a webhook", &w)
		if w.URL == "" || w.Secret == (document.Secret{}) {
			r.Errorf(item.Line, "a webhook needs a url, and a secret to sign with")
		} else if slices.ContainsFunc(webhooks, func(other Webhook) bool { return other.URL == w.URL }) {
			r.Errorf(item.Line, "this webhook is already listed")
		}
		if u, err := url.Parse(w.URL); err == nil && u.Hostname() == "hooks.slack.com" {
			r.Warnf(item.Line, "Slack cannot read what a webhook is sent; list this one under slack instead")
		}
		checkRoute(r, item.Line, w.Route)
		webhooks = append(webhooks, w)
	}
	return webhooks
}

// GitHub says where a repository's commit statuses go.
type GitHub struct {
	// Repository is "owner/name".
	Repository string
	// APIURL has no slash at its end.
	APIURL string
	// Context is the name under which GitHub shows the status.
	Context string
	Token   document.Secret
}

var gitHubKeys = document.Keys[GitHub]{
	document.NewKey("repository", "The repository at GitHub, as OWNER/NAME. By default it is taken from the url.",
		textMatching(regexp.MustCompile(`^[\w-]+/[\w.-]*[\w-][\w.-]*$`), "OWNER/NAME", "owner/name"), func(g *GitHub, name string) { g.Repository = name }),
	document.NewKey("token", "A token that may write commit statuses.",
		document.SecretSource, func(g *GitHub, token document.Secret) { g.Token = token }).Required(),
	document.NewKey("api_url", "The address of the API. The default is that of github.com.",
		secureURLType, func(g *GitHub, url string) { g.APIURL = strings.TrimRight(url, "/") }),
	document.NewKey("context", `The name under which GitHub shows the status. The default is "scheduler".`,
		document.Text, func(g *GitHub, context string) { g.Context = cmp.Or(context, g.Context) }),
}

// gitHubURLPattern finds "owner/name" in the URL of a repository at github.com.
var gitHubURLPattern = regexp.MustCompile(`[/@]github\.com[:/]([\w-]+/[\w.-]+?)(\.git)?/?$`)

func readGitHub(r *document.Reader, n *document.Node, repoURL string) *GitHub {
	g := &GitHub{APIURL: "https://api.github.com", Context: "scheduler"}
	if found := gitHubURLPattern.FindStringSubmatch(repoURL); found != nil {
		g.Repository = found[1]
	}
	gitHubKeys.Read(r, n, "github", g)
	if n.Kind == document.Map && (g.Repository == "" || g.Token == document.Secret{}) {
		r.Errorf(n.Line, "github needs a token and, unless the url is at github.com, a repository")
	}
	return g
}
