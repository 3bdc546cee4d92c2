package config

import (
	"net/url"
	"slices"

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
