// Package web is the service's pages. They are rendered here from the API's
// answers, and work without scripts; those only keep them live and show logs.
package web

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/internal/frontend/rpc"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/types"
)

//go:embed templates static
var files embed.FS

// policy allows our own files, and nothing inline or from elsewhere.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Pages serves the pages.
type Pages struct {
	api       *rpc.API
	gate      *access.Gate
	templates map[string]*template.Template
}

// New returns the pages.
func New(api *rpc.API, gate *access.Gate) *Pages {
	p := &Pages{api: api, gate: gate, templates: map[string]*template.Template{}}
	shared := template.Must(template.New("layout.html").Funcs(functions()).ParseFS(files, "templates/layout.html", "templates/parts.html"))
	for _, name := range []string{"home", "commit", "job", "task", "why", "pools", "search", "trigger", "skip", "changes", "signin", "error"} {
		p.templates[name] = template.Must(template.Must(shared.Clone()).ParseFS(files, "templates/"+name+".html"))
	}
	return p
}

// Routes returns every page and form.
func (p *Pages) Routes() (routes []access.Route) {
	add := func(role types.Role, handlers map[string]func(*visit) error) {
		for pattern, handle := range handlers {
			routes = append(routes, access.Route{Pattern: pattern, Role: role, Handler: func(w http.ResponseWriter, r *http.Request) {
				v := p.newVisit(w, r)
				err := v.read()
				if err == nil {
					err = handle(v)
				}
				if err != nil {
					p.Refuse(w, r, err)
				}
			}})
		}
	}
	add(types.RoleViewer, map[string]func(*visit) error{
		"GET /{$}": (*visit).home, "GET /commits/{commit}": (*visit).commit, "GET /jobs/{id}": (*visit).job, "GET /tasks/{id}": (*visit).task,
		"GET /why": (*visit).why, "GET /pools": (*visit).pools, "GET /search": (*visit).search,
		"GET /trigger": (*visit).triggerForm, "GET /skip": (*visit).skipRules, "GET /changes": (*visit).changes,
	})
	add(types.RoleEditor, map[string]func(*visit) error{
		"POST /trigger": (*visit).trigger, "POST /try": (*visit).try, "POST /jobs/{id}/cancel": (*visit).cancel,
		"POST /skip": (*visit).addSkipRule, "POST /skip/delete": (*visit).deleteSkipRule,
		"POST /pools/pause": (*visit).pause, "POST /pools/resume": (*visit).resume, "POST /pools/machine": (*visit).manageMachine, "POST /tasks/{id}/send": (*visit).send,
	})
	add(access.Anyone, map[string]func(*visit) error{
		"GET /signin": (*visit).signInForm, "POST /signin": (*visit).signIn, "POST /signout": (*visit).signOut,
		"GET /signin/start": (*visit).beginOIDC, "GET " + access.CallbackPath: (*visit).finishOIDC,
		"GET /static/{file}": (*visit).static, "/": (*visit).unknown,
	})
	return routes
}

// visit is one request for a page. Templates see its exported parts.
type visit struct {
	*Pages
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context

	Caller access.Caller
	// Version is read first, so that the page is at least as new.
	Version int64
	// Problem is why a form was refused, and status what is then answered.
	Problem string
	status  int
}

func (p *Pages) newVisit(w http.ResponseWriter, r *http.Request) *visit {
	return &visit{Pages: p, w: w, r: r, ctx: r.Context(), Caller: access.CallerOf(r.Context()), Version: p.api.Requests.Version(), status: http.StatusOK}
}

// Get returns a field of the query or the form.
func (v *visit) Get(key string) string { return strings.TrimSpace(v.r.FormValue(key)) }

// Has reports whether a field has a value among its several.
func (v *visit) Has(key, value string) bool { return slices.Contains(v.r.Form[key], value) }

// With returns this page's address with some fields set or, if empty, left out.
func (v *visit) With(pairs ...string) string { return link(v.r.URL.Path, v.r.URL.Query(), pairs...) }

// Path is this page's.
func (v *visit) Path() string { return v.r.URL.Path }

// IsLive reports whether the page can be asked for again.
func (v *visit) IsLive() bool {
	return v.status == http.StatusOK && v.r.Method == http.MethodGet && v.Caller.Has(types.RoleViewer)
}

// Edits reports whether the caller may change things.
func (v *visit) Edits() bool { return v.Caller.Has(types.RoleEditor) }

// Repos names the repositories, if there is a choice.
func (v *visit) Repos() (names []types.Repo) {
	for i := 0; i < len(v.api.Watchers) && len(v.api.Watchers) > 1; i++ {
		names = append(names, v.api.Watchers[i].Name)
	}
	return names
}

// Repo is the full name of the repository that was asked for, if any.
func (v *visit) Repo() types.Repo {
	if found, _ := v.api.Repos(v.Get("repo")); len(found) == 1 {
		return found[0].Name
	}
	return ""
}

// repoOrFirst is for pages that show one repository.
func (v *visit) repoOrFirst() string { return cmp.Or(v.Get("repo"), string(v.api.Watchers[0].Name)) }

func link(path string, query url.Values, pairs ...string) string {
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

func render[T any](v *visit, name string, data T) error {
	var page bytes.Buffer
	if err := v.templates[name].Execute(&page, struct {
		*visit
		Data T
	}{v, data}); err != nil {
		return connect.NewError(connect.CodeInternal, err)
	}
	header := v.w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", policy)
	var to io.Writer = v.w
	if header.Set("Vary", "Accept-Encoding"); strings.Contains(v.r.Header.Get("Accept-Encoding"), "gzip") {
		header.Set("Content-Encoding", "gzip")
		packer, _ := gzip.NewWriterLevel(v.w, gzip.BestSpeed) // the level is right
		defer packer.Close()
		to = packer
	}
	v.w.WriteHeader(v.status)
	_, _ = page.WriteTo(to) // the client is gone
	return nil
}

// refused has the page that follows show an error.
func (v *visit) refused(err error) *visit {
	v.Problem, v.status = rpc.Classify(err).Message(), StatusOf(err)
	return v
}

// Refuse answers with an error's page, which for want of credentials is the one to sign in on.
func (p *Pages) Refuse(w http.ResponseWriter, r *http.Request, err error) {
	v := p.newVisit(w, r).refused(err)
	if v.status == http.StatusUnauthorized {
		err = v.signInAgain()
	} else {
		err = render(v, "error", http.StatusText(v.status))
	}
	if err != nil {
		http.Error(w, v.Problem, v.status)
	}
}

// StatusOf returns HTTP's code for an error of the API.
func StatusOf(err error) int {
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return http.StatusRequestEntityTooLarge
	}
	return cmp.Or(map[connect.Code]int{
		connect.CodeInvalidArgument: http.StatusBadRequest, connect.CodeFailedPrecondition: http.StatusBadRequest,
		connect.CodeUnauthenticated: http.StatusUnauthorized, connect.CodePermissionDenied: http.StatusForbidden,
		connect.CodeNotFound: http.StatusNotFound, connect.CodeAlreadyExists: http.StatusConflict,
		connect.CodeResourceExhausted: http.StatusTooManyRequests, connect.CodeInternal: http.StatusInternalServerError,
		connect.CodeDeadlineExceeded: http.StatusGatewayTimeout,
	}[rpc.Classify(err).Code()], http.StatusServiceUnavailable)
}

func (v *visit) goTo(address string) error {
	http.Redirect(v.w, v.r, address, http.StatusSeeOther)
	return nil
}

func (v *visit) static() error {
	name := v.r.PathValue("file")
	data, err := files.ReadFile("static/" + name)
	if err != nil {
		return v.unknown()
	}
	v.w.Header().Set("Cache-Control", "no-cache")
	v.w.Header().Set("Etag", fmt.Sprintf(`"%.8x"`, sha256.Sum256(data)))
	http.ServeContent(v.w, v.r, name, time.Time{}, bytes.NewReader(data))
	return nil
}

func (v *visit) unknown() error {
	return connect.NewError(connect.CodeNotFound, fmt.Errorf("there is no page at %.200s", v.r.URL.Path))
}
