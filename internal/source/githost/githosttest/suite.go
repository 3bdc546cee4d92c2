package githosttest

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/internal/source/githost"
)

var tests = []struct {
	name string
	run  func(*suite)
}{
	{"Change", (*suite).testChange},
	{"Approval", (*suite).testApproval},
	{"Requests", (*suite).testRequests},
	{"Retarget", (*suite).testRetarget},
	{"Status", (*suite).testStatus},
	{"Comment", (*suite).testComment},
	{"Propose", (*suite).testPropose},
	{"Landing", (*suite).testLanding},
	{"Hook", (*suite).testHook},
	{"Rights", (*suite).testRights},
}

// suite is one test, with its fixture.
type suite struct {
	*testing.T
	Fixture
	Traits
	host githost.Host
}

func (s *suite) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func equal[T any](s *suite, what string, got, want T) {
	s.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (s *suite) wantKind(what string, err error, kind githost.ErrorKind) {
	s.Helper()
	if !githost.Is(err, kind) {
		s.Errorf("%s: got the error %#v (%[2]v), want one of kind %d", what, err, kind)
	}
}

func (s *suite) change(number githost.Number) githost.Change {
	s.Helper()
	change, err := s.host.Change(s.Context(), number)
	s.check(err)
	return change
}

func (s *suite) testChange() {
	number, head := s.OpenChange(Writer, "Add a thing")
	got := s.change(number)
	equal(s, "the change", got, githost.Change{
		Number: number, Head: head, Ref: got.Ref, Target: Target, Title: "Add a thing", Author: Writer, URL: got.URL, State: githost.Open,
	})
	equal(s, "the URL is a page's", strings.HasPrefix(got.URL, "http"), true)
	at, _ := s.host.ChangeAt(got.Ref)
	equal(s, "the change at "+string(got.Ref), at, number)
	_, found := s.host.ChangeAt("refs/heads/1")
	equal(s, "a branch is a change", found, false)

	head = s.Push(number)
	equal(s, "the head after a push", s.change(number).Head, head)
	s.MarkDraft(number)
	equal(s, "draft", s.change(number).Draft, true)
	s.Close(number)
	equal(s, "the state", s.change(number).State, githost.Closed)

	number, _ = s.OpenChange(Stranger, "Add another thing")
	equal(s, "from a stranger", s.change(number).Stranger, true)
	_, err := s.host.Change(s.Context(), number+1000)
	s.wantKind("a change that does not exist", err, githost.NotFound)

	for user, want := range map[githost.User]bool{Writer: true, Stranger: false, "nobody-at-all": false} {
		can, err := s.host.CanWrite(s.Context(), user)
		s.check(err)
		equal(s, string(user)+" can write", can, want)
	}
}

func (s *suite) testApproval() {
	number, _ := s.OpenChange(Writer, "Add a thing")
	want := func(when string, holds bool) {
		s.Helper()
		approval, err := s.host.Approval(s.Context(), s.change(number))
		s.check(err)
		equal(s, "the approval holds "+when, approval.Holds, holds)
		equal(s, "it says what is missing "+when, approval.Missing != "", !holds)
	}
	want("without a rule", true)
	s.RequireApproval()
	want("without a review", false)
	s.Approve(number, Stranger)
	want("after a stranger's review", false)
	s.Approve(number, Reviewer)
	want("after a review", true)
	s.Push(number)
	want("after a push", false)
	s.Approve(number, Reviewer)
	want("after a review of the new head", true)

	number, _ = s.OpenChange(Writer, "Add another thing")
	earlier := s.change(number)
	s.Push(number)
	s.Approve(number, Reviewer)
	approval, err := s.host.Approval(s.Context(), earlier)
	s.check(err)
	equal(s, "the approval of a later head holds for an earlier one", approval.Holds, false)
}

func (s *suite) testRetarget() {
	number, _ := s.OpenChange(Writer, "Add a thing")
	s.Say(number, Stranger, "changed target branch from `other` to `main`")
	s.Say(number, Stranger, "Change destination moved from other to main")
	at, err := s.host.RetargetedAt(s.Context(), number)
	s.check(err)
	equal(s, "after mere talk, it never was", at.IsZero(), true)
	s.Retarget(number)
	at, err = s.host.RetargetedAt(s.Context(), number)
	s.check(err)
	equal(s, "its time is now", time.Since(at).Abs() < time.Hour, true)
}

func (s *suite) testRequests() {
	since := time.Now().Add(-time.Minute)
	requests := func() []githost.Request {
		s.Helper()
		found, err := s.host.Requests(s.Context(), since)
		s.check(err)
		return found
	}
	number, first := s.OpenChange(Writer, "Add a thing")
	s.Say(number, Writer, "Shall we /land this?")
	s.check(s.host.SetComment(s.Context(), number, githost.Comment{Key: "queue", Text: githost.Text{Summary: "Hello.", Details: "/land"}}))
	equal(s, "requests in mere talk", len(requests()), 0)

	s.Ask(number, Reviewer, githost.Land)
	found := requests()
	if len(found) != 1 {
		s.Fatalf("got the requests %+v, want one", found)
	}
	land := found[0]
	equal(s, "the request", land, githost.Request{ID: land.ID, Change: number, Action: githost.Land, Author: Reviewer, Time: land.Time, Head: land.Head})
	equal(s, "it is for the head", land.Head.Matches(first), true)
	equal(s, "its time is now", time.Since(land.Time).Abs() < time.Hour, true)
	equal(s, "the requests, read again", requests(), found)

	second := s.Push(number)
	for _, request := range requests() {
		equal(s, "a request from before the push is for the new head", request.Action == githost.Land && request.Head.Matches(second), false)
	}
	s.Ask(number, Reviewer, githost.Land)
	found = requests()
	again := found[len(found)-1]
	equal(s, "the next request is for the new head", again.Head.Matches(second), true)
	equal(s, "it has an ID of its own", again.ID != land.ID, true)

	s.Ask(number, Reviewer, githost.Cancel)
	found = requests()
	cancel := found[len(found)-1]
	equal(s, "the last action", cancel.Action, githost.Cancel)
	equal(s, "it has an ID of its own", cancel.ID != again.ID, true)
}

func (s *suite) testStatus() {
	_, head := s.OpenChange(Writer, "Add a thing")
	status := githost.Status{Commit: head, Context: "scheduler/try", URL: "https://ci.example.com/commits/1"}
	for _, state := range []githost.StatusState{githost.Pending, githost.Pending, githost.Failure, githost.Pending, githost.Success} {
		status.State, status.Description, status.Failures = state, "It is "+string(state), nil
		if state == githost.Failure {
			status.Failures = []githost.FailedTest{{Task: "test", Name: "TestAdd", Message: "got 3", Path: "add_test.go", Line: 7}}
		}
		s.check(s.host.SetStatus(s.Context(), status))
		got := s.Status(head, status.Context)
		equal(s, "the status", []string{string(got.State), got.Description, got.URL}, []string{string(state), status.Description, status.URL})
	}
	status.State, status.Description = githost.Errored, strings.Repeat("long 🎉 ", 500)
	s.check(s.host.SetStatus(s.Context(), status))
	got := s.Status(head, status.Context).State
	equal(s, "an error shows as "+string(got)+", which blocks a merge", got == githost.Errored || got == githost.Failure, true)

	s.wantKind("a bad token", s.HostWithBadToken().SetStatus(s.Context(), status), githost.Unauthenticated)
	status.State = githost.Success
	err := s.HostThatOnlyReads().SetStatus(s.Context(), status)
	if !githost.Is(err, githost.NotFound) {
		s.wantKind("a token that only reads", err, githost.Denied)
	}
}

func (s *suite) testComment() {
	number, _ := s.OpenChange(Writer, "Add a thing")
	comment := githost.Comment{Key: "queue", Text: githost.Text{Summary: "It waits."}}
	s.Say(number, Stranger, comment.Markdown())
	s.check(s.host.SetComment(s.Context(), number, comment))
	s.check(s.Host().SetComment(s.Context(), number, comment))
	equal(s, "comments after the same was set twice", len(s.Comments(number)), 1)

	comment.Summary, comment.Details = "It is rejected.", strings.Repeat("TestAdd failed\n", 10_000)
	s.check(s.Host().SetComment(s.Context(), number, comment))
	want := 1
	if s.CannotEditComments {
		want = 2
	}
	comments := s.Comments(number)
	equal(s, "comments after an edit", len(comments), want)
	last := comments[len(comments)-1]
	equal(s, "the comment has the new text", strings.Contains(last, "It is rejected.") && strings.Contains(last, "TestAdd failed"), true)

	comment.Key = "culprit"
	s.check(s.host.SetComment(s.Context(), number, comment))
	equal(s, "comments with two keys", len(s.Comments(number)), want+1)
}

func (s *suite) testPropose() {
	proposal := githost.Proposal{
		Branch: "scheduler/revert-1", Target: Target, Title: "Revert a thing", Description: githost.Text{Summary: "It broke a task."},
	}
	proposal.Head = s.PushBranch(proposal.Branch)
	change, err := s.host.Propose(s.Context(), proposal)
	s.check(err)
	equal(s, "the proposed change", []string{change.Target, string(change.State)}, []string{Target, "open"})
	equal(s, "its head is the proposal's", change.Head == proposal.Head, !s.ProposalIsCopied)
	again, err := s.host.Propose(s.Context(), proposal)
	s.check(err)
	equal(s, "the change that is proposed again", again.Number, change.Number)
}

func (s *suite) testLanding() {
	for _, squash := range []bool{false, true} {
		number, head := s.OpenChange(Writer, "Add a thing")
		landing := githost.Landing{Number: number, Head: head, Commit: s.Land(number, squash)}
		s.check(s.host.MarkLanded(s.Context(), landing))
		s.check(s.host.MarkLanded(s.Context(), landing))
		switch s.change(number).State {
		case githost.Open:
			s.Errorf("a change that has landed (squash: %t) is open", squash)
		case githost.Closed:
			comments := s.Comments(number)
			equal(s, "a closed change has one comment, with the commit", len(comments) == 1 && strings.Contains(comments[0], string(landing.Commit)), true)
		case githost.Merged:
			brought, err := s.host.ChangeThatBrought(s.Context(), landing.Commit)
			s.check(err)
			equal(s, "the change that brought the commit", brought, number)
		}
	}

	number, head := s.OpenChange(Writer, "Add another thing")
	_, err := s.host.ChangeThatBrought(s.Context(), head)
	s.wantKind("a commit that has not landed", err, githost.NotFound)
	landing := githost.Landing{Number: number, Head: head, Commit: s.Land(number, true)}
	if s.change(number).State == githost.Open {
		s.Push(number)
		s.check(s.host.MarkLanded(s.Context(), landing))
		equal(s, "the state of a change that has commits which did not land", s.change(number).State, githost.Open)
	}
}

func (s *suite) testHook() {
	const secret = "the-secret-of-the-hook"
	number, _ := s.OpenChange(Writer, "Add a thing")
	header, body := s.Hook(secret, func() { s.Ask(number, Writer, githost.Land) })
	hint, err := s.host.ParseHook(secret, header, body)
	s.check(err)
	equal(s, "the hint's change", hint.Change, number)

	refused := func(what, secret string, header http.Header, body []byte) {
		s.Helper()
		_, err := s.host.ParseHook(secret, header, body)
		equal(s, what+" is refused", errors.Is(err, githost.ErrBadSignature), true)
	}
	refused("another secret", "another-secret", header, body)
	refused("no signature", secret, http.Header{"Content-Type": {"application/json"}}, body)
	refused("no secret", "", http.Header{"Content-Type": {"application/json"}}, body)
	if !s.HookSecretIsSentPlain {
		refused("another body", secret, header, append(bytes.Clone(body), ' '))
	}
}

func (s *suite) testRights() {
	needs := githost.Needs{Targets: []string{Target}, Propose: true}
	checked := map[githost.Right]bool{}
	for _, check := range s.host.CheckRights(s.Context(), needs) {
		checked[check.Right] = true
		if check.Err != nil {
			s.Errorf("may not %s: %v", check.Right, check.Err)
		}
	}
	equal(s, "the rights that are checked", checked, map[githost.Right]bool{
		githost.RightRead: true, githost.RightStatus: true, githost.RightComment: true, githost.RightMembers: true,
		githost.RightApprovals: true, githost.RightPush: true, githost.RightPropose: true,
	})
	equal(s, "checks without a queue", len(s.host.CheckRights(s.Context(), githost.Needs{})), 2)

	for _, check := range s.HostThatOnlyReads().CheckRights(s.Context(), needs) {
		if check.Right == githost.RightStatus || check.Right == githost.RightPush {
			equal(s, "a reader is told how it may "+string(check.Right), (check.Err != nil || check.Unproven) && check.Advice != "", true)
		}
	}
	checks := s.HostWithBadToken().CheckRights(s.Context(), needs)
	equal(s, "checks with a bad token", len(checks), 1)
	s.wantKind("a bad token", checks[0].Err, githost.Unauthenticated)
}
