// Package gitlabtest is a stand-in for GitLab: one project, with a real git repository, behind the part of the REST API
// that the service uses. It follows GitLab's manual and source in these ways, among others:
//
//   - Lists come in pages, of 20 items unless more are asked for, and of at most 100.
//   - A status cannot go from pending to pending, and needs a ref unless a branch or a pipeline has its commit.
//   - A note moves its merge request's time of update only if that is more than a minute old.
//   - A line of a note such as "/close" is run as a command, unless it is in a block of code.
//   - Approvals stay after a push, as they do in a project that does not ask for them to be removed.
//   - A merge request becomes merged once its head is on the target.
//   - The free tier has no approval rules, and answers 404 for them.
package gitlabtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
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
	// Project is the path of the project.
	Project = "team/tools/app"
	// Token belongs to a maintainer and has the scope api.
	Token = "glpat-service"
	// ReadToken belongs to a reporter and has the scope read_api.
	ReadToken = "glpat-reader"

	projectID, forkID               = 7, 8
	reporter, developer, maintainer = 20, 30, 40
)

// object is a JSON object.
type object = map[string]any

type user struct {
	id      int64
	name    githost.User
	role    int
	blocked bool
	token   string
	scope   string
}

func (u *user) json() object {
	state := "active"
	if u.blocked {
		state = "blocked"
	}
	return object{"id": u.id, "username": u.name, "state": state}
}

// Settings say which GitLab this is, and what state it is in.
type Settings struct {
	// Free is set for the tier without approval rules.
	Free bool
	// Old is set for a version whose approvals have no time.
	Old bool
	// Busy is set while GitLab's background jobs do not run, so that it notices no merge.
	Busy bool
	// RetryAfter, unless it is zero, makes each call fail with 429.
	RetryAfter time.Duration
	// Ahead is how far GitLab's clock is ahead of ours.
	Ahead time.Duration
}

// Server is the stand-in. Its methods do what people would, and are safe for concurrent use.
type Server struct {
	// URL is GitLab's, and GitURL the repository's.
	URL, GitURL string

	t        testing.TB
	mutex    sync.Mutex
	repo     *gittest.Hosted
	settings Settings
	users    []*user
	requests []*mergeRequest
	// pipelines are oldest first.
	pipelines []*pipeline
	// main is where the branch was when we last looked for merges.
	main types.CommitID
	// required is how many approvals main requires.
	required int
	lastID   int64
	lastTime time.Time
	// lastEvent is the body of the newest webhook.
	lastEvent []byte
}

// New starts a stand-in whose main branch has the files.
func New(t testing.TB, files gittest.Files) *Server {
	s := &Server{t: t, repo: gittest.NewHosted(t, files), lastID: 100, users: []*user{
		{id: 1, name: "service", role: maintainer, token: Token, scope: "api"},
		{id: 2, name: "reader", role: reporter, token: ReadToken, scope: "read_api"},
		{id: 3, name: githosttest.Writer, role: developer},
		{id: 4, name: githosttest.Reviewer, role: developer},
		{id: 5, name: githosttest.Stranger},
	}}
	server := httptest.NewServer(s.routes())
	t.Cleanup(server.Close)
	s.URL, s.GitURL = server.URL, s.repo.Dir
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
	s.noticeMerges()
	return s.mutex.Unlock
}

// now returns a time in whole milliseconds, as the API shows them, and never the same twice.
func (s *Server) now() time.Time {
	now := time.Now().Add(s.settings.Ahead).UTC().Truncate(time.Millisecond)
	if !now.After(s.lastTime) {
		now = s.lastTime.Add(time.Millisecond)
	}
	s.lastTime = now
	return now
}

func (s *Server) newID() int64 {
	s.lastID++
	return s.lastID
}

func (s *Server) user(name githost.User) *user {
	return s.users[slices.IndexFunc(s.users, func(u *user) bool { return u.name == name })]
}

// call is a request whose token is valid, and whose project and merge request, if it names them, exist.
type call struct {
	*http.Request
	header  http.Header
	caller  *user
	request *mergeRequest
	input   object
}

func (c *call) text(key string) string {
	text, _ := c.input[key].(string)
	return text
}

func refuse(code int, message string) (int, any) { return code, object{"message": message} }

func (s *Server) routes() http.Handler {
	const project, request = "/projects/{project}", "/projects/{project}/merge_requests/{iid}"
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*call) (int, any){
		"GET /user":                        func(c *call) (int, any) { return http.StatusOK, c.caller.json() },
		"GET /users":                       s.listUsers,
		"GET /personal_access_tokens/self": func(c *call) (int, any) { return http.StatusOK, object{"scopes": []string{c.caller.scope}} },
		"GET " + project:                   func(*call) (int, any) { return http.StatusOK, object{"id": projectID, "path_with_namespace": Project} },

		"GET " + project + "/members/all":                             s.listMembers,
		"GET " + project + "/members/all/{user}":                      s.getMember,
		"GET " + project + "/repository/branches/{branch}":            s.getBranch,
		"GET " + project + "/repository/merge_base":                   s.mergeBase,
		"GET " + project + "/repository/commits/{sha}/statuses":       s.listStatuses,
		"POST " + project + "/statuses/{sha}":                         s.setStatus,
		"GET " + project + "/repository/commits/{sha}/merge_requests": s.listRequestsByCommit,
		"GET " + project + "/merge_requests":                          s.listRequests,
		"POST " + project + "/merge_requests":                         s.createRequest,

		"GET " + request:                     func(c *call) (int, any) { return http.StatusOK, s.requestJSON(c.request) },
		"PUT " + request:                     s.updateRequest,
		"GET " + request + "/versions":       s.listVersions,
		"GET " + request + "/reviewers":      s.listReviewers,
		"GET " + request + "/approvals":      s.getApprovals,
		"GET " + request + "/approval_state": s.getApprovalState,
		"GET " + request + "/notes":          s.listNotes,
		"POST " + request + "/notes":         s.createNote,
		"PUT " + request + "/notes/{note}":   s.updateNote,
	} {
		mux.HandleFunc(strings.Replace(pattern, " ", " /api/v4", 1), func(w http.ResponseWriter, r *http.Request) {
			defer s.lock()()
			code, answer := s.serve(&call{Request: r, header: w.Header()}, handle)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(code)
			_ = json.NewEncoder(w).Encode(answer) // a failure is the client's to notice
		})
	}
	return mux
}

func (s *Server) serve(c *call, handle func(*call) (int, any)) (int, any) {
	if wait := s.settings.RetryAfter; wait > 0 {
		c.header.Set("Retry-After", fmt.Sprint(int(wait.Seconds())))
		return http.StatusTooManyRequests, "Retry later"
	}
	caller := slices.IndexFunc(s.users, func(u *user) bool { return u.token != "" && u.token == c.Header.Get("Private-Token") })
	if caller < 0 {
		return refuse(http.StatusUnauthorized, "401 Unauthorized")
	}
	c.caller = s.users[caller]
	if c.Method != http.MethodGet {
		if c.caller.scope != "api" {
			return http.StatusForbidden, object{"error": "insufficient_scope", "scope": "api"}
		}
		if err := json.NewDecoder(c.Body).Decode(&c.input); err != nil {
			return refuse(http.StatusBadRequest, err.Error())
		}
	}
	if name := c.PathValue("project"); name != "" && !strings.EqualFold(name, Project) {
		return refuse(http.StatusNotFound, "404 Project Not Found")
	}
	if iid := c.PathValue("iid"); iid != "" {
		number, _ := strconv.Atoi(iid)
		if number < 1 || number > len(s.requests) {
			return refuse(http.StatusNotFound, "404 Not found")
		}
		c.request = s.requests[number-1]
	}
	return handle(c)
}

// page answers with the part of a list that the call asks for.
func (c *call) page(items []object) (int, any) {
	number, _ := strconv.Atoi(c.FormValue("page"))
	size, _ := strconv.Atoi(c.FormValue("per_page"))
	if size < 1 {
		size = 20
	}
	number, size = max(number, 1), min(size, 100)
	start, end := min((number-1)*size, len(items)), min(number*size, len(items))
	c.header.Set("X-Page", strconv.Itoa(number))
	c.header.Set("X-Next-Page", "")
	if end < len(items) {
		c.header.Set("X-Next-Page", strconv.Itoa(number+1))
	}
	return http.StatusOK, append([]object{}, items[start:end]...)
}

func (s *Server) listUsers(c *call) (int, any) {
	var found []object
	for _, u := range s.users {
		if name := c.FormValue("username"); name == "" || strings.EqualFold(name, string(u.name)) {
			found = append(found, u.json())
		}
	}
	return c.page(found)
}

func (s *Server) members() (members []object) {
	for _, u := range s.users {
		if u.role > 0 {
			member := u.json()
			member["access_level"] = u.role
			members = append(members, member)
		}
	}
	return members
}

func (s *Server) listMembers(c *call) (int, any) { return c.page(s.members()) }

func (s *Server) getMember(c *call) (int, any) {
	for _, member := range s.members() {
		if fmt.Sprint(member["id"]) == c.PathValue("user") {
			return http.StatusOK, member
		}
	}
	return refuse(http.StatusNotFound, "404 Not found")
}

func (s *Server) getBranch(c *call) (int, any) {
	name := c.PathValue("branch")
	if s.repo.At("refs/heads/"+name) == "" {
		return refuse(http.StatusNotFound, "404 Branch Not Found")
	}
	protected := name == githosttest.Target
	return http.StatusOK, object{"name": name, "protected": protected, "can_push": c.caller.role >= maintainer || c.caller.role >= developer && !protected}
}

func (s *Server) mergeBase(c *call) (int, any) {
	refs := c.URL.Query()["refs[]"]
	if len(refs) < 2 {
		return refuse(http.StatusBadRequest, "Provide at least 2 refs")
	}
	return http.StatusOK, object{"id": s.repo.Git(append([]string{"merge-base"}, refs...)...)}
}
