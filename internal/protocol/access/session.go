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

// A browser's session is one cookie: a token, encoded after tokenSession, or a person's identity, sealed.
const (
	sessionCookie = "scheduler_session"
	tokenSession  = "token."
	sessionLife   = 12 * time.Hour
)

// setCookie deletes the cookie if it gets no time to live.
func (g *Gate) setCookie(w http.ResponseWriter, r *http.Request, name, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: cmp.Or(int(life.Seconds()), -1),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil || strings.HasPrefix(g.PublicURL, "https:"),
	})
}

// session returns nobody for a cookie that is no longer good.
func (g *Gate) session(r *http.Request) (c Caller) {
	cookie, err := r.Cookie(sessionCookie)
	switch {
	case err != nil:
	case strings.HasPrefix(cookie.Value, tokenSession):
		if secret, err := base64.RawURLEncoding.DecodeString(cookie.Value[len(tokenSession):]); err == nil {
			c, _ = g.withToken(r.Context(), string(secret))
		}
	case g.OIDC != nil:
		var who identity
		if g.OIDC.seal.Decode(sessionCookie, cookie.Value, &who) == nil {
			c = g.OIDC.caller(who)
		}
	}
	c.HasSession = c.Actor != ""
	return c
}

// SignIn starts a session with a token.
func (g *Gate) SignIn(w http.ResponseWriter, r *http.Request, secret string) error {
	c, err := g.withToken(r.Context(), secret)
	if err != nil {
		return err
	} else if !c.Has(types.RoleViewer) {
		return refusal(connect.CodePermissionDenied, "a %s's token opens no pages", c.Role)
	}
	g.setCookie(w, r, sessionCookie, tokenSession+base64.RawURLEncoding.EncodeToString([]byte(secret)), sessionLife)
	return nil
}

// SignOut has the browser forget its session.
func (g *Gate) SignOut(w http.ResponseWriter, r *http.Request) {
	g.setCookie(w, r, sessionCookie, "", 0)
}
