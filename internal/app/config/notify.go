package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// Webhook is a URL that is told of events.
type Webhook struct {
	URL    string
	Secret document.Secret
	// Events is empty for all.
	Events []notify.EventType
}

// GitHub says where a repository's commit statuses go.
type GitHub struct {
	// Repository is "owner/name".
	Repository, APIURL, Context string
	Token                       document.Secret
}

func (p *parser) webhooks(n *document.Node) {
	for _, item := range p.Items(n, "webhooks") {
		var w Webhook
		p.Fields(item, "a webhook", document.Fields{
			"url":    func(n *document.Node) { w.URL = n.Text; p.webURL(n, "url") },
			"secret": func(n *document.Node) { w.Secret = p.secret(n, "secret") },
			"events": func(n *document.Node) {
				for _, item := range p.Items(n, "events") {
					if w.Events = append(w.Events, notify.EventType(item.Text)); !slices.Contains(notify.EventTypes(), notify.EventType(item.Text)) {
						p.Errorf(item.Line, "unknown event %q; the events are %s", item.Text, notify.EventTypes())
					}
				}
			},
		})
		if w.URL == "" || w.Secret == (document.Secret{}) {
			p.Errorf(item.Line, "a webhook needs a url, and a secret to sign with")
		} else if slices.ContainsFunc(p.Webhooks, func(other Webhook) bool { return other.URL == w.URL }) {
			p.Errorf(item.Line, "this webhook is already listed")
		}
		p.Webhooks = append(p.Webhooks, w)
	}
}

var (
	gitHubForm = form{regexp.MustCompile(`^[\w-]+/[\w.-]*[\w-][\w.-]*$`), "OWNER/NAME"}
	gitHubURL  = regexp.MustCompile(`[/@]github\.com[:/]([\w-]+/[\w.-]+?)(\.git)?/?$`)
)

func (p *parser) gitHub(n *document.Node, repoURL string) *GitHub {
	g := &GitHub{APIURL: "https://api.github.com", Context: "scheduler"}
	if found := gitHubURL.FindStringSubmatch(repoURL); found != nil {
		g.Repository = found[1]
	}
	p.Fields(n, "github", document.Fields{
		"repository": p.formed(&g.Repository, "repository", gitHubForm),
		"token":      func(n *document.Node) { g.Token = p.secret(n, "token") },
		"api_url":    func(n *document.Node) { g.APIURL = strings.TrimRight(p.secureURL(n, "api_url"), "/") },
		"context":    func(n *document.Node) { g.Context = cmp.Or(p.Text(n, "context"), g.Context) },
	})
	if n.Kind == document.Map && (g.Repository == "" || g.Token == document.Secret{}) {
		p.Errorf(n.Line, "github needs a token and, unless the url is at github.com, a repository")
	}
	p.needsPublicURL = append(p.needsPublicURL, document.Entry{Key: "github", Line: n.Line})
	return g
}
