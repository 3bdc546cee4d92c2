package gitlab_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/internal/source/githost/gitlab"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gitlabtest"
)

const writer, reviewer, stranger = githosttest.Writer, githosttest.Reviewer, githosttest.Stranger

type fixture struct{ *gitlabtest.Server }

func newFixture(t *testing.T) fixture {
	t.Parallel()
	return fixture{gitlabtest.New(t, nil)}
}

func newHost(url, token string) githost.Host {
	return assert.Must(gitlab.New(gitlab.Options{URL: url, Repository: gitlabtest.Project, Token: func() string { return token }}))
}

func (f fixture) Host() githost.Host              { return newHost(f.URL, gitlabtest.Token) }
func (f fixture) HostWithBadToken() githost.Host  { return newHost(f.URL, "expired") }
func (f fixture) HostThatOnlyReads() githost.Host { return newHost(f.URL, gitlabtest.ReadToken) }

func (f fixture) approval(t *testing.T, number githost.Number) githost.Approval {
	return assert.Must(f.Host().Approval(t.Context(), assert.Must(f.Host().Change(t.Context(), number))))
}

func TestContract(t *testing.T) {
	githosttest.Run(t, githosttest.Traits{HookSecretIsSentPlain: true}, func(t *testing.T) githosttest.Fixture { return newFixture(t) })
}

func TestApprovalsWithoutTimesAreDatedByTheirNotes(t *testing.T) {
	f := newFixture(t)
	f.Set(gitlabtest.Settings{Old: true})
	f.RequireApproval()
	number, _ := f.OpenChange(writer, "Add a thing")
	f.Approve(number, reviewer)
	assert.Equal(t, "the approval holds", f.approval(t, number).Holds, true)
	f.Push(number)
	f.Say(number, reviewer, "approved this merge request")
	assert.Equal(t, "after a push", f.approval(t, number).Missing, `its newest commit has 0 of the 1 approvals that the rule "All Members" requires`)
}

func TestReviewsHoldUpAChangeOnTheFreeTier(t *testing.T) {
	f := newFixture(t)
	f.Set(gitlabtest.Settings{Free: true})
	number, _ := f.OpenChange(writer, "Add a thing")
	assert.Equal(t, "the approval holds", f.approval(t, number).Holds, true)
	f.StartThread(number)
	assert.Equal(t, "with a thread", f.approval(t, number), githost.Approval{Missing: "it has threads that are not resolved"})
	f.RequestChanges(number, reviewer)
	assert.Equal(t, "with an objection", f.approval(t, number), githost.Approval{Missing: "a reviewer has requested changes"})
}

func TestRequestIsFoundThoughItDidNotTouchItsMergeRequest(t *testing.T) {
	f := newFixture(t)
	number, _ := f.OpenChange(writer, "Add a thing")
	f.Set(gitlabtest.Settings{Ahead: 50 * time.Second})
	since := time.Now().Add(45 * time.Second)
	f.Ask(number, reviewer, githost.Land)
	assert.Equal(t, "requests", len(assert.Must(f.Host().Requests(t.Context(), since))), 1)
}

func TestEditedCommentIsNoRequest(t *testing.T) {
	f := newFixture(t)
	since := time.Now().Add(-time.Second)
	number, _ := f.OpenChange(writer, "Add a thing")
	f.Say(number, reviewer, "Not yet.")
	f.Set(gitlabtest.Settings{Ahead: 5 * time.Second})
	f.EditLastComment(number, "/land")
	assert.Equal(t, "requests", len(assert.Must(f.Host().Requests(t.Context(), since))), 0)
}

func TestCommentsAreFoundOnLaterPages(t *testing.T) {
	f := newFixture(t)
	since := time.Now().Add(-time.Second)
	number, head := f.OpenChange(writer, "Add a thing")
	comment := githost.Comment{Key: "queue", Text: githost.Text{Summary: "It waits."}}
	assert.Equal(t, "the error", f.Host().SetComment(t.Context(), number, comment), nil)
	f.Ask(number, reviewer, githost.Land)
	for range 230 {
		f.Say(number, stranger, "Any news?")
	}
	requests := assert.Must(f.Host().Requests(t.Context(), since))
	assert.Equal(t, "the request is found", len(requests) == 1 && requests[0].Head.Matches(head), true)
	comment.Summary = "It is tested."
	assert.Equal(t, "the error", f.Host().SetComment(t.Context(), number, comment), nil)
	assert.Equal(t, "the comments", f.Comments(number), []string{comment.Markdown()})
}

func TestUsersTextRunsNoQuickAction(t *testing.T) {
	f := newFixture(t)
	number, _ := f.OpenChange(writer, "Add a thing")
	comment := githost.Comment{Key: "queue", Text: githost.Text{Summary: "It is rejected.", Details: "Test\n```\n/close\n```"}}
	assert.Equal(t, "the error", f.Host().SetComment(t.Context(), number, comment), nil)
	assert.Equal(t, "the state", f.State(number), githost.Open)
	comment.Summary = "/close"
	assert.Equal(t, "the error", f.Host().SetComment(t.Context(), number, comment), nil)
	assert.Equal(t, "the state after a command outside the details", f.State(number), githost.Closed)
}

func TestStatusOfAForksCommit(t *testing.T) {
	f := newFixture(t)
	_, head := f.OpenChange(stranger, "Add a thing")
	for _, state := range []githost.StatusState{githost.Pending, githost.Success} {
		status := githost.Status{Commit: head, Context: "scheduler/try", State: state, URL: "https://ci.example.com/" + strings.Repeat("long", 70)}
		assert.Equal(t, "the error", f.Host().SetStatus(t.Context(), status), nil)
		assert.Equal(t, "the statuses", f.Statuses(head, status.Context), map[string]githost.Status{"refs/merge-requests/1/head": {State: state}})
	}
}

func TestStatusStaysInItsPipeline(t *testing.T) {
	f := newFixture(t)
	_, head := f.OpenChange(writer, "Add a thing")
	status := githost.Status{Commit: head, Context: "scheduler/try", State: githost.Success}
	assert.Equal(t, "the error", f.Host().SetStatus(t.Context(), status), nil)
	f.StartPipeline(head, "release")
	status.State = githost.Failure
	assert.Equal(t, "the error", f.Host().SetStatus(t.Context(), status), nil)
	assert.Equal(t, "the statuses", f.Statuses(head, status.Context), map[string]githost.Status{"topic-1": {State: githost.Failure}})
}

func TestMergedChangeIsNotClosedWhileGitLabIsBusy(t *testing.T) {
	f := newFixture(t)
	number, head := f.OpenChange(writer, "Add a thing")
	f.Set(gitlabtest.Settings{Busy: true})
	landing := githost.Landing{Number: number, Head: head, Commit: f.Land(number, false)}
	assert.Equal(t, "the error is temporary", githost.Is(f.Host().MarkLanded(t.Context(), landing), githost.Temporary), true)
	f.Set(gitlabtest.Settings{})
	assert.Equal(t, "the error", f.Host().MarkLanded(t.Context(), landing), nil)
	assert.Equal(t, "the state", f.State(number), githost.Merged)
}

func TestProposalIsNotAForksBranchOfTheSameName(t *testing.T) {
	f := newFixture(t)
	f.OpenChange(stranger, "Add a thing")
	proposal := githost.Proposal{Branch: "topic-1", Head: f.PushBranch("topic-1"), Target: "main", Title: strings.Repeat("Revert ", 50)}
	assert.Equal(t, "the head", assert.Must(f.Host().Propose(t.Context(), proposal)).Head, proposal.Head)
}

func TestBlockedMemberMayNotWrite(t *testing.T) {
	f := newFixture(t)
	f.Block(writer)
	for _, user := range []githost.User{writer, "reader", ""} {
		assert.Equal(t, string(user)+" can write", assert.Must(f.Host().CanWrite(t.Context(), user)), false)
	}
}

func TestSignedHook(t *testing.T) {
	f := newFixture(t)
	const secret = "whsec_c2lnbmluZy10b2tlbi1mb3ItdGVzdHM="
	number, _ := f.OpenChange(writer, "Add a thing")
	ask := func() { f.Ask(number, writer, githost.Land) }
	header, body := f.Hook(secret, ask)
	assert.Equal(t, "the hint", assert.Must(f.Host().ParseHook(secret, header, body)), githost.Hint{Change: number})
	refused := func(what string, header http.Header, body []byte) {
		_, err := f.Host().ParseHook(secret, header, body)
		assert.Equal(t, what+" is refused", errors.Is(err, githost.ErrBadSignature), true)
	}
	refused("another body", header, append(body, ' '))
	refused("the token in place of a signature", http.Header{"X-Gitlab-Token": {secret}}, body)
	f.Set(gitlabtest.Settings{Ahead: -time.Hour})
	header, body = f.Hook(secret, ask)
	refused("an old request", header, body)
}

func TestEventsGiveHints(t *testing.T) {
	for body, want := range map[string]githost.Hint{
		`{"object_kind": "push", "ref": "refs/heads/main"}`:                          {Refs: true},
		`{"object_kind": "tag_push", "ref": "refs/tags/v1"}`:                         {Refs: true},
		`{"object_kind": "merge_request", "object_attributes": {"id": 9, "iid": 2}}`: {Refs: true, Change: 2},
		`{"object_kind": "note", "issue": {"iid": 2}}`:                               {},
		`{"object_kind": "pipeline", "object_attributes": {"iid": 2}}`:               {},
	} {
		hint := assert.Must(newHost("http://127.0.0.1", "").ParseHook("secret", http.Header{"X-Gitlab-Token": {"secret"}}, []byte(body)))
		assert.Equal(t, body, hint, want)
	}
}

func TestRateLimit(t *testing.T) {
	f := newFixture(t)
	f.Set(gitlabtest.Settings{RetryAfter: 10 * time.Minute})
	_, err := f.Host().Change(t.Context(), 1)
	assert.Equal(t, "it is a rate limit", githost.Is(err, githost.RateLimited), true)
	assert.Equal(t, "the wait", time.Until(githost.RetryAt(err)).Round(5*time.Minute), 10*time.Minute)
}

func TestAnswerThatIsNotGitLabs(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>Sign in</html>")) }))
	defer server.Close()
	approval, err := newHost(server.URL, "token").Approval(t.Context(), githost.Change{Number: 1})
	assert.Error(t, "the approval", err, "read the approvals of merge request !1")
	assert.Equal(t, "it holds", approval.Holds, false)
}
