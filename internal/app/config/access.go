package config

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/types"
)

// Access says who may use the service.
type Access struct {
	// Required asks for credentials on loopback too.
	Required bool
	// Anonymous lets anyone view.
	Anonymous bool
	OIDC      *access.Provider
	Tokens    []access.ConfiguredToken
}

// TLS is the service's certificate. Without one it speaks plain HTTP.
type TLS struct{ CertFile, KeyFile string }

func (p *parser) access(n *document.Node) {
	p.Fields(n, "access", document.Fields{
		"required": func(n *document.Node) { p.Access.Required = p.Bool(n, "required") },
		"anonymous": func(n *document.Node) {
			if p.Access.Anonymous = n.Text == string(types.RoleViewer); !p.Access.Anonymous && n.Text != "none" {
				p.Errorf(n.Line, `anonymous must be "viewer" or "none"`)
			}
		},
		"oidc": p.oidc,
		"tokens": func(n *document.Node) {
			for _, entry := range p.Entries(n, "tokens") {
				p.Access.Tokens = append(p.Access.Tokens, p.token(entry))
			}
		},
	})
}

func (p *parser) token(entry document.Entry) access.ConfiguredToken {
	t := access.ConfiguredToken{Name: entry.Key}
	p.Fields(entry.Value, "a token", document.Fields{
		"role": func(n *document.Node) {
			if t.Role = types.Role(n.Text); !access.IsRole(t.Role) {
				p.Errorf(n.Line, "role must be viewer, editor or worker")
			}
		},
		"secret": func(n *document.Node) { t.Secret = p.secret(n, "secret") },
		"pools": func(n *document.Node) {
			for _, name := range p.Texts(n, "pools") {
				t.Pools, p.tokenPools = append(t.Pools, types.Pool(name)), append(p.tokenPools, document.Entry{Key: name, Line: n.Line})
			}
		},
	})
	switch {
	case !access.TokenName.MatchString(t.Name):
		p.Errorf(entry.Line, `a token's name must be up to 64 letters, digits, "_", ".", "@" and "-"`)
	case t.Role == "" || t.Secret == document.Secret{}:
		p.Errorf(entry.Line, "a token needs a role and a secret")
	case len(t.Pools) > 0 && t.Role != types.RoleWorker:
		p.Errorf(entry.Line, "pools is only for the role worker")
	}
	return t
}

func (p *parser) oidc(n *document.Node) {
	o := &access.Provider{}
	p.Fields(n, "oidc", document.Fields{
		"issuer":        func(n *document.Node) { o.Issuer = p.secureURL(n, "issuer") },
		"client_id":     func(n *document.Node) { o.ClientID = p.Text(n, "client_id") },
		"client_secret": func(n *document.Node) { o.ClientSecret = p.secret(n, "client_secret") },
		"scopes":        func(n *document.Node) { o.Scopes = p.Texts(n, "scopes") },
		"editors":       func(n *document.Node) { o.Editors = p.people(n, "editors") },
		"viewers":       func(n *document.Node) { o.Viewers = p.people(n, "viewers") },
	})
	switch {
	case n.Kind != document.Map:
	case o.Issuer == "" || o.ClientID == "" || o.ClientSecret == document.Secret{}:
		p.Errorf(n.Line, "oidc needs an issuer, a client_id and a client_secret")
	case len(o.Editors)+len(o.Viewers) == 0:
		p.Errorf(n.Line, `oidc needs editors or viewers, such as ["*@example.com"]`)
	}
	p.Access.OIDC, p.needsPublicURL = o, append(p.needsPublicURL, document.Entry{Key: "oidc", Line: n.Line})
}

var person = regexp.MustCompile(`^((group|sub):.+|(\*|[^\s*@]+)@[^\s*@]+)$`)

func (p *parser) people(n *document.Node, what string) []string {
	people := p.Texts(n, what)
	for _, item := range n.Items {
		if item.Kind == document.Scalar && !person.MatchString(item.Text) {
			p.Errorf(item.Line, `each of %s must be an e-mail address, "*@domain", "group:NAME" or "sub:ID", not %q`, what, item.Text)
		}
	}
	return people
}

func (p *parser) tls(n *document.Node) {
	p.Fields(n, "tls", document.Fields{
		"cert_file": func(n *document.Node) { p.TLS.CertFile = p.path(p.Text(n, "cert_file")) },
		"key_file":  func(n *document.Node) { p.TLS.KeyFile = p.path(p.Text(n, "key_file")) },
	})
	if n.Kind == document.Map && (p.TLS.CertFile == "" || p.TLS.KeyFile == "") {
		p.Errorf(n.Line, "tls needs a cert_file and a key_file")
	}
}

// webURL returns nil after an error, which does not repeat the text: that may hold a secret.
func (p *parser) webURL(n *document.Node, what string) *url.URL {
	u, err := url.Parse(p.Text(n, what))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		p.Errorf(n.Line, "%s must be a URL that starts with https:// or http://", what)
		return nil
	}
	return u
}

// secureURL reads the URL of something that credentials are sent to.
func (p *parser) secureURL(n *document.Node, what string) string {
	if u := p.webURL(n, what); u != nil && u.Scheme == "http" && !access.IsLoopback(u.Hostname()) {
		p.Errorf(n.Line, "%s must start with https://, since credentials are sent there", what)
	}
	return n.Text
}

func (p *parser) publicURL(n *document.Node) {
	p.hasPublicURL = true
	if u := p.webURL(n, "public_url"); u != nil {
		if strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" || u.User != nil {
			p.Errorf(n.Line, "public_url must be a host alone, such as https://ci.example.com; the service cannot live under a path")
		}
		p.PublicURL = u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	}
}

func (p *parser) traceURL(n *document.Node) {
	if p.TraceURL = n.Text; p.webURL(n, "trace_url") != nil && !strings.Contains(n.Text, telemetry.TracePlaceholder) {
		p.Errorf(n.Line, "trace_url must hold %s, as in https://jaeger.example.com/trace/%[1]s", telemetry.TracePlaceholder)
	}
}

// Load returns nil if there is no certificate.
func (t TLS) Load() (*tls.Certificate, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("load the certificate %s with the key %s: %w", t.CertFile, t.KeyFile, err)
	}
	return &certificate, nil
}
