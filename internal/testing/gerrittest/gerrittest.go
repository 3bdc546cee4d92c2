// Package gerrittest is a stand-in for Gerrit: one project, with a real git repository, behind the part of the REST API
// that the service uses. It follows Gerrit's manual and source in these ways, among others:
//
//   - JSON begins with ")]}'", a refusal is plain text, and times are in whole seconds.
//   - A change has only the parts that are asked for, and a query gives no more changes than the account's limit.
//   - A review's message begins with its patch set and the votes that it changed, and can have 16 KiB.
//   - A vote needs a permission, and cannot be changed on a closed change.
//   - Votes are copied to a patch set that is only a rebase.
//   - A push to a branch closes each change whose commit or Change-Id it brings.
//   - An account is also found by its number or its full name, and shows only the groups that the caller can see.
package gerrittest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

const (
	// Project is the name of the project.
	Project = "tools/app"
	// User has all the rights that the service needs.
	User = "service"
	// Reader has none of them.
	Reader = "reader"
	// Password is the HTTP password of both.
	Password = "http-password"
	// Writers is the group of githosttest.Writer and githosttest.Reviewer.
	Writers = "app committers"
	// WritersUUID is that group's UUID.
	WritersUUID = "6a1e70e1a88782771a91808c8af9bbb7a9871389"
	// Impostor is no writer. Its username is the number of a writer's account.
	Impostor githost.User = "1000003"

	// contextPath is where Gerrit is below its host.
	contextPath = "/r"
	mainRef     = "refs/heads/" + githosttest.Target
)

// The project's labels.
const (
	CodeReview  = "Code-Review"
	Verified    = "Verified"
	CommitQueue = "Commit-Queue"
)

// object is a JSON object.
type object = map[string]any

type account struct {
	id       int64
	name     githost.User
	fullName string
	writer   bool
}

func (a *account) json(detailed bool) object {
	if !detailed {
		return object{"_account_id": a.id}
	}
	return object{"_account_id": a.id, "username": a.name, "name": a.fullName}
}

// Settings say what state Gerrit is in.
type Settings struct {
	// QueryLimit, unless it is zero, is the most changes that one query gives.
	QueryLimit int
	// HideWriters is set if the group of writers is visible only to its owners.
	HideWriters bool
	// ViewAccess is set if User has the capability of that name.
	ViewAccess bool
	// OverQuota makes each call fail with 429, as the plugin "quota" does.
	OverQuota bool
	// IgnoreChangeIDs is set if a push closes a change only by its commit, as if its Change-Id had been dropped.
	IgnoreChangeIDs bool
}

// Server is the stand-in. Its methods do what people would, and are safe for concurrent use.
type Server struct {
	// URL is Gerrit's, and GitURL the repository's.
	URL, GitURL string

	t        testing.TB
	mutex    sync.Mutex
	repo     *gittest.Hosted
	settings Settings
	accounts []*account
	changes  []*change
	// required are the labels that have a submit requirement.
	required []string
	// main is where the branch was when we last looked.
	main types.CommitID
	// updates counts the updates of all changes.
	updates int
	// lastEvent is the body of the newest webhook.
	lastEvent []byte
}

// New starts a stand-in whose main branch has the files. Only Verified has a submit requirement.
func New(t testing.TB, files gittest.Files) *Server {
	s := &Server{t: t, repo: gittest.NewHosted(t, files), required: []string{Verified}, accounts: []*account{
		{id: 1000001, name: User}, {id: 1000002, name: Reader},
		{id: 1000003, name: githosttest.Writer, fullName: "Committer", writer: true}, {id: 1000004, name: githosttest.Reviewer, writer: true},
		{id: 1000005, name: githosttest.Stranger}, {id: 1000006, name: Impostor},
	}}
	server := httptest.NewServer(s.routes())
	t.Cleanup(server.Close)
	s.URL, s.GitURL, s.main = server.URL+contextPath, s.repo.Dir, s.repo.At(mainRef)
	return s
}

// Set replaces the settings.
func (s *Server) Set(settings Settings) {
	defer s.lock()()
	s.settings = settings
}

// lock takes the lock, catches up with what was pushed, and returns the function that unlocks.
func (s *Server) lock() func() {
	s.mutex.Lock()
	s.closePushedChanges()
	return s.mutex.Unlock
}

func (s *Server) account(name githost.User) *account {
	for _, a := range s.accounts {
		if a.name == name {
			return a
		}
	}
	return nil
}

func timestamp(at time.Time) string { return at.UTC().Format("2006-01-02 15:04:05") + ".000000000" }

// call is a request whose caller has signed in, and whose project, change and commit, if it names them, exist.
type call struct {
	*http.Request
	caller *account
	change *change
	commit types.CommitID
	input  struct {
		Message, Tag, Destination string
		Labels                    map[string]int
	}
}

// A handler returns JSON with 200, and a text with any other code.
type handler func(*call) (int, any)

func (s *Server) routes() http.Handler {
	const project, commit = "/projects/{project}", "/projects/{project}/commits/{commit}"
	mux := http.NewServeMux()
	for pattern, handle := range map[string]handler{
		"GET /accounts/{account}":                            s.getAccount,
		"GET /accounts/{account}/groups/{$}":                 s.listGroups,
		"GET /groups/{group}":                                s.getGroup,
		"GET /changes/{$}":                                   s.queryChanges,
		"GET /changes/{change}":                              func(c *call) (int, any) { return http.StatusOK, s.changeJSON(c, c.change) },
		"POST /changes/{change}/revisions/{revision}/review": s.postReview,
		"POST /changes/{change}/abandon":                     s.abandon,
		"GET " + project + "/access":                         func(c *call) (int, any) { return http.StatusOK, object{"can_upload": c.caller.name != Reader} },
		"GET " + project + "/check.access":                   s.checkAccess,
		"GET " + commit:                                      func(c *call) (int, any) { return http.StatusOK, s.commitJSON(c.commit) },
		"GET " + commit + "/in":                              func(c *call) (int, any) { return http.StatusOK, object{"branches": s.repo.BranchesWith(c.commit)} },
		"POST " + commit + "/cherrypick":                     s.cherryPick,
	} {
		mux.HandleFunc(strings.Replace(pattern, " ", " "+contextPath+"/a", 1), func(w http.ResponseWriter, r *http.Request) {
			defer s.lock()()
			code, answer := s.serve(&call{Request: r}, handle)
			if code != http.StatusOK {
				http.Error(w, fmt.Sprint(answer), code)
				return
			}
			w.Header().Set("Content-Type", "application/json; charset=UTF-8")
			_, _ = fmt.Fprintln(w, ")]}'")
			_ = json.NewEncoder(w).Encode(answer) // a failure is the client's to notice
		})
	}
	return mux
}

func (s *Server) serve(c *call, handle handler) (int, any) {
	name, password, _ := c.BasicAuth()
	c.caller = s.account(githost.User(name))
	switch {
	case c.caller == nil || password != Password:
		return http.StatusUnauthorized, "Unauthorized"
	case s.settings.OverQuota:
		return http.StatusTooManyRequests, "Exceeded rate limit of 1000 REST API requests/hour"
	case c.PathValue("project") != "" && c.PathValue("project") != Project:
		return http.StatusNotFound, "Not found: " + c.PathValue("project")
	}
	if c.Method == http.MethodPost {
		if !strings.HasPrefix(c.Header.Get("Content-Type"), "application/json") || json.NewDecoder(c.Body).Decode(&c.input) != nil {
			return http.StatusBadRequest, "Expected JSON object"
		}
	}
	if id := c.PathValue("change"); id != "" {
		i := slices.IndexFunc(s.changes, func(each *change) bool { return id == fmt.Sprintf("%s~%d", Project, each.number) })
		if i < 0 {
			return http.StatusNotFound, "Not found: " + id
		}
		c.change = s.changes[i]
	}
	c.commit = types.CommitID(c.PathValue("commit"))
	if c.commit != "" && !s.repo.Has(c.commit) {
		return http.StatusNotFound, "Not found: " + c.commit
	}
	return handle(c)
}

// resolve finds an account in the order in which Gerrit tries.
func (s *Server) resolve(c *call) *account {
	id := c.PathValue("account")
	for _, matches := range []func(*account) bool{
		func(a *account) bool { return id == "self" && a == c.caller },
		func(a *account) bool { return id == fmt.Sprint(a.id) },
		func(a *account) bool { return id == string(a.name) },
		func(a *account) bool { return id == a.fullName },
	} {
		if i := slices.IndexFunc(s.accounts, matches); i >= 0 {
			return s.accounts[i]
		}
	}
	return nil
}

func (s *Server) getAccount(c *call) (int, any) {
	found := s.resolve(c)
	if found == nil {
		return http.StatusNotFound, "Account not found"
	}
	return http.StatusOK, found.json(true)
}

func writersJSON() object {
	return object{"id": WritersUUID, "name": Writers, "options": object{"visible_to_all": true}}
}

func (s *Server) listGroups(c *call) (int, any) {
	found := s.resolve(c)
	if found == nil {
		return http.StatusNotFound, "Account not found"
	}
	groups := []object{{"id": "global%3ARegistered-Users", "name": "Registered Users", "options": object{}}}
	if found.writer && !s.settings.HideWriters {
		groups = append(groups, writersJSON())
	}
	return http.StatusOK, groups
}

func (s *Server) getGroup(c *call) (int, any) {
	if name := c.PathValue("group"); s.settings.HideWriters || name != Writers && name != WritersUUID {
		return http.StatusNotFound, "Not found: " + name
	}
	return http.StatusOK, writersJSON()
}

func (s *Server) checkAccess(c *call) (int, any) {
	switch {
	case !s.settings.ViewAccess:
		return http.StatusForbidden, "view access not permitted"
	case c.caller.name != User:
		return http.StatusOK, object{"status": http.StatusForbidden, "message": fmt.Sprintf("user %s lacks permission %s for %s", c.caller.name, c.FormValue("perm"), c.FormValue("ref"))}
	}
	return http.StatusOK, object{"status": http.StatusOK}
}

func (s *Server) commitJSON(commit types.CommitID) object {
	parents := []object{}
	for _, parent := range s.repo.Parents(commit) {
		parents = append(parents, object{"commit": parent})
	}
	author := object{"name": "Test Author", "email": "author@example.com"}
	return object{"commit": commit, "parents": parents, "author": author, "committer": author, "message": s.repo.Message(commit) + "\n"}
}
