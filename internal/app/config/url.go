package config

import (
	"net/url"
	"strings"

	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/protocol/access"
)

const webURLPattern = `^https?://.`

var (
	// webURLType is a URL for HTTP or HTTPS.
	webURLType = document.NewType(document.StringSchema(webURLPattern, "https://ci.example.com"), func(r *document.Reader, n *document.Node, what string) string {
		parseWebURL(r, n, what)
		return n.Text
	})
	// secureURLType is a URL that credentials are sent to. Plain HTTP is allowed only on loopback.
	secureURLType = document.NewType(webURLType.Schema, readSecureURL)
	traceURLType  = document.NewType(document.StringSchema(webURLPattern, "https://jaeger.example.com/trace/{trace_id}"), readTraceURL)
)

// parseWebURL returns nil after an error. The error does not repeat the URL, which may hold a secret.
func parseWebURL(r *document.Reader, n *document.Node, what string) *url.URL {
	u, err := url.Parse(r.Text(n, what))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		r.Errorf(n.Line, "%s must be a URL that starts with https:// or http://", what)
		return nil
	}
	return u
}

func readSecureURL(r *document.Reader, n *document.Node, what string) string {
	u := parseWebURL(r, n, what)
	if u != nil && u.Scheme == "http" && !access.IsLoopback(u.Hostname()) {
		r.Errorf(n.Line, "%s must start with https://, since credentials are sent there", what)
	}
	return n.Text
}

func readTraceURL(r *document.Reader, n *document.Node, what string) string {
	u := parseWebURL(r, n, what)
	if u != nil && !strings.Contains(n.Text, telemetry.TracePlaceholder) {
		r.Errorf(n.Line, "trace_url must hold %s, as in https://jaeger.example.com/trace/%[1]s", telemetry.TracePlaceholder)
	}
	return n.Text
}

// readPublicURL keeps the URL in the form of a browser's Origin header: in lower case, and without a default port.
func (c *configDraft) readPublicURL(r *document.Reader, n *document.Node) {
	c.hasPublicURL = true
	u := parseWebURL(r, n, "public_url")
	if u == nil {
		return
	}
	if strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" || u.User != nil {
		r.Errorf(n.Line, "public_url must be a host alone, such as https://ci.example.com; the service cannot live under a path")
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	c.PublicURL = u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}
