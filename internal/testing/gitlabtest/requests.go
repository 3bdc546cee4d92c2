package gitlabtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/types"
)

type mergeRequest struct {
	iid                  int64
	title, branch, state string
	author               *user
	fork, unresolved     bool
	updated              time.Time
	merged               *time.Time
	mergeCommit          types.CommitID
	// base is where the target was when the merge request was opened.
	base types.CommitID
	// versions and notes are oldest first.
	versions  []version
	notes     []*note
	approvals []approval
	objectors []*user
}

type version struct {
	head    types.CommitID
	created time.Time
}

type approval struct {
	by *user
	at time.Time
}

type note struct {
	id               int64
	author           *user
	body             string
	system           bool
	created, updated time.Time
}

func (r *mergeRequest) head() types.CommitID { return r.versions[len(r.versions)-1].head }

func (s *Server) open(author *user, title, branch string) *mergeRequest {
	r := &mergeRequest{
		iid: int64(len(s.requests) + 1), title: title, branch: branch, state: "opened", author: author, fork: author.role < developer,
		base: s.repo.At("refs/heads/" + githosttest.Target),
	}
	s.requests = append(s.requests, r)
	return r
}

func (s *Server) setHead(r *mergeRequest, head types.CommitID) {
	s.repo.Git("update-ref", fmt.Sprintf("refs/merge-requests/%d/head", r.iid), string(head))
	r.updated = s.now()
	r.versions = append(r.versions, version{head, r.updated})
}

// noticeMerges does what GitLab does in the background after a push to the target.
func (s *Server) noticeMerges() {
	main := s.repo.At("refs/heads/" + githosttest.Target)
	if s.settings.Busy || main == s.main {
		return
	}
	s.main = main
	merged := strings.Fields(s.repo.Git("for-each-ref", "--format=%(objectname)", "--merged", string(main), "refs/merge-requests"))
	for _, r := range s.requests {
		if r.state != "opened" || !slices.Contains(merged, string(r.head())) {
			continue
		}
		r.state, r.merged = "merged", new(s.now())
		for _, commit := range s.repo.Between(r.head(), main) {
			if parents := s.repo.Parents(commit); len(parents) == 2 && parents[1] == string(r.head()) {
				r.mergeCommit = commit
			}
		}
	}
}

func (s *Server) requestJSON(r *mergeRequest) object {
	source := projectID
	if r.fork {
		source = forkID
	}
	return object{
		"id": 9000 + r.iid, "iid": r.iid, "title": r.title, "state": r.state, "draft": strings.HasPrefix(r.title, "Draft:"), "author": r.author.json(),
		"sha": r.head(), "merge_commit_sha": r.mergeCommit, "merged_at": r.merged, "updated_at": r.updated,
		"source_branch": r.branch, "target_branch": githosttest.Target, "source_project_id": source, "target_project_id": projectID,
		"blocking_discussions_resolved": !r.unresolved, "web_url": fmt.Sprintf("%s/%s/-/merge_requests/%d", s.URL, Project, r.iid),
	}
}

func (s *Server) listRequests(c *call) (int, any) {
	after, err := time.Parse(time.RFC3339, cmp.Or(c.FormValue("updated_after"), "2000-01-01T00:00:00Z"))
	if err != nil {
		return http.StatusBadRequest, object{"error": "updated_after is invalid"}
	}
	matches := func(key, value string) bool { return cmp.Or(c.FormValue(key), value) == value }
	var found []object
	for _, r := range s.requests {
		if matches("state", r.state) && matches("source_branch", r.branch) && matches("target_branch", githosttest.Target) && !r.updated.Before(after) {
			found = append(found, s.requestJSON(r))
		}
	}
	return c.sortedPage(found)
}

// sortedPage takes a list that is oldest first. GitLab's own order is the reverse.
func (c *call) sortedPage(items []object) (int, any) {
	if c.FormValue("sort") != "asc" {
		slices.Reverse(items)
	}
	return c.page(items)
}

func (s *Server) listRequestsByCommit(c *call) (int, any) {
	commit := types.CommitID(c.PathValue("sha"))
	if !s.repo.Has(commit) {
		return refuse(http.StatusNotFound, "404 Commit Not Found")
	}
	var found []object
	for _, r := range s.requests {
		if r.mergeCommit == commit || slices.Contains(s.repo.Between(r.base, r.head()), commit) {
			found = append(found, s.requestJSON(r))
		}
	}
	return c.sortedPage(found)
}

func (s *Server) createRequest(c *call) (int, any) {
	branch := c.text("source_branch")
	head := s.repo.At("refs/heads/" + branch)
	switch {
	case head == "" || c.text("target_branch") != githosttest.Target:
		return refuse(http.StatusBadRequest, "the branch does not exist")
	case len([]rune(c.text("title"))) > 255:
		return refuse(http.StatusBadRequest, "title is too long (maximum is 255 characters)")
	case slices.ContainsFunc(s.requests, func(r *mergeRequest) bool { return r.state == "opened" && r.branch == branch && !r.fork }):
		return refuse(http.StatusConflict, "Another open merge request already exists for this source branch")
	}
	r := s.open(c.caller, c.text("title"), branch)
	s.setHead(r, head)
	runCommands(r, c.text("description"))
	return http.StatusCreated, s.requestJSON(r)
}

func (s *Server) updateRequest(c *call) (int, any) {
	if c.text("state_event") == "close" && c.request.state == "opened" {
		c.request.state, c.request.updated = "closed", s.now()
	}
	return http.StatusOK, s.requestJSON(c.request)
}

func (s *Server) listVersions(c *call) (int, any) {
	var found []object
	for i, v := range slices.Backward(c.request.versions) {
		found = append(found, object{"id": i + 1, "head_commit_sha": v.head, "created_at": v.created})
	}
	return c.page(found)
}

func (s *Server) listReviewers(c *call) (int, any) {
	var found []object
	for _, reviewer := range c.request.objectors {
		found = append(found, object{"user": reviewer.json(), "state": "requested_changes"})
	}
	return c.page(found)
}

func (s *Server) getApprovals(c *call) (int, any) {
	given := []object{}
	for _, a := range c.request.approvals {
		entry := object{"user": a.by.json()}
		if !s.settings.Old {
			entry["approved_at"] = a.at
		}
		given = append(given, entry)
	}
	if s.settings.Free {
		return http.StatusOK, object{"approved": len(given) > 0, "approved_by": given}
	}
	left := max(s.required-len(given), 0)
	return http.StatusOK, object{
		"approved": left == 0, "approved_by": given, "approvals_required": s.required, "approvals_left": left, "has_approval_rules": s.required > 0,
	}
}

func (s *Server) getApprovalState(c *call) (int, any) {
	if s.settings.Free {
		return http.StatusNotFound, object{"error": "404 Not Found"}
	}
	given := []object{}
	for _, a := range c.request.approvals {
		given = append(given, a.by.json())
	}
	return http.StatusOK, object{"rules": []object{{
		"name": "All Members", "rule_type": "any_approver", "approvals_required": s.required, "approved_by": given, "approved": len(given) >= s.required,
	}}}
}

func (n *note) json() object {
	return object{"id": n.id, "author": n.author.json(), "body": n.body, "system": n.system, "created_at": n.created, "updated_at": n.updated}
}

func (s *Server) listNotes(c *call) (int, any) {
	var found []object
	for _, n := range c.request.notes {
		found = append(found, n.json())
	}
	return c.sortedPage(found)
}

func (s *Server) createNote(c *call) (int, any) {
	runCommands(c.request, c.text("body"))
	return http.StatusCreated, s.addNote(c.request, c.caller, c.text("body")).json()
}

func (s *Server) updateNote(c *call) (int, any) {
	for _, n := range c.request.notes {
		if fmt.Sprint(n.id) == c.PathValue("note") {
			runCommands(c.request, c.text("body"))
			n.body, n.updated = strings.TrimSpace(c.text("body")), s.now()
			return http.StatusOK, n.json()
		}
	}
	return refuse(http.StatusNotFound, "404 Not found")
}

func (s *Server) addNote(r *mergeRequest, author *user, body string) *note {
	now := s.now()
	added := &note{id: s.newID(), author: author, body: strings.TrimSpace(body), created: now, updated: now}
	r.notes = append(r.notes, added)
	if now.Sub(r.updated) > time.Minute {
		r.updated = now
	}
	s.lastEvent, _ = json.Marshal(object{ // nothing here can fail to be encoded
		"object_kind": "note", "user": author.json(), "project": object{"id": projectID, "path_with_namespace": Project},
		"object_attributes": object{"id": added.id, "note": body, "noteable_type": "MergeRequest", "created_at": now.Format("2006-01-02 15:04:05 UTC")},
		"merge_request":     object{"id": 9000 + r.iid, "iid": r.iid},
	})
	return added
}

var (
	codeBlock    = regexp.MustCompile("(?ms)^```.+?\n```$")
	closeCommand = regexp.MustCompile(`(?m)^/close\s*$`)
)

// runCommands runs one of GitLab's quick actions, which stands for all of them.
func runCommands(r *mergeRequest, text string) {
	if closeCommand.MatchString(codeBlock.ReplaceAllString(text, "")) {
		r.state = "closed"
	}
}
