package access

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/gorilla/securecookie"

	"github.com/scheduler/scheduler/types"
)

const (
	// sessionCookie holds a session, signed and encrypted.
	sessionCookie   = "scheduler_session"
	sessionLifetime = 12 * time.Hour
	// tokenSessionPrefix begins the cookie of a browser that has signed in with a token. Such a cookie has keys of its
	// own, which do not depend on the OIDC provider.
	tokenSessionPrefix = "token."
)

// session is one browser's sign-in. It has no role: that is looked up for each request, so that a reload of the
// configuration or a revoked token takes effect.
type session struct {
	ID    string    `json:"id"`
	Began time.Time `json:"began"`
	// Token is the secret of the token with which the browser has signed in. Its hash would not do, because anybody who
	// has a copy of the store could then make a cookie.
	Token string `json:"token,omitempty"`
	// Person is set instead if the browser has signed in through OIDC.
	Person *identity `json:"person,omitempty"`
}

// owner is equal for all sessions of one person or token.
func (s session) owner() string {
	if s.Person != nil {
		return "person " + s.Person.Subject
	}
	return "token " + s.Token
}

func outlived(began time.Time) bool { return time.Since(began) > sessionLifetime }

// newCodec returns what signs and encrypts the values of cookies, with keys that are derived from some secrets.
func newCodec(secrets ...string) *securecookie.SecureCookie {
	key := func(use string) []byte {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q", append([]string{use}, secrets...)))
		return sum[:]
	}
	return securecookie.New(key("sign"), key("encrypt")).MaxAge(int(sessionLifetime.Seconds())).SetSerializer(securecookie.JSONEncoder{})
}

// setCookie sets a cookie that scripts cannot read. A life of zero deletes the cookie.
func (g *Gate) setCookie(w http.ResponseWriter, r *http.Request, name, value string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: cmp.Or(int(life.Seconds()), -1),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.TLS != nil || strings.HasPrefix(g.PublicURL, "https:"),
	})
}

// salt returns the store's part of the keys for a new cookie.
func (g *Gate) salt(r *http.Request) (string, error) {
	state, err := g.Sessions.withSalt(r.Context())
	if err != nil {
		return "", refusal(connect.CodeUnavailable, "nobody can sign in, since the store fails")
	}
	return state.salt, nil
}

// beginSession gives the browser the cookie for a session, of which the caller has set Token or Person.
func (g *Gate) beginSession(w http.ResponseWriter, r *http.Request, s session) error {
	salt, err := g.salt(r)
	if err != nil {
		return err
	}
	s.ID, s.Began = rand.Text(), time.Now()
	prefix, codec := tokenSessionPrefix, newCodec(salt)
	if s.Person != nil {
		prefix, codec = "", g.OIDC.codec(salt)
	}
	sealed, err := codec.Encode(sessionCookie, s)
	if err != nil {
		return err
	}
	g.setCookie(w, r, sessionCookie, prefix+sealed, sessionLifetime)
	return nil
}

// openSession returns the session of a request's cookie, unless that is forged, has expired or was signed out.
func (g *Gate) openSession(r *http.Request) (s session, open bool) {
	cookie, err := r.Cookie(sessionCookie)
	if err != nil {
		return s, false
	}
	state, err := g.Sessions.state(r.Context())
	if err != nil || state.salt == "" {
		return s, false
	}
	switch sealed, withToken := strings.CutPrefix(cookie.Value, tokenSessionPrefix); {
	case withToken:
		// The salt alone makes this cookie's keys, so it must not be able to name a person.
		open = newCodec(state.salt).Decode(sessionCookie, sealed, &s) == nil && s.Person == nil
	case g.OIDC != nil:
		open = g.OIDC.codec(state.salt).Decode(sessionCookie, sealed, &s) == nil && s.Person != nil
	}
	return s, open && !outlived(s.Began) && !state.isSignedOut(s)
}

// sessionCaller returns the caller that the sign-in cookie identifies, or the zero Caller if there is no valid cookie.
func (g *Gate) sessionCaller(r *http.Request) (c Caller) {
	s, open := g.openSession(r)
	switch {
	case !open:
	case s.Person != nil:
		c = g.OIDC.caller(*s.Person)
	default:
		c, _ = g.withToken(r.Context(), s.Token)
	}
	// A reload may have given the session's token to the workers, whose calls a browser must not make.
	if !c.Has(types.RoleViewer) {
		return Caller{}
	}
	c.HasSession = true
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
	return g.beginSession(w, r, session{Token: secret})
}

// SignOut ends a browser's sign-in session, so that no copy of its cookie works either.
func (g *Gate) SignOut(w http.ResponseWriter, r *http.Request) error {
	g.setCookie(w, r, sessionCookie, "", 0)
	s, open := g.openSession(r)
	if !open {
		return nil
	}
	if err := g.Sessions.end(r.Context(), s); err != nil {
		return refusal(connect.CodeUnavailable, "you are signed out, but the store fails, so a copy of your cookie may work again after a restart")
	}
	return nil
}
