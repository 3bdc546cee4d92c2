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
	flowCookie   = "scheduler_signin"
	flowLife     = 10 * time.Minute
)

// OIDC signs people in, by the authorization code flow with PKCE.
type OIDC struct {
	settings Provider
	secret   string
	seal     *securecookie.SecureCookie
	client   *http.Client
	// provider is found on first use, so that the service starts without it.
	provider atomic.Pointer[oidc.Provider]
}

// NewOIDC seals its cookies with a key made from the client secret and a salt that the store keeps. Neither alone forges one.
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
	seal := securecookie.New(key("sign"), key("encrypt")).MaxAge(int(sessionLife.Seconds())).SetSerializer(securecookie.JSONEncoder{})
	return &OIDC{settings: settings, secret: secret, seal: seal, client: &http.Client{Timeout: 15 * time.Second}}, err
}

// identity is a person. Their role is looked up for each request, so that a reload takes effect.
type identity struct {
	Subject string `json:"sub"`
	// Email is set only if the provider has verified it.
	Email  string   `json:"email"`
	Groups []string `json:"groups"`
}

func (who identity) name() types.Actor { return types.Actor(cmp.Or(who.Email, "sub:"+who.Subject)) }

func (who identity) isAmong(people []string) bool {
	domain := who.Email[strings.LastIndexByte(who.Email, '@')+1:]
	return slices.ContainsFunc(people, func(p string) bool {
		if group, isGroup := strings.CutPrefix(p, "group:"); isGroup {
			return slices.Contains(who.Groups, group)
		} else if subject, isSubject := strings.CutPrefix(p, "sub:"); isSubject {
			return subject == who.Subject
		}
		return who.Email != "" && (lowerASCII(p) == lowerASCII(who.Email) || lowerASCII(p) == "*@"+lowerASCII(domain))
	})
}

// lowerASCII leaves alone the letters that Unicode would fold into somebody else's address.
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
	case who.isAmong(o.settings.Editors):
		return Caller{Actor: who.name(), Role: types.RoleEditor}
	case who.isAmong(o.settings.Viewers):
		return Caller{Actor: who.name(), Role: types.RoleViewer}
	}
	return Caller{}
}

// flow is one sign-in, as the browser keeps it meanwhile.
type flow struct{ State, Nonce, Verifier, Next string }

func (g *Gate) oauth(ctx context.Context) (*oauth2.Config, *oidc.Provider, error) {
	o := g.OIDC
	if o == nil {
		return nil, nil, refusal(connect.CodeNotFound, "no sign-in provider is configured")
	}
	provider := o.provider.Load()
	if provider == nil {
		var err error
		if provider, err = oidc.NewProvider(oidc.ClientContext(ctx, o.client), o.settings.Issuer); err != nil {
			return nil, nil, refusal(connect.CodeUnavailable, "the sign-in provider cannot be used: %.300v", err)
		}
		o.provider.Store(provider)
	}
	return &oauth2.Config{
		ClientID: o.settings.ClientID, ClientSecret: o.secret, Endpoint: provider.Endpoint(),
		RedirectURL: g.PublicURL + CallbackPath, Scopes: append([]string{oidc.ScopeOpenID, "email"}, o.settings.Scopes...),
	}, provider, nil
}

// BeginOIDC returns the provider's page, to which the browser is to go. FinishOIDC later gives back next.
func (g *Gate) BeginOIDC(w http.ResponseWriter, r *http.Request, next string) (string, error) {
	oauth, _, err := g.oauth(r.Context())
	if err != nil {
		return "", err
	}
	f := flow{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: next}
	sealed, err := g.OIDC.seal.Encode(flowCookie, f)
	g.setCookie(w, r, flowCookie, sealed, flowLife)
	return oauth.AuthCodeURL(f.State, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier)), err
}

// FinishOIDC takes the provider's answer, and starts a session.
func (g *Gate) FinishOIDC(w http.ResponseWriter, r *http.Request) (next string, err error) {
	oauth, provider, err := g.oauth(r.Context())
	if err != nil {
		return "", err
	}
	o, query := g.OIDC, r.URL.Query()
	var f flow
	if cookie, err := r.Cookie(flowCookie); err != nil || o.seal.Decode(flowCookie, cookie.Value, &f) != nil || f.State != query.Get("state") {
		return "", refusal(connect.CodeUnauthenticated, "this sign-in did not begin in this browser at %s, or took too long", g.PublicURL)
	}
	if g.setCookie(w, r, flowCookie, "", 0); query.Has("error") {
		return "", refusal(connect.CodeUnauthenticated, "the provider refused: %.100s %.200s", query.Get("error"), query.Get("error_description"))
	}
	who, err := o.exchange(oidc.ClientContext(r.Context(), o.client), oauth, provider, query.Get("code"), f)
	if err != nil {
		return "", refusal(connect.CodeUnauthenticated, "the sign-in failed: %.300v", err)
	} else if o.caller(who).Actor == "" {
		return "", refusal(connect.CodePermissionDenied, "%s is neither an editor nor a viewer here; an address counts only if the provider has verified it", who.name())
	}
	sealed, err := o.seal.Encode(sessionCookie, who)
	g.setCookie(w, r, sessionCookie, sealed, sessionLife)
	return f.Next, err
}

func (o *OIDC) exchange(ctx context.Context, oauth *oauth2.Config, provider *oidc.Provider, code string, f flow) (identity, error) {
	answer, err := oauth.Exchange(ctx, code, oauth2.VerifierOption(f.Verifier))
	if err != nil {
		return identity{}, err
	}
	raw, _ := answer.Extra("id_token").(string)
	token, err := provider.Verifier(&oidc.Config{ClientID: oauth.ClientID}).Verify(ctx, raw)
	if err != nil {
		return identity{}, err
	} else if token.Nonce != f.Nonce {
		return identity{}, errors.New("the provider's token is for another sign-in")
	}
	var claims struct {
		identity
		// Some providers write true as a string.
		Verified json.RawMessage `json:"email_verified"`
	}
	if err = token.Claims(&claims); strings.Trim(string(claims.Verified), `"`) != "true" {
		claims.Email = ""
	}
	// A cookie has no room for all of a person's groups.
	claims.Groups = slices.DeleteFunc(claims.Groups, func(group string) bool {
		return !slices.Contains(slices.Concat(o.settings.Editors, o.settings.Viewers), "group:"+group)
	})
	return claims.identity, err
}

// CheckProvider asks a provider for its endpoints.
func CheckProvider(ctx context.Context, issuer string) error {
	_, err := oidc.NewProvider(ctx, issuer)
	return err
}
