// Package access authenticates requests, and decides what their callers may do.
//
// Each route needs a role, and Gate.Admit finds the Caller and checks that role. A caller proves who they are with a
// token from the configuration or the store, with the credential of one attempt, or with a sign-in cookie, which a
// browser gets by signing in with a token or through an OIDC provider. A service that only its own machine can reach
// may be open, and then asks for no credentials.
package access

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/types"
)

// Anyone is the role of a public route. Every caller has it.
const Anyone types.Role = ""

// UserHeader carries the name of the user who runs the command line. Only an open service uses it, to record who
// made a change.
const UserHeader = "Scheduler-User"

// Caller is the sender of a request. The zero value is an unknown caller with no role.
type Caller struct {
	// Actor is the name under which the caller's changes are recorded. It is empty if the caller is unknown.
	Actor types.Actor
	Role  types.Role
	// Pools, if not empty, are the only pools that a worker with this credential may join.
	Pools []types.Pool
	// Guest is set for a guest: a worker, such as a Kubernetes pod, whose credential is valid for only one attempt.
	Guest bool
	// Local is set for a caller of an open service who gave no credentials. Such a caller has every role.
	Local bool
	// HasSession is set for a browser that has signed in.
	HasSession bool
}

// Has reports whether the caller has the role's permissions. An editor may also do everything that a viewer may.
func (c Caller) Has(role types.Role) bool {
	return role == Anyone || c.Local || c.Role == role || c.Role == types.RoleEditor && role == types.RoleViewer
}

// Route is a pattern of http.ServeMux, with the role that it needs and its handler.
type Route struct {
	Pattern string
	Role    types.Role
	Handler http.HandlerFunc
}

type callerKey struct{}

// WithCaller returns a context that CallerOf reads.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns the caller that WithCaller has put in the context, or the zero Caller.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// Gate authenticates requests and checks their roles.
type Gate struct {
	// Open lets callers in without credentials. Requests that do not come straight from this machine are then refused.
	Open bool
	// Anonymous gives callers without credentials the role of a viewer.
	Anonymous bool
	// PublicURL is the address under which people reach the service. It may be empty.
	PublicURL string
	// Configured holds the tokens of the configuration, from ReadTokens. They work even while the store is unavailable.
	Configured map[types.Fingerprint]*types.Token
	// Tokens holds the tokens of the store.
	Tokens *Tokens
	// Sessions knows which sign-in cookies are valid.
	Sessions *Sessions
	// TaskOfGuest returns the unfinished attempt that a credential is for, or "" if there is none.
	TaskOfGuest func(credential string) types.TaskID
	// OIDC is nil if no provider is configured.
	OIDC *OIDC
}

func refusal(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

// Admit identifies the caller of a request, and returns a *connect.Error unless the caller has the role.
func (g *Gate) Admit(r *http.Request, role types.Role) (Caller, error) {
	if err := g.checkSource(r); err != nil {
		return Caller{}, err
	}
	c, err := g.identify(r)
	switch {
	case role == Anyone:
		return c, nil
	case err != nil:
		return c, err
	case c.Has(role):
		return c, nil
	case c.Actor == "":
		return c, refusal(connect.CodeUnauthenticated, "this needs the role %s; sign in, or give a token from \"scheduler token create\"", role)
	}
	return c, refusal(connect.CodePermissionDenied, "this needs the role %s, and %s has the role %s", role, c.Actor, c.Role)
}

// checkSource prevents the pages of other sites from acting with a browser's access to the service. For an open
// service it also refuses any host name but a loopback one, which stops DNS rebinding, and any request that came
// through a proxy.
func (g *Gate) checkSource(r *http.Request) error {
	const advice = "without authentication, the service answers only on loopback; set public_url, or access.required, and create a token"
	if g.Open && !IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return refusal(connect.CodePermissionDenied, "the host %.100q is refused: %s", r.Host, advice)
	}
	if g.Open && cmp.Or(r.Header.Get("Forwarded"), r.Header.Get("X-Forwarded-For"), r.Header.Get("X-Real-Ip")) != "" {
		return refusal(connect.CodePermissionDenied, "a request through a proxy is refused: %s", advice)
	}
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	if origin != "" && origin != g.PublicURL && !strings.EqualFold(host, r.Host) {
		return refusal(connect.CodePermissionDenied, "the origin %.100q is refused: it is not this service", origin)
	}
	site := r.Header.Get("Sec-Fetch-Site")
	isLink := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate"
	if !isLink && (site == "cross-site" || site == "same-site") {
		return refusal(connect.CodePermissionDenied, "a request from another site's page is refused")
	}
	return nil
}

var userName = regexp.MustCompile(`^[\w.@-]{1,64}$`)

// identify finds the caller. It uses the Authorization header if there is one. Otherwise the caller of an open
// service is a local editor, and any other caller is identified by the sign-in cookie.
func (g *Gate) identify(r *http.Request) (Caller, error) {
	if header := r.Header.Get("Authorization"); header != "" {
		scheme, secret, _ := strings.Cut(header, " ")
		// Some git hosts can give their push hooks credentials only in the URL, which arrive as basic authentication.
		if _, password, isBasic := r.BasicAuth(); isBasic {
			secret = password
		} else if !strings.EqualFold(scheme, "Bearer") {
			return Caller{}, refusal(connect.CodeUnauthenticated, `the Authorization header must read "Bearer TOKEN"`)
		}
		if strings.HasPrefix(secret, GuestPrefix) {
			return g.guest(secret)
		}
		return g.withToken(r.Context(), strings.TrimSpace(secret))
	}
	if g.Open {
		c := Caller{Actor: "local", Role: types.RoleEditor, Local: true}
		if name := r.Header.Get(UserHeader); userName.MatchString(name) {
			c.Actor += types.Actor(":" + name)
		}
		return c, nil
	}
	c := g.sessionCaller(r)
	if c.Actor == "" && g.Anonymous {
		c.Role = types.RoleViewer
	}
	return c, nil
}

func (g *Gate) withToken(ctx context.Context, secret string) (Caller, error) {
	if t := g.Configured[hashOf(secret)]; t != nil {
		return callerWith(t), nil
	}
	return g.Tokens.caller(ctx, secret)
}

// GuestPrefix begins every credential that is valid for only one attempt.
const GuestPrefix = "task_"

func (g *Gate) guest(credential string) (Caller, error) {
	id := g.TaskOfGuest(credential)
	if id == "" {
		return Caller{}, refusal(connect.CodeUnauthenticated, "the credential is that of no unfinished task")
	}
	return Caller{Actor: types.Actor("task:" + id), Role: types.RoleWorker, Guest: true}, nil
}
