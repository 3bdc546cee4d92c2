package access

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"
	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/gorilla/securecookie"
	"golang.org/x/oauth2"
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
	client *http.Client
	// provider is discovered on first use, so that the service can start while the provider is unreachable.
	provider atomic.Pointer[oidc.Provider]
}

// NewOIDC prepares signing in with a provider.
func NewOIDC(settings Provider) (*OIDC, error) {
	secret, err := settings.ClientSecret.Read()
	if err != nil {
		return nil, err
	}
	return &OIDC{settings: settings, secret: secret, client: &http.Client{Timeout: 15 * time.Second}}, nil
}

// codec seals the cookies of people. Its keys are derived from the client secret and from the store's salt. So sign-in
// sessions survive a restart, and somebody who has only one of the two cannot forge a cookie.
func (o *OIDC) codec(salt string) *securecookie.SecureCookie {
	return newCodec(salt, o.secret, o.settings.Issuer, o.settings.ClientID)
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
	salt, err := g.salt(r)
	if err != nil {
		return "", err
	}
	f := pendingSignIn{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: next}
	sealed, err := g.OIDC.codec(salt).Encode(signInCookie, f)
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
	salt, err := g.salt(r)
	if err != nil {
		return "", err
	}
	o, query := g.OIDC, r.URL.Query()
	var f pendingSignIn
	if cookie, err := r.Cookie(signInCookie); err != nil || o.codec(salt).Decode(signInCookie, cookie.Value, &f) != nil || f.State != query.Get("state") {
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
		return "", refusal(connect.CodePermissionDenied, "%s", o.whyNoRole(who))
	}
	return f.Next, g.beginSession(w, r, session{Person: new(o.fitGroups(who))})
}

// exchange trades the authorization code for an ID token, verifies the token, and returns the person that it names.
func (o *OIDC) exchange(ctx context.Context, oauth *oauth2.Config, provider *oidc.Provider, code string, f pendingSignIn) (identity, error) {
	grant, err := oauth.Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
	if err != nil {
		return identity{}, err
	}
	raw, _ := grant.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: oauth.ClientID}).Verify(ctx, raw)
	if err != nil {
		return identity{}, err
	}
	if token.Nonce != f.Nonce {
		return identity{}, errors.New("the provider's token is for another sign-in")
	}
	var c claims
	if err := token.Claims(&c); err != nil {
		return identity{}, fmt.Errorf("read the ID token: %w", err)
	}
	err = c.complete(ctx, provider, grant, token.Subject)
	who := c.identity(token.Subject)
	// Some providers refuse UserInfo to their usual clients. That is no reason to refuse somebody to whom the ID token
	// alone gives a role.
	if err != nil && o.caller(who).Actor == "" {
		return identity{}, err
	}
	return who, nil
}

// CheckProvider reports whether a provider answers with its discovery document.
func CheckProvider(ctx context.Context, issuer string) error {
	_, err := oidc.NewProvider(ctx, issuer)
	return err
}
