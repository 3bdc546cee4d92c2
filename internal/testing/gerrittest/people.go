package gerrittest

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func (s *Server) change(number githost.Number) *change { return s.changes[number-101] }

// OpenChange uploads a change that adds a file.
func (s *Server) OpenChange(author githost.User, title string) (githost.Number, types.CommitID) {
	return s.OpenChangeWith(author, title, nil)
}

// OpenChangeWith uploads a change that writes the files.
func (s *Server) OpenChangeWith(author githost.User, title string, files gittest.Files) (githost.Number, types.CommitID) {
	defer s.lock()()
	return s.open(author, title, s.main, files)
}

// OpenChangeOn uploads a change that is built on a commit.
func (s *Server) OpenChangeOn(author githost.User, title string, parent types.CommitID) (githost.Number, types.CommitID) {
	defer s.lock()()
	return s.open(author, title, parent, nil)
}

func (s *Server) open(author githost.User, title string, parent types.CommitID, files gittest.Files) (githost.Number, types.CommitID) {
	c := s.addChange(s.account(author), title, fmt.Sprintf("I%040x", len(s.changes)+1))
	return githost.Number(c.number), s.upload(c, c.owner, parent, files).commit
}

func (s *Server) upload(c *change, by *account, parent types.CommitID, files gittest.Files) *patchSet {
	return s.addPatchSet(c, by, s.repo.Add(c.ref(len(c.patchSets)+1), parent, c.subject+"\n\nChange-Id: "+c.id, files))
}

// Push uploads a patch set with other code, as the change's owner.
func (s *Server) Push(number githost.Number) types.CommitID {
	defer s.lock()()
	return s.upload(s.change(number), s.change(number).owner, s.main, nil).commit
}

// Rebase uploads a patch set that Gerrit takes for a trivial rebase, and to which it copies all votes.
func (s *Server) Rebase(number githost.Number, by githost.User) types.CommitID {
	defer s.lock()()
	c := s.change(number)
	earlier := c.current()
	added := s.upload(c, s.account(by), s.main, nil)
	for key, given := range earlier.votes {
		added.votes[key] = vote{value: given.value, copied: given.value != 0}
	}
	return added.commit
}

// MarkDraft marks a change as work in progress.
func (s *Server) MarkDraft(number githost.Number) {
	defer s.lock()()
	s.change(number).wip = true
}

// Close abandons a change.
func (s *Server) Close(number githost.Number) {
	defer s.lock()()
	s.change(number).status = "ABANDONED"
}

// PushBranch pushes a branch that is one commit ahead of main.
func (s *Server) PushBranch(name string) types.CommitID {
	defer s.lock()()
	return s.repo.Add("refs/heads/"+name, s.main, "Change "+name, nil)
}

// Land pushes a change to main with git. A squashed commit keeps the message, as it does in the merge queue.
func (s *Server) Land(number githost.Number, squash bool) types.CommitID {
	defer s.lock()()
	c := s.change(number)
	if squash {
		return s.repo.Land(c.current().commit, s.repo.Message(c.current().commit)+"\nSquashed: yes")
	}
	return s.repo.Land(c.current().commit, "")
}

// RequireApproval adds a submit requirement for Code-Review.
func (s *Server) RequireApproval() {
	defer s.lock()()
	s.required = append(s.required, CodeReview)
}

// Vote votes on the current patch set.
func (s *Server) Vote(number githost.Number, by githost.User, label string, value int) {
	defer s.lock()()
	c := s.change(number)
	if code, text := s.review(c, c.current(), s.account(by), map[string]int{label: value}, "", ""); code != http.StatusOK {
		s.t.Fatalf("vote on change %d: %v", number, text)
	}
}

// Approve gives the highest vote on Code-Review that the user may give.
func (s *Server) Approve(number githost.Number, by githost.User) {
	s.Vote(number, by, CodeReview, permitted(s.account(by), CodeReview)[1])
}

// Ask gives the highest vote on Commit-Queue, or takes it back.
func (s *Server) Ask(number githost.Number, by githost.User, action githost.Action) {
	s.Vote(number, by, CommitQueue, map[githost.Action]int{githost.Land: 2, githost.Cancel: 0}[action])
}

// Say writes a message.
func (s *Server) Say(number githost.Number, by githost.User, body string) {
	s.SayWithTag(number, by, body, "")
}

// SayWithTag writes a message with a tag, which anybody can choose.
func (s *Server) SayWithTag(number githost.Number, by githost.User, body, tag string) {
	defer s.lock()()
	s.review(s.change(number), s.change(number).current(), s.account(by), nil, body, tag)
}

// Comments returns what User has written on a change, oldest first, without the messages of statuses and pushes.
func (s *Server) Comments(number githost.Number) (bodies []string) {
	defer s.lock()()
	for _, m := range s.change(number).messages {
		if _, text, found := strings.Cut(m.text, "\n\n"); found && m.author.name == User && !strings.Contains(m.tag, ":status:") {
			bodies = append(bodies, text)
		}
	}
	return bodies
}

// State returns what a change's page shows.
func (s *Server) State(number githost.Number) githost.State {
	defer s.lock()()
	return map[string]githost.State{"NEW": githost.Open, "MERGED": githost.Merged, "ABANDONED": githost.Closed}[s.change(number).status]
}

var statusPattern = regexp.MustCompile("(?s)```\n(.*)\n```(?:\n\n\\[Details\\]\\((.*)\\))?$")

// Status returns the state that User's vote on Verified stands for, with the description and the URL of its newest
// message about a context. It returns the zero value if the commit's patch set has no such message.
func (s *Server) Status(commit types.CommitID, context string) githost.Status {
	defer s.lock()()
	states := map[int]githost.StatusState{-1: githost.Failure, 0: githost.Pending, 1: githost.Success}
	for _, c := range s.changes {
		i := slices.IndexFunc(c.patchSets, func(p *patchSet) bool { return p.commit == commit })
		for _, m := range slices.Backward(c.messages) {
			parts := statusPattern.FindStringSubmatch(m.text)
			if parts == nil || m.author.name != User || !strings.HasPrefix(m.text, fmt.Sprintf("Patch Set %d:", i+1)) || !strings.Contains(m.text, "\n\n"+context+": ") {
				continue
			}
			description, _, _ := strings.Cut(parts[1], "\n")
			return githost.Status{State: states[c.patchSets[i].votes[ballot{m.author, Verified}].value], Description: description, URL: parts[2]}
		}
	}
	return githost.Status{}
}

// Hook returns the webhook for the review that act writes, as the plugin "webhooks" sends it to a URL that has the
// secret as its password, once it has been challenged.
func (s *Server) Hook(secret string, act func()) (http.Header, []byte) {
	act()
	defer s.lock()()
	request := &http.Request{Header: http.Header{"Content-Type": {"application/json; charset=utf-8"}}}
	request.SetBasicAuth("gerrit", secret)
	return request.Header, s.lastEvent
}
