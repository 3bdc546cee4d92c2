// Package access says who a request is from, and what they may do.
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

// Anyone is the role that public routes ask for.
const Anyone types.Role = ""

// UserHeader is how the command line says who runs it. It is believed only where no credentials are needed.
const UserHeader = "Scheduler-User"

// Caller is who a request is from. The zero value is nobody.
type Caller struct {
	Actor types.Actor
	Role  types.Role
	// Pools, unless empty, are the only ones that a worker may join.
	Pools []types.Pool
	// Guest is set for a worker whose credential is that of one task.
	Guest bool
	// Local is set where no credentials are needed. Such a caller has every role.
	Local bool
	// HasSession is set for a browser that has signed in.
	HasSession bool
}

// Has reports whether the caller may do what a role may.
func (c Caller) Has(role types.Role) bool {
	return role == Anyone || c.Local || c.Role == role || c.Role == types.RoleEditor && role == types.RoleViewer
}

// Route is a pattern of http.ServeMux, and the role that it needs.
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

// CallerOf returns who a request is from.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// Gate checks requests.
type Gate struct {
	// Open needs no credentials, and so must be reached from this machine alone.
	Open bool
	// Anonymous lets anyone view.
	Anonymous bool
	// PublicURL may be empty.
	PublicURL string
	// Configured tokens, from ReadTokens, work while the store is away.
	Configured map[types.Fingerprint]*types.Token
	Tokens     *Tokens
	// TaskOfGuest returns the unfinished task that a credential is for, or "".
	TaskOfGuest func(credential string) types.TaskID
	// OIDC may be nil.
	OIDC *OIDC
}

func refusal(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

// Admit returns the caller, if they have the role. Its errors are connect's.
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

// checkSource keeps other sites' pages from using a browser's access.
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
	if isLink := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate"; !isLink && (site == "cross-site" || site == "same-site") {
		return refusal(connect.CodePermissionDenied, "a request from another site's page is refused")
	}
	return nil
}

var userName = regexp.MustCompile(`^[\w.@-]{1,64}$`)

func (g *Gate) identify(r *http.Request) (Caller, error) {
	if header := r.Header.Get("Authorization"); header != "" {
		scheme, secret, _ := strings.Cut(header, " ")
		// Some push hooks can give credentials only in their URL.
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
	c := g.session(r)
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

// GuestPrefix begins the credential of one task.
const GuestPrefix = "task_"

func (g *Gate) guest(credential string) (Caller, error) {
	id := g.TaskOfGuest(credential)
	if id == "" {
		return Caller{}, refusal(connect.CodeUnauthenticated, "the credential is that of no unfinished task")
	}
	return Caller{Actor: types.Actor("task:" + id), Role: types.RoleWorker, Guest: true}, nil
}
