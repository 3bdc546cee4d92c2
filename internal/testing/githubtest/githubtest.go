// Package githubtest is a stand-in for the part of GitHub's API that the service uses. It serves one repository, and
// answers as GitHub's manual says:
//
//   - A token that is not valid gets 401. After several of those, every token gets 403 for a while.
//   - A repository that the token cannot see gets 404, and a call that the token may not make gets 403.
//   - A renamed repository's old name redirects to its number: with 301 for a GET, and with 307 for anything else.
//   - Lists come in pages, which the header Link joins.
//
// Statuses and check runs are in statuses.go, and signing in as an App in app.go. With a Repo (repo.go), which is
// backed by git, it also has pull requests (pulls.go) and reviews (reviews.go).
package githubtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/types"
)

const (
	repositoryID       = 1296269
	repositoryByNumber = "/repositories/1296269"
	// GitHub does not publish these two. Every token is refused while maxFailedLogins calls have failed within
	// failedLoginPeriod.
	maxFailedLogins   = 5
	failedLoginPeriod = 5 * time.Minute
	// pageSize is far below GitHub's, so that every list that matters has several pages.
	pageSize = 2

	// Bot is the account of the token that New is given.
	Bot = "bot"
	// ReaderToken belongs to an account that may only read.
	ReaderToken = "token-of-a-reader"
	reader      = "reader"
)

// API is an http.Handler. It is safe for concurrent use.
type API struct {
	mutex sync.Mutex
	// routes takes the paths below the repository as "/repo/...".
	routes *http.ServeMux
	// caller is the account that makes the request which is being served.
	caller string

	// names holds each "OWNER/NAME" that the repository has had. The last is the current one.
	names        []string
	token        string
	failedLogins []time.Time
	app          app
	// statuses holds each commit's statuses, and checkRuns all check runs. Both are oldest first.
	statuses  map[types.CommitID][]Status
	checkRuns []*CheckRun
}

// New returns an API that has one repository, and accepts one classic token with all rights.
func New(repository, token string) *API {
	a := &API{names: []string{repository}, token: token, statuses: map[types.CommitID][]Status{}, routes: http.NewServeMux()}
	a.routes.HandleFunc("GET /repo", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, a.repository()) })
	a.routes.HandleFunc("GET /user", func(w http.ResponseWriter, _ *http.Request) {
		if a.caller == appAccount {
			refuse(w, http.StatusForbidden, "Resource not accessible by integration")
			return
		}
		reply(w, http.StatusOK, gh.User{Login: &a.caller})
	})
	a.addStatusRoutes()
	a.addAppRoutes()
	return a
}

func (a *API) name() string { return a.names[len(a.names)-1] }

func (a *API) repository() *gh.Repository {
	return &gh.Repository{
		ID: new(int64(repositoryID)), FullName: new(a.name()), HTMLURL: new("https://github.test/" + a.name()),
		Permissions: &gh.RepositoryPermissions{Pull: new(true), Push: new(a.caller != reader)},
	}
}

// Rename gives the repository another name, or another owner.
func (a *API) Rename(repository string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.names = append(a.names, repository)
}

// ReplaceToken makes the token expire, and accepts another in its place.
func (a *API) ReplaceToken(token string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.token = token
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.failedLogins = slices.DeleteFunc(a.failedLogins, func(at time.Time) bool { return time.Since(at) > failedLoginPeriod })
	a.caller = a.identify(r)
	path, renamed := a.route(r.URL.Path)
	writes := r.Method != http.MethodGet && path != "/graphql"
	if a.caller == Bot || a.caller == reader {
		w.Header().Set("X-Oauth-Scopes", "read:org, repo")
	}
	switch {
	case len(a.failedLogins) >= maxFailedLogins:
		refuse(w, http.StatusForbidden, "Maximum number of login attempts exceeded. Please try again later.")
	case a.caller == "" || (a.caller == appItself) != isAboutApp(path):
		a.failedLogins = append(a.failedLogins, time.Now())
		refuse(w, http.StatusUnauthorized, "Bad credentials")
	case renamed:
		redirect(w, r, repositoryByNumber+strings.TrimPrefix(path, "/repo"))
	case writes && a.caller == reader:
		refuse(w, http.StatusForbidden, "Resource not accessible by personal access token")
	default:
		routed := r.Clone(r.Context())
		routed.URL.Path, routed.URL.RawPath = path, ""
		a.routes.ServeHTTP(w, routed)
	}
}

// identify returns "" for credentials that are not valid.
func (a *API) identify(r *http.Request) string {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch token {
	case a.token:
		return Bot
	case ReaderToken:
		return reader
	}
	return a.app.identify(token)
}

// route replaces the repository in a path by "/repo", and says whether it had an old name.
func (a *API) route(path string) (_ string, renamed bool) {
	for _, name := range append([]string{""}, a.names...) {
		prefix := "/repos/" + name
		if name == "" {
			prefix = repositoryByNumber
		}
		if rest, found := strings.CutPrefix(path, prefix); found && (rest == "" || rest[0] == '/') {
			return "/repo" + rest, name != "" && name != a.name()
		}
	}
	return path, false
}

func redirect(w http.ResponseWriter, r *http.Request, path string) {
	to := *r.URL
	to.Host, to.Path = r.Host, path
	// A request that has passed through a server has no scheme, and the tests' servers have no TLS.
	if to.Scheme == "" {
		to.Scheme = "http"
	}
	w.Header().Set("Location", to.String())
	code := http.StatusTemporaryRedirect
	if r.Method == http.MethodGet {
		code = http.StatusMovedPermanently
	}
	refuse(w, code, "Moved Permanently")
}

func reply[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // a failure is the client's to notice
}

func refuse(w http.ResponseWriter, code int, message string) {
	reply(w, code, map[string]string{"message": message})
}

func replyPage[T any](w http.ResponseWriter, r *http.Request, items []T) {
	page, _ := strconv.Atoi(r.URL.Query().Get("page")) // the default is the first
	page = max(page, 1)
	if len(items) > page*pageSize {
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?page=%d>; rel="next"`, r.Host, r.URL.Path, page+1))
	}
	reply(w, http.StatusOK, append([]T{}, items[min((page-1)*pageSize, len(items)):min(page*pageSize, len(items))]...))
}

// decode reads a request's body, or refuses the request.
func decode[T any](w http.ResponseWriter, r *http.Request) (body T, ok bool) {
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		refuse(w, http.StatusBadRequest, "Problems parsing JSON")
		return body, false
	}
	return body, true
}

// byNumber returns the item whose number, counted from 1, is in the request's path, or refuses the request.
func byNumber[T any](w http.ResponseWriter, r *http.Request, items []*T) *T {
	number, err := strconv.Atoi(r.PathValue("number"))
	if err != nil || number < 1 || number > len(items) {
		refuse(w, http.StatusNotFound, "Not Found")
		return nil
	}
	return items[number-1]
}
