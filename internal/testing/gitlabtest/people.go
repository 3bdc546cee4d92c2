package gitlabtest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// OpenChange opens a merge request that adds a file.
func (s *Server) OpenChange(author githost.User, title string) (githost.Number, types.CommitID) {
	return s.OpenChangeWith(author, title, nil)
}

// OpenChangeWith opens a merge request that writes the files. It comes from a fork unless its author is a developer.
func (s *Server) OpenChangeWith(author githost.User, title string, files gittest.Files) (githost.Number, types.CommitID) {
	defer s.lock()()
	r := s.open(s.user(author), title, fmt.Sprintf("topic-%d", len(s.requests)+1))
	return githost.Number(r.iid), s.push(r, r.base, files)
}

func (s *Server) push(r *mergeRequest, parent types.CommitID, files gittest.Files) types.CommitID {
	ref := "refs/heads/" + r.branch
	if r.fork {
		ref = fmt.Sprintf("refs/merge-requests/%d/head", r.iid)
	}
	s.setHead(r, s.repo.Add(ref, parent, r.title, files))
	return r.head()
}

// Push adds a commit to a merge request.
func (s *Server) Push(number githost.Number) types.CommitID {
	defer s.lock()()
	r := s.requests[number-1]
	return s.push(r, r.head(), nil)
}

// Retarget records that a merge request has come to main from another target.
func (s *Server) Retarget(number githost.Number) {
	defer s.lock()()
	r := s.requests[number-1]
	s.addNote(r, r.author, "changed target branch from `other` to `main`").system = true
}

// MarkDraft marks a merge request as a draft.
func (s *Server) MarkDraft(number githost.Number) {
	defer s.lock()()
	s.requests[number-1].title = "Draft: " + s.requests[number-1].title
}

// Close closes a merge request.
func (s *Server) Close(number githost.Number) {
	defer s.lock()()
	s.requests[number-1].state = "closed"
}

// PushBranch pushes a branch that is one commit ahead of main.
func (s *Server) PushBranch(name string) types.CommitID {
	defer s.lock()()
	return s.repo.Add("refs/heads/"+name, s.repo.At("refs/heads/"+githosttest.Target), "Change "+name, nil)
}

// Land pushes a merge request to main with git.
func (s *Server) Land(number githost.Number, squash bool) types.CommitID {
	defer s.lock()()
	r := s.requests[number-1]
	if squash {
		return s.repo.Land(r.head(), r.title+", squashed")
	}
	return s.repo.Land(r.head(), "")
}

// RequireApproval makes main require one approval.
func (s *Server) RequireApproval() {
	defer s.lock()()
	s.required = 1
}

// Approve approves a merge request, if the user is a developer and not its author. An earlier approval is revoked first.
func (s *Server) Approve(number githost.Number, name githost.User) {
	defer s.lock()()
	r, by := s.requests[number-1], s.user(name)
	if by.role < developer || by == r.author {
		return
	}
	r.approvals = append(slices.DeleteFunc(r.approvals, func(a approval) bool { return a.by == by }), approval{by, s.now()})
	s.addNote(r, by, "approved this merge request").system = true
}

// RequestChanges submits a review that asks for changes.
func (s *Server) RequestChanges(number githost.Number, name githost.User) {
	defer s.lock()()
	s.requests[number-1].objectors = append(s.requests[number-1].objectors, s.user(name))
}

// StartThread leaves a thread unresolved, in a project that requires all to be resolved.
func (s *Server) StartThread(number githost.Number) {
	defer s.lock()()
	s.requests[number-1].unresolved = true
}

// Block blocks an account, which stays a member.
func (s *Server) Block(name githost.User) {
	defer s.lock()()
	s.user(name).blocked = true
}

// Ask writes "/land" or "/land cancel".
func (s *Server) Ask(number githost.Number, name githost.User, action githost.Action) {
	s.Say(number, name, map[githost.Action]string{githost.Land: "/land", githost.Cancel: "/land cancel"}[action])
}

// Say writes a comment.
func (s *Server) Say(number githost.Number, name githost.User, body string) {
	defer s.lock()()
	s.addNote(s.requests[number-1], s.user(name), body)
}

// EditLastComment edits a merge request's newest comment, as a maintainer can.
func (s *Server) EditLastComment(number githost.Number, body string) {
	defer s.lock()()
	notes := s.requests[number-1].notes
	notes[len(notes)-1].body, notes[len(notes)-1].updated = body, s.now()
}

// Comments returns the comments of Token's account on a merge request, oldest first.
func (s *Server) Comments(number githost.Number) (bodies []string) {
	defer s.lock()()
	for _, n := range s.requests[number-1].notes {
		if n.author.token == Token {
			bodies = append(bodies, n.body)
		}
	}
	return bodies
}

// State returns what a merge request's page shows.
func (s *Server) State(number githost.Number) githost.State {
	defer s.lock()()
	return map[string]githost.State{"opened": githost.Open, "merged": githost.Merged, "closed": githost.Closed}[s.requests[number-1].state]
}

// Hook returns the webhook for the comment that act writes. A secret that begins with "whsec_" is the webhook's signing
// token, and any other its secret token.
func (s *Server) Hook(secret string, act func()) (http.Header, []byte) {
	act()
	defer s.lock()()
	id, timestamp := fmt.Sprint(s.newID()), fmt.Sprint(time.Now().Add(s.settings.Ahead).Unix())
	header := http.Header{"Content-Type": {"application/json"}, "X-Gitlab-Event": {"Note Hook"}, "Webhook-Id": {id}, "Webhook-Timestamp": {timestamp}}
	encoded, signs := strings.CutPrefix(secret, "whsec_")
	if !signs {
		header.Set("X-Gitlab-Token", secret)
		return header, s.lastEvent
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		s.t.Fatal(err)
	}
	signature := hmac.New(sha256.New, key)
	signature.Write([]byte(id + "." + timestamp + "." + string(s.lastEvent)))
	header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(signature.Sum(nil)))
	return header, s.lastEvent
}
