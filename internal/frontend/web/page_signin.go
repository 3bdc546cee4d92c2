package web

import (
	"net/http"
	"net/url"
	"strings"
)

// next returns where to go after signing in: a page of ours, whatever the request says.
func (v *visit) next() string {
	next := v.Get("next")
	if v.r.Method == http.MethodGet && !strings.HasPrefix(v.Path(), "/signin") {
		next = v.r.URL.RequestURI()
	}
	if u, err := url.Parse(next); err != nil || u.Host != "" || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) || len(next) > 1000 {
		return "/"
	}
	return next
}

func (v *visit) signInForm() error {
	if v.gate.Open && v.Problem == "" {
		return v.goTo("/")
	}
	return render(v, "signin", struct {
		Next    string
		HasOIDC bool
	}{v.next(), v.gate.OIDC != nil})
}

// signInAgain follows a refusal. Not to have signed in yet is no problem worth telling of.
func (v *visit) signInAgain() error {
	if v.w.Header().Set("WWW-Authenticate", "Bearer"); !strings.HasPrefix(v.Path(), "/signin") && v.r.Header.Get("Authorization") == "" {
		v.Problem = ""
	}
	return v.signInForm()
}

func (v *visit) signIn() error {
	if err := v.gate.SignIn(v.w, v.r, v.Get("token")); err != nil {
		return v.refused(err).signInForm()
	}
	return v.goTo(v.next())
}

func (v *visit) signOut() error {
	v.gate.SignOut(v.w, v.r)
	return v.goTo("/")
}

func (v *visit) beginOIDC() error {
	provider, err := v.gate.BeginOIDC(v.w, v.r, v.next())
	if err != nil {
		return v.refused(err).signInForm()
	}
	return v.goTo(provider)
}

func (v *visit) finishOIDC() error {
	next, err := v.gate.FinishOIDC(v.w, v.r)
	if err != nil {
		return v.refused(err).signInForm()
	}
	return v.goTo(next)
}

// OffersSignIn reports whether the caller could be somebody, and is not.
func (v *visit) OffersSignIn() bool {
	return !v.gate.Open && v.Caller.Actor == "" && v.Caller.Role != ""
}
