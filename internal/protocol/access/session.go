package access

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/types"
)

// A browser's sign-in session is one cookie, and the service keeps nothing of it. After signing in with a token,
// the cookie holds tokenSessionPrefix and the token's secret in base64. After signing in through OIDC, it holds the
// person's identity, signed and encrypted.
const (
	sessionCookie      = "scheduler_session"
	tokenSessionPrefix = "token."
	sessionLifetime    = 12 * time.Hour
)

// setCookie sets a cookie that scripts cannot read. A life of zero deletes the cookie.
func (g *Gate) setCookie(w http.ResponseWriter, r *http.Request, name, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: cmp.Or(int(life.Seconds()), -1),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil || strings.HasPrefix(g.PublicURL, "https:"),
	})
}

// session returns the caller that the sign-in cookie identifies, or the zero Caller if there is no valid cookie.
func (g *Gate) session(r *http.Request) (c Caller) {
	cookie, err := r.Cookie(sessionCookie)
	switch {
	case err != nil:
	case strings.HasPrefix(cookie.Value, tokenSessionPrefix):
		if secret, err := base64.RawURLEncoding.DecodeString(cookie.Value[len(tokenSessionPrefix):]); err == nil {
			c, _ = g.withToken(r.Context(), string(secret))
		}
	case g.OIDC != nil:
		var who identity
		if g.OIDC.cookies.Decode(sessionCookie, cookie.Value, &who) == nil {
			c = g.OIDC.caller(who)
		}
	}
	c.HasSession = c.Actor != ""
	return c
}

// SignIn starts a browser's sign-in session with the secret of a token.
func (g *Gate) SignIn(w http.ResponseWriter, r *http.Request, secret string) error {
	c, err := g.withToken(r.Context(), secret)
	if err != nil {
		return err
	}
	if !c.Has(types.RoleViewer) {
		return refusal(connect.CodePermissionDenied, "a %s's token opens no pages", c.Role)
	}
	g.setCookie(w, r, sessionCookie, tokenSessionPrefix+base64.RawURLEncoding.EncodeToString([]byte(secret)), sessionLifetime)
	return nil
}

// SignOut tells the browser to delete its sign-in cookie.
func (g *Gate) SignOut(w http.ResponseWriter, r *http.Request) {
	g.setCookie(w, r, sessionCookie, "", 0)
}
