package githubtest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/types"
)

const maxCommentBytes = 65536

func (r *Repo) addPullRoutes() {
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /repo/pulls":                           r.listPulls,
		"POST /repo/pulls":                          r.createPull,
		"GET /repo/pulls/{number}":                  r.getPull,
		"PATCH /repo/pulls/{number}":                r.editPull,
		"GET /repo/commits/{commit}/pulls":          r.listPullsOfCommit,
		"GET /repo/compare/{commits}":               r.compare,
		"GET /repo/activity":                        r.listPushes,
		"GET /repos/" + forkName + "/activity":      r.listPushes,
		"GET /repo/collaborators/{user}/permission": r.getPermission,
		"GET /repo/issues/comments":                 r.listAllComments,
		"GET /repo/issues/{number}/comments":        r.listComments,
		"GET /repo/issues/{number}/timeline":        r.listTimeline,
		"POST /repo/issues/{number}/comments":       r.createComment,
		"PATCH /repo/issues/comments/{number}":      r.editComment,
	} {
		r.routes.HandleFunc(pattern, handler)
	}
}

// noticeMerge marks an open pull request as merged if main has its head.
func (r *Repo) noticeMerge(p *pull) {
	main := r.git.At(mainRef)
	if p.closed || p.checkedAt == main {
		return
	}
	p.checkedAt = main
	if len(r.git.Between(main, p.head())) > 0 {
		return
	}
	p.closed, p.mergedAs = true, p.head()
	if descendants := strings.Fields(r.git.Git("rev-list", "--reverse", "--ancestry-path", string(p.head()+".."+main))); len(descendants) > 0 {
		p.mergedAs = types.CommitID(descendants[0])
	}
}

func (r *Repo) describe(p *pull) *gh.PullRequest {
	r.noticeMerge(p)
	described := &gh.PullRequest{
		Number: new(int(p.number)), Title: &p.title, State: new("open"), Draft: &p.draft, User: &gh.User{Login: new(string(p.author))},
		HTMLURL: new(fmt.Sprintf("https://github.test/%s/pull/%d", Name, p.number)),
		Head:    &gh.PullRequestBranch{Ref: &p.branch, SHA: new(string(p.head())), Repo: r.repository()},
		Base:    &gh.PullRequestBranch{Ref: new(githosttest.Target), Repo: r.repository()},
	}
	if p.author == githosttest.Stranger {
		described.Head.Repo = &gh.Repository{ID: new(int64(repositoryID + 1)), FullName: new(forkName)}
	}
	if p.closed {
		described.State = new("closed")
	}
	if p.mergedAs != "" {
		described.MergedAt, described.MergeCommitSHA = &gh.Timestamp{Time: r.lastEvent}, new(string(p.mergedAs))
	}
	return described
}

func (r *Repo) getPull(w http.ResponseWriter, request *http.Request) {
	if p := byNumber(w, request, r.pulls); p != nil {
		reply(w, http.StatusOK, r.describe(p))
	}
}

func (r *Repo) openPullsOf(branch string) (found []*gh.PullRequest) {
	for _, p := range r.pulls {
		if p.branch == branch && !p.closed {
			found = append(found, r.describe(p))
		}
	}
	return found
}

func (r *Repo) listPulls(w http.ResponseWriter, request *http.Request) {
	_, branch, _ := strings.Cut(request.URL.Query().Get("head"), ":")
	replyPage(w, request, r.openPullsOf(branch))
}

func (r *Repo) createPull(w http.ResponseWriter, request *http.Request) {
	wanted, ok := decode[gh.NewPullRequest](w, request)
	if !ok {
		return
	}
	head := r.git.At("refs/heads/" + wanted.GetHead())
	if head == "" || wanted.GetBase() != githosttest.Target || r.openPullsOf(wanted.GetHead()) != nil {
		refuse(w, http.StatusUnprocessableEntity, "Validation Failed")
		return
	}
	p := r.addPull(githost.User(r.caller), wanted.GetTitle(), wanted.GetHead())
	r.git.Git("update-ref", string(githost.PullRef(p.number)), string(r.notePush(p, head)))
	reply(w, http.StatusCreated, r.describe(p))
}

func (r *Repo) editPull(w http.ResponseWriter, request *http.Request) {
	p := byNumber(w, request, r.pulls)
	if p == nil {
		return
	}
	if edit, ok := decode[gh.PullRequest](w, request); ok {
		p.closed = edit.GetState() == "closed"
		reply(w, http.StatusOK, r.describe(p))
	}
}

// listPullsOfCommit lists open pull requests too.
func (r *Repo) listPullsOfCommit(w http.ResponseWriter, request *http.Request) {
	var found []*gh.PullRequest
	for _, p := range r.pulls {
		described, commit := r.describe(p), types.CommitID(request.PathValue("commit"))
		if p.head() == commit || p.mergedAs == commit {
			found = append(found, described)
		}
	}
	replyPage(w, request, found)
}

func (r *Repo) compare(w http.ResponseWriter, request *http.Request) {
	base, head, _ := strings.Cut(request.PathValue("commits"), "...")
	ahead := len(r.git.Between(types.CommitID(base), types.CommitID(head))) > 0
	behind := len(r.git.Between(types.CommitID(head), types.CommitID(base))) > 0
	status := map[[2]bool]string{{false, false}: "identical", {true, false}: "ahead", {false, true}: "behind", {true, true}: "diverged"}[[2]bool{ahead, behind}]
	reply(w, http.StatusOK, gh.CommitsComparison{Status: &status})
}

func (r *Repo) listPushes(w http.ResponseWriter, request *http.Request) {
	ofFork := request.URL.Path != "/repo/activity"
	if ofFork && r.forkIsPrivate {
		refuse(w, http.StatusNotFound, "Not Found")
		return
	}
	pushes := []*gh.RepositoryActivity{}
	for _, p := range r.pulls {
		if "refs/heads/"+p.branch == request.URL.Query().Get("ref") && ofFork == (p.author == githosttest.Stranger) {
			pushes = append(pushes, p.pushes...)
		}
	}
	slices.Reverse(pushes)
	reply(w, http.StatusOK, pushes)
}

func permissionOf(user githost.User) string {
	return map[githost.User]string{
		Bot: "admin", githosttest.Writer: "write", githosttest.Reviewer: "write", githosttest.Stranger: "read", reader: "read", appAccount: "none",
	}[user]
}

func (r *Repo) getPermission(w http.ResponseWriter, request *http.Request) {
	permission := permissionOf(githost.User(request.PathValue("user")))
	switch {
	case r.caller == reader:
		refuse(w, http.StatusForbidden, "Must have push access to view collaborator permission.")
	case permission == "":
		refuse(w, http.StatusNotFound, request.PathValue("user")+" is not a user")
	default:
		reply(w, http.StatusOK, gh.RepositoryPermissionLevel{Permission: &permission})
	}
}

// listAllComments gives those that were last changed after a time.
func (r *Repo) listAllComments(w http.ResponseWriter, request *http.Request) {
	since, _ := time.Parse(time.RFC3339, request.URL.Query().Get("since")) // without one, all are listed
	replyPage(w, request, slices.DeleteFunc(slices.Clone(r.comments), func(c *comment) bool { return !c.UpdatedAt.After(since) }))
}

func (r *Repo) listComments(w http.ResponseWriter, request *http.Request) {
	if p := byNumber(w, request, r.pulls); p != nil {
		replyPage(w, request, slices.DeleteFunc(slices.Clone(r.comments), func(c *comment) bool { return c.pull != p.number }))
	}
}

func (r *Repo) listTimeline(w http.ResponseWriter, request *http.Request) {
	if p := byNumber(w, request, r.pulls); p != nil {
		replyPage(w, request, p.timeline)
	}
}

func readComment(w http.ResponseWriter, request *http.Request) (body string, ok bool) {
	written, ok := decode[gh.IssueComment](w, request)
	if ok && (written.GetBody() == "" || len(written.GetBody()) > maxCommentBytes) {
		refuse(w, http.StatusUnprocessableEntity, "Validation Failed")
		return "", false
	}
	return written.GetBody(), ok
}

func (r *Repo) createComment(w http.ResponseWriter, request *http.Request) {
	p := byNumber(w, request, r.pulls)
	if p == nil {
		return
	}
	if body, ok := readComment(w, request); ok {
		reply(w, http.StatusCreated, r.addComment(p.number, r.caller, body))
	}
}

func (r *Repo) editComment(w http.ResponseWriter, request *http.Request) {
	c := byNumber(w, request, r.comments)
	if c == nil {
		return
	}
	if body, ok := readComment(w, request); ok {
		c.Body, c.UpdatedAt = &body, r.tick()
		reply(w, http.StatusOK, c)
	}
}
