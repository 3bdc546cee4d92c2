package config

import (
	"regexp"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/types"
)

// Access says who may use the service.
type Access struct {
	// Required asks for credentials even if the service listens only on loopback.
	Required bool
	// Anonymous lets anyone view without credentials.
	Anonymous bool
	// OIDC is the provider with which people sign in, or nil.
	OIDC *access.Provider
	// Tokens lists the tokens that the configuration defines. Other tokens are kept in the store.
	Tokens []access.ConfiguredToken
}

var accessKeys = document.Keys[configDraft]{
	document.NewKey("required", "Whether callers need credentials even on loopback.",
		document.Bool, func(c *configDraft, on bool) { c.Access.Required = on }),
	document.NewKey("anonymous", "The role of a caller without credentials.",
		document.NewType(document.EnumSchema(types.RoleViewer, "none"), readAnonymous), func(c *configDraft, mayView bool) { c.Access.Anonymous = mayView }),
	document.CustomKey("tokens", "Tokens that are defined here and not in the store, by name.",
		document.MapSchema(tokenKeys.Schema()), (*configDraft).readTokens),
	document.CustomKey("oidc", "The OpenID Connect provider with which people sign in.",
		oidcKeys.Schema(), (*configDraft).readOIDC),
}

// readAnonymous reports whether callers without credentials may view.
func readAnonymous(r *document.Reader, n *document.Node, _ string) bool {
	mayView := n.Text == string(types.RoleViewer)
	if !mayView && n.Text != "none" {
		r.Errorf(n.Line, `anonymous must be "viewer" or "none"`)
	}
	return mayView
}

// tokenDraft is a token while its keys are read.
type tokenDraft struct {
	access.ConfiguredToken
	config *configDraft
}

var tokenKeys = document.Keys[tokenDraft]{
	document.NewKey("role", "What the token's holder may do.",
		document.NewType(document.EnumSchema(types.RoleViewer, types.RoleEditor, types.RoleWorker), readRole),
		func(t *tokenDraft, role types.Role) { t.Role = role }).Required(),
	document.NewKey("secret", "Where the token itself is kept.",
		document.SecretSource, func(t *tokenDraft, secret document.Secret) { t.Secret = secret }).Required(),
	document.CustomKey("pools", "The only pools that a worker with this token may join.",
		document.Texts.Schema, (*tokenDraft).readPools),
}

func (c *configDraft) readTokens(r *document.Reader, n *document.Node) {
	for _, entry := range r.Entries(n, "tokens") {
		t := &tokenDraft{ConfiguredToken: access.ConfiguredToken{Name: entry.Key}, config: c}
		tokenKeys.Read(r, entry.Value, "a token", t)
		switch {
		case !access.TokenName.MatchString(t.Name):
			r.Errorf(entry.Line, `a token's name must be up to 64 letters, digits, "_", ".", "@" and "-"`)
		case t.Role == "" || t.Secret == document.Secret{}:
			r.Errorf(entry.Line, "a token needs a role and a secret")
		case len(t.Pools) > 0 && t.Role != types.RoleWorker:
			r.Errorf(entry.Line, "pools is only for the role worker")
		}
		c.Access.Tokens = append(c.Access.Tokens, t.ConfiguredToken)
	}
}

func readRole(r *document.Reader, n *document.Node, _ string) types.Role {
	role := types.Role(n.Text)
	if !access.IsRole(role) {
		r.Errorf(n.Line, "role must be viewer, editor or worker")
	}
	return role
}

func (t *tokenDraft) readPools(r *document.Reader, n *document.Node) {
	for _, name := range r.Texts(n, "pools") {
		t.Pools = append(t.Pools, types.Pool(name))
		t.config.tokenPools = append(t.config.tokenPools, reference{name, n.Line})
	}
}

var oidcKeys = document.Keys[access.Provider]{
	document.NewKey("issuer", "The provider's issuer URL.",
		secureURLType, func(p *access.Provider, url string) { p.Issuer = url }).Required(),
	document.NewKey("client_id", "The client ID under which the service is registered with the provider.",
		document.Text, func(p *access.Provider, id string) { p.ClientID = id }).Required(),
	document.NewKey("client_secret", "Where the secret of that client is kept.",
		document.SecretSource, func(p *access.Provider, secret document.Secret) { p.ClientSecret = secret }).Required(),
	document.NewKey("scopes", "The scopes to ask for besides openid and email.",
		document.Texts, func(p *access.Provider, scopes []string) { p.Scopes = scopes }),
	document.NewKey("editors", "The people who may change things.",
		peopleType, func(p *access.Provider, people []string) { p.Editors = people }),
	document.NewKey("viewers", "The people who may only look.",
		peopleType, func(p *access.Provider, people []string) { p.Viewers = people }),
}

func (c *configDraft) readOIDC(r *document.Reader, n *document.Node) {
	provider := &access.Provider{}
	oidcKeys.Read(r, n, "oidc", provider)
	switch {
	case n.Kind != document.Map:
		// That it is not a map has been reported already.
	case provider.Issuer == "" || provider.ClientID == "" || provider.ClientSecret == document.Secret{}:
		r.Errorf(n.Line, "oidc needs an issuer, a client_id and a client_secret")
	case len(provider.Editors)+len(provider.Viewers) == 0:
		r.Errorf(n.Line, `oidc needs editors or viewers, such as ["*@example.com"]`)
	}
	c.Access.OIDC = provider
	c.needPublicURL = append(c.needPublicURL, reference{"oidc", n.Line})
}

var (
	peopleType = document.Texts.Checked(checkPeople).WithSchema(document.ListSchema(
		document.StringSchema("", "*@example.com").Described("An e-mail address, *@domain, group:NAME or sub:ID.")))
	personPattern = regexp.MustCompile(`^((group|sub):.+|(\*|[^\s*@]+)@[^\s*@]+)$`)
)

func checkPeople(r *document.Reader, n *document.Node, what string, _ []string) {
	for _, item := range n.Items {
		if item.Kind == document.Scalar && !personPattern.MatchString(item.Text) {
			r.Errorf(item.Line, `each of %s must be an e-mail address, "*@domain", "group:NAME" or "sub:ID", not %q`, what, item.Text)
		}
	}
}
