package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"connectrpc.com/connect"
	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/gorilla/securecookie"
	"golang.org/x/oauth2"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

const (
	// CallbackPath is where the provider sends people back to.
	CallbackPath = "/signin/callback"
	// signInCookie holds a pendingSignIn while the browser is at the provider.
	signInCookie = "scheduler_signin"
	// signInTimeout is how long a person has to sign in at the provider.
	signInTimeout = 10 * time.Minute
)

// OIDC signs people in, by the authorization code flow with PKCE.
type OIDC struct {
	settings Provider
	// secret is the client secret.
	secret string
	// cookies signs and encrypts the values of cookies.
	cookies *securecookie.SecureCookie
	client  *http.Client
	// provider is discovered on first use, so that the service can start while the provider is unreachable.
	provider atomic.Pointer[oidc.Provider]
}

// NewOIDC prepares signing in with a provider. The keys for its cookies are derived from the client secret and from
// a salt, which it keeps in the store. So sign-in sessions survive a restart, and somebody who has only one of the
// two cannot forge a cookie.
func NewOIDC(ctx context.Context, settings Provider, store db.DB) (*OIDC, error) {
	secret, err := settings.ClientSecret.Read()
	if err != nil {
		return nil, err
	}
	state, err := store.State(ctx, db.Marks)
	salt := state.Marks[db.SessionSalt]
	if err == nil && salt == "" {
		salt = rand.Text()
		err = store.Write(ctx, db.Batch{State: db.State{Marks: map[db.Mark]string{db.SessionSalt: salt}}})
	}
	key := func(use string) []byte {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{use, salt, secret, settings.Issuer, settings.ClientID}))
		return sum[:]
	}
	cookies := securecookie.New(key("sign"), key("encrypt")).MaxAge(int(sessionLifetime.Seconds())).SetSerializer(securecookie.JSONEncoder{})
	return &OIDC{settings: settings, secret: secret, cookies: cookies, client: &http.Client{Timeout: 15 * time.Second}}, err
}

// identity is a person who has signed in, as the sign-in cookie holds them. It has no role: that is looked up for
// each request, so that a reload of the configuration takes effect.
type identity struct {
	// Subject is the provider's ID for the person.
	Subject string `json:"sub"`
	// Email is set only if the provider has verified it.
	Email string `json:"email"`
	// Groups holds the person's groups, but only the ones that the configuration named when they signed in.
	Groups []string `json:"groups"`
}

func (who identity) name() types.Actor { return types.Actor(cmp.Or(who.Email, "sub:"+who.Subject)) }

// matchesAny reports whether the person is in a list of editors or viewers; see Provider for its forms.
func (who identity) matchesAny(people []string) bool {
	domain := who.Email[strings.LastIndexByte(who.Email, '@')+1:]
	return slices.ContainsFunc(people, func(p string) bool {
		if group, isGroup := strings.CutPrefix(p, "group:"); isGroup {
			return slices.Contains(who.Groups, group)
		}
		if subject, isSubject := strings.CutPrefix(p, "sub:"); isSubject {
			return subject == who.Subject
		}
		return who.Email != "" && (lowerASCII(p) == lowerASCII(who.Email) || lowerASCII(p) == "*@"+lowerASCII(domain))
	})
}

// lowerASCII lowers only ASCII letters. Unicode's rules would also turn the Kelvin sign into "k", for example, and
// so let one person's address match another's.
func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if r <= unicode.MaxASCII {
			return unicode.ToLower(r)
		}
		return r
	}, text)
}

func (o *OIDC) caller(who identity) Caller {
	switch {
	case who.matchesAny(o.settings.Editors):
		return Caller{Actor: who.name(), Role: types.RoleEditor}
	case who.matchesAny(o.settings.Viewers):
		return Caller{Actor: who.name(), Role: types.RoleViewer}
	}
	return Caller{}
}

// pendingSignIn is a sign-in that has begun. The browser keeps it in a cookie, so the service holds no state for it.
type pendingSignIn struct {
	// State ties the provider's answer to this browser.
	State string
	// Nonce ties the ID token to this sign-in.
	Nonce string
	// Verifier is the secret of PKCE, without which the authorization code is of no use.
	Verifier string
	// Next is the page to go to afterwards.
	Next string
}

// oauth returns the OAuth configuration and the provider, which it discovers if that has not been done yet.
func (g *Gate) oauth(ctx context.Context) (*oauth2.Config, *oidc.Provider, error) {
	o := g.OIDC
	if o == nil {
		return nil, nil, refusal(connect.CodeNotFound, "no sign-in provider is configured")
	}
	provider := o.provider.Load()
	if provider == nil {
		var err error
		provider, err = oidc.NewProvider(oidc.ClientContext(ctx, o.client), o.settings.Issuer)
		if err != nil {
			return nil, nil, refusal(connect.CodeUnavailable, "the sign-in provider cannot be used: %.300v", err)
		}
		o.provider.Store(provider)
	}
	return &oauth2.Config{
		ClientID: o.settings.ClientID, ClientSecret: o.secret, Endpoint: provider.Endpoint(),
		RedirectURL: g.PublicURL + CallbackPath, Scopes: append([]string{oidc.ScopeOpenID, "email"}, o.settings.Scopes...),
	}, provider, nil
}

// BeginOIDC starts a sign-in, and returns the URL of the provider's page, to which the caller redirects the browser.
// next is the page that FinishOIDC will return.
func (g *Gate) BeginOIDC(w http.ResponseWriter, r *http.Request, next string) (string, error) {
	oauth, _, err := g.oauth(r.Context())
	if err != nil {
		return "", err
	}
	f := pendingSignIn{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: next}
	sealed, err := g.OIDC.cookies.Encode(signInCookie, f)
	g.setCookie(w, r, signInCookie, sealed, signInTimeout)
	return oauth.AuthCodeURL(f.State, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier)), err
}

// FinishOIDC handles the request with which the browser comes back from the provider. It starts a sign-in
// session, and returns the page that was given to BeginOIDC.
func (g *Gate) FinishOIDC(w http.ResponseWriter, r *http.Request) (next string, err error) {
	oauth, provider, err := g.oauth(r.Context())
	if err != nil {
		return "", err
	}
	o, query := g.OIDC, r.URL.Query()
	var f pendingSignIn
	if cookie, err := r.Cookie(signInCookie); err != nil || o.cookies.Decode(signInCookie, cookie.Value, &f) != nil || f.State != query.Get("state") {
		return "", refusal(connect.CodeUnauthenticated, "this sign-in did not begin in this browser at %s, or took too long", g.PublicURL)
	}
	g.setCookie(w, r, signInCookie, "", 0)
	if query.Has("error") {
		return "", refusal(connect.CodeUnauthenticated, "the provider refused: %.100s %.200s", query.Get("error"), query.Get("error_description"))
	}
	who, err := o.exchange(oidc.ClientContext(r.Context(), o.client), oauth, provider, query.Get("code"), f)
	if err != nil {
		return "", refusal(connect.CodeUnauthenticated, "the sign-in failed: %.300v", err)
	}
	if o.caller(who).Actor == "" {
		return "", refusal(connect.CodePermissionDenied, "%s is neither an editor nor a viewer here; an address counts only if the provider has verified it", who.name())
	}
	sealed, err := o.cookies.Encode(sessionCookie, who)
	g.setCookie(w, r, sessionCookie, sealed, sessionLifetime)
	return f.Next, err
}

// exchange trades the authorization code for an ID token, verifies the token, and returns the person that it names.
func (o *OIDC) exchange(ctx context.Context, oauth *oauth2.Config, provider *oidc.Provider, code string, f pendingSignIn) (identity, error) {
	answer, err := oauth.Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
	if err != nil {
		return identity{}, err
	}
	raw, _ := answer.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: oauth.ClientID}).Verify(ctx, raw)
	if err != nil {
		return identity{}, err
	}
	if token.Nonce != f.Nonce {
		return identity{}, errors.New("the provider's token is for another sign-in")
	}
	var claims struct {
		identity
		// Some providers write true as a string.
		Verified json.RawMessage `json:"email_verified"`
	}
	err = token.Claims(&claims)
	if strings.Trim(string(claims.Verified), `"`) != "true" {
		claims.Email = ""
	}
	// A cookie has no room for all of a person's groups, so it gets only the groups that grant a role.
	claims.Groups = slices.DeleteFunc(claims.Groups, func(group string) bool {
		return !slices.Contains(slices.Concat(o.settings.Editors, o.settings.Viewers), "group:"+group)
	})
	return claims.identity, err
}

// CheckProvider reports whether a provider answers with its discovery document.
func CheckProvider(ctx context.Context, issuer string) error {
	_, err := oidc.NewProvider(ctx, issuer)
	return err
}
