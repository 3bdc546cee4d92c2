package web

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/scheduler/scheduler/internal/protocol/access"
)

// signInPage signs people in, with a token or through OpenID Connect, and out again.
type signInPage struct{ gate *access.Gate }

type signInData struct {
	// Next is the page to go to after signing in.
	Next    string
	HasOIDC bool
}

func (p signInPage) show(r *request) error {
	if p.gate.Open && r.ErrorMessage == "" {
		return r.redirect("/")
	}
	return render(r, "signin", signInData{Next: pageAfterSignIn(r), HasOIDC: p.gate.OIDC != nil})
}

// showUnauthorized responds to a request that was refused for lack of valid credentials. It shows the error only if the
// caller tried to sign in or sent a token, since not having signed in yet is not a mistake.
func (p signInPage) showUnauthorized(r *request) error {
	r.writer.Header().Set("WWW-Authenticate", "Bearer")
	if !strings.HasPrefix(r.Path(), "/signin") && r.http.Header.Get("Authorization") == "" {
		r.ErrorMessage = ""
	}
	return p.show(r)
}

func (p signInPage) signInWithToken(r *request) error {
	if err := p.gate.SignIn(r.writer, r.http, r.Field("token")); err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect(pageAfterSignIn(r))
}

func (p signInPage) signOut(r *request) error {
	if err := p.gate.SignOut(r.writer, r.http); err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect("/")
}

func (p signInPage) beginOIDC(r *request) error {
	providerURL, err := p.gate.BeginOIDC(r.writer, r.http, pageAfterSignIn(r))
	if err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect(providerURL)
}

func (p signInPage) finishOIDC(r *request) error {
	next, err := p.gate.FinishOIDC(r.writer, r.http)
	if err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect(next)
}

// pageAfterSignIn returns the page that the caller first asked for. Anything that a browser could take for another
// site becomes "/", so that a link to the sign-in page cannot be used as an open redirect.
func pageAfterSignIn(r *request) string {
	next := r.Field("next")
	if r.http.Method == http.MethodGet && !strings.HasPrefix(r.Path(), "/signin") {
		next = r.http.URL.RequestURI()
	}
	parsed, err := url.Parse(next)
	isLocal := err == nil && parsed.Host == "" && strings.HasPrefix(next, "/") && !strings.HasPrefix(next, "//") && !strings.Contains(next, `\`)
	if !isLocal || len(next) > 1000 {
		return "/"
	}
	return next
}
