package config

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/protocol/access"
)

// Slack is a channel that is notified of events through an incoming webhook.
type Slack struct {
	Name string
	URL  document.Secret
	notify.Route
}

var slackKeys = append(document.Keys[Slack]{
	document.NewKey("url", "Where to find the URL of the channel's incoming webhook, which is a secret.",
		document.SecretSource, func(s *Slack, secret document.Secret) { s.URL = secret }).Required(),
}, document.Embed(routeKeys, func(s *Slack) *notify.Route { return &s.Route })...)

var slackType = document.NewType(document.MapSchema(slackKeys.Schema()), readSlack)

var slackNamePattern = regexp.MustCompile(`^#?[\pL\pN_.-]{1,80}$`)

func readSlack(r *document.Reader, n *document.Node, what string) (channels []Slack) {
	for _, entry := range r.Entries(n, what) {
		// These errors do not repeat what was written, in case that is the URL.
		if slackKeys.Has(entry.Key) || !slackNamePattern.MatchString(entry.Key) {
			r.Errorf(entry.Line, `each key of slack is your name for a channel, of up to 80 letters, digits, "_", "." and "-", as in slack: {builds: {url: {env: SLACK_URL}}}`)
			continue
		}
		s := Slack{Name: entry.Key}
		if entry.Value.Kind == document.Map {
			slackKeys.Read(r, entry.Value, "a Slack channel", &s)
		}
		if s.URL == (document.Secret{}) {
			r.Errorf(entry.Line, "a Slack channel needs a url, as in {url: {env: SLACK_URL}}")
		}
		checkRoute(r, entry.Line, s.Route)
		channels = append(channels, s)
	}
	return channels
}

// Open reads the channel's URL. Its errors do not repeat the URL.
func (s Slack) Open() (notify.Slack, error) {
	secret, err := s.URL.Read()
	if err != nil {
		return notify.Slack{}, err
	}
	secret = strings.TrimSpace(secret)
	u, err := url.Parse(secret)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && (u.Scheme != "http" || !access.IsLoopback(u.Hostname())) {
		return notify.Slack{}, fmt.Errorf("%s: the secret must be the URL of an incoming webhook, which starts with https://", s.URL.Place)
	}
	return notify.Slack{Name: s.Name, URL: secret, Route: s.Route}, nil
}
