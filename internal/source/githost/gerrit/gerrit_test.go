package gerrit_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/gerrit"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gerrittest"
	"github.com/scheduler/scheduler/types"
)

const writer, reviewer, stranger = githosttest.Writer, githosttest.Reviewer, githosttest.Stranger

type fixture struct{ *gerrittest.Server }

func newFixture(t *testing.T) fixture {
	t.Parallel()
	return fixture{gerrittest.New(t, nil)}
}

func newHost(url, user, password, writers string) githost.Host {
	return assert.Must(gerrit.New(gerrit.Options{
		URL: url, Repository: gerrittest.Project, User: user, Token: func() string { return password },
		StatusLabel: gerrittest.Verified, QueueLabel: gerrittest.CommitQueue, Writers: writers,
	}))
}

func (f fixture) Host() githost.Host {
	return newHost(f.URL, gerrittest.User, gerrittest.Password, gerrittest.Writers)
}

func (f fixture) HostWithBadToken() githost.Host {
	return newHost(f.URL, gerrittest.User, "expired", gerrittest.Writers)
}

func (f fixture) HostThatOnlyReads() githost.Host {
	return newHost(f.URL, gerrittest.Reader, gerrittest.Password, gerrittest.Writers)
}

func (f fixture) missing(t *testing.T, number githost.Number) string {
	approval := assert.Must(f.Host().Approval(t.Context(), assert.Must(f.Host().Change(t.Context(), number))))
	assert.Equal(t, "the approval holds", approval.Holds, approval.Missing == "")
	return approval.Missing
}

func (f fixture) requests(t *testing.T) []githost.Request {
	return assert.Must(f.Host().Requests(t.Context(), time.Now().Add(-time.Hour)))
}

func (f fixture) setStatus(t *testing.T, commit types.CommitID, context string, state githost.StatusState) {
	assert.Equal(t, "the error", f.Host().SetStatus(t.Context(), githost.Status{Commit: commit, Context: context, State: state, Description: "Jobs"}), nil)
}

func TestContract(t *testing.T) {
	traits := githosttest.Traits{CannotEditComments: true, HookSecretIsSentPlain: true, ProposalIsCopied: true}
	githosttest.Run(t, traits, func(t *testing.T) githosttest.Fixture { return newFixture(t) })
}

func TestCopiedVotesCountForNothing(t *testing.T) {
	f := newFixture(t)
	f.RequireApproval()
	number, first := f.OpenChange(writer, "Add a thing")
	f.Approve(number, reviewer)
	f.Ask(number, reviewer, githost.Land)
	f.Rebase(number, writer)
	const copied = "its vote on Code-Review was given on an earlier patch set, and must be given again"
	assert.Equal(t, "what is missing", f.missing(t, number), copied)
	requests := f.requests(t)
	assert.Equal(t, "the one request is for the first patch set", len(requests) == 1 && requests[0].Head.Matches(first), true)

	f.Say(number, reviewer, "Code-Review+2")
	f.Approve(number, writer)
	assert.Equal(t, "what is missing after the uploader's own vote", f.missing(t, number), copied)
	f.Approve(number, reviewer)
	assert.Equal(t, "what is missing after the vote is given again", f.missing(t, number), "")
}

func TestChangeOnAnUnlandedChangeIsNotApproved(t *testing.T) {
	f := newFixture(t)
	below, parent := f.OpenChange(stranger, "Add what nobody has reviewed")
	number, _ := f.OpenChangeOn(writer, "Add a thing", parent)
	assert.Equal(t, "what is missing", f.missing(t, number), "it is built on commit "+string(parent[:12])+", which is not on main: land that first, or rebase")
	f.Land(below, false)
	assert.Equal(t, "what is missing once that has landed", f.missing(t, number), "")

	number, _ = f.OpenChangeOn(writer, "Add another thing", f.PushBranch("experiment"))
	assert.Equal(t, "a change on another branch's commit is held up", f.missing(t, number) != "", true)
}

func TestOnlyOthersVotesOnOurLabelHoldUpAChange(t *testing.T) {
	f := newFixture(t)
	number, head := f.OpenChange(writer, "Add a thing")
	f.setStatus(t, head, "scheduler/try", githost.Failure)
	assert.Equal(t, "what is missing", f.missing(t, number), "")
	f.Vote(number, reviewer, gerrittest.Verified, -1)
	assert.Equal(t, "what is missing after an objection", f.missing(t, number), `it does not meet the submit requirement "Verified"`)
}

func TestOnlyTheHighestVoteIsARequest(t *testing.T) {
	f := newFixture(t)
	number, _ := f.OpenChange(writer, "Add a thing")
	f.Vote(number, writer, gerrittest.CommitQueue, 1)
	f.Say(number, writer, "Patch Set 1: Commit-Queue+2")
	assert.Equal(t, "requests", len(f.requests(t)), 0)

	f.Ask(number, writer, githost.Land)
	f.Vote(number, reviewer, gerrittest.CommitQueue, 1)
	f.Ask(number, reviewer, githost.Cancel)
	f.Approve(number, writer)
	f.Say(number, reviewer, "Removed Commit-Queue+2 by writer")
	f.Vote(number, writer, gerrittest.CommitQueue, 1)
	f.Ask(number, writer, githost.Land)
	f.DeleteVote(number, reviewer, writer, gerrittest.CommitQueue)
	var requests []string
	for _, request := range f.requests(t) {
		requests = append(requests, string(request.Author)+": "+string(request.Action))
	}
	assert.Equal(t, "the requests", requests, []string{"writer: land", "writer: cancel", "writer: land", "reviewer: cancel"})
}

func TestRequestsAreFoundOnLaterPages(t *testing.T) {
	f := newFixture(t)
	f.Set(gerrittest.Settings{QueryLimit: 2})
	for range 5 {
		number, _ := f.OpenChange(writer, "Add a thing")
		f.Ask(number, writer, githost.Land)
	}
	assert.Equal(t, "requests", len(f.requests(t)), 5)
}

func TestNameOfAnotherAccountGivesNoRight(t *testing.T) {
	f := newFixture(t)
	number, _ := f.OpenChange(gerrittest.Impostor, "Add a thing")
	f.Ask(number, gerrittest.Impostor, githost.Land)
	for _, user := range []githost.User{f.requests(t)[0].Author, "Committer", "self", ""} {
		assert.Equal(t, string(user)+" can write", assert.Must(f.Host().CanWrite(t.Context(), user)), false)
	}
}

func TestWriters(t *testing.T) {
	f := newFixture(t)
	for writers, want := range map[string]bool{gerrittest.WritersUUID: true, "global:Registered-Users": true, "others": false, "": false} {
		can, err := newHost(f.URL, gerrittest.User, gerrittest.Password, writers).CanWrite(t.Context(), writer)
		assert.Equal(t, "a member of "+writers, assert.Must(can, err), want)
	}
	number, _ := f.OpenChange(writer, "Add a thing")
	f.Rebase(number, stranger)
	assert.Equal(t, "a stranger's patch set on a writer's change is a stranger's", assert.Must(f.Host().Change(t.Context(), number)).Stranger, true)
	f.Rebase(number, writer)
	assert.Equal(t, "and stays so when a writer rebases it", assert.Must(f.Host().Change(t.Context(), number)).Stranger, true)
}

func TestVoteIsThatOfTheWorstStatus(t *testing.T) {
	f := newFixture(t)
	number, head := f.OpenChange(writer, "Add a thing")
	want := func(when string, state githost.StatusState) {
		t.Helper()
		assert.Equal(t, "the vote "+when, f.Status(head, "scheduler/try").State, state)
	}
	f.setStatus(t, head, "scheduler/try-merge", githost.Failure)
	f.SayWithTag(number, stranger, "scheduler/try-merge: success", "autogenerated:scheduler:status:scheduler/try-merge")
	f.setStatus(t, head, "scheduler/try", githost.Success)
	want("beside a failure", githost.Failure)
	f.setStatus(t, head, "scheduler/try-merge", githost.Pending)
	want("beside a pending status", githost.Pending)
	f.setStatus(t, head, "scheduler/try-merge", githost.Success)
	want("when both have passed", githost.Success)
	f.setStatus(t, head, "scheduler"+githost.QueueSuffix, githost.Errored)
	want("after the change has left the queue", githost.Success)

	earlier := head
	head = f.Rebase(number, writer)
	f.setStatus(t, head, "scheduler/try", githost.Pending)
	want("that was copied to a patch set that is being tried", githost.Pending)
	f.setStatus(t, earlier, "scheduler/try", githost.Success)
	want("after a late result of an earlier patch set", githost.Pending)
}

func TestStatusOfACommitWithoutAnOpenChangeIsLeftOut(t *testing.T) {
	f := newFixture(t)
	number, head := f.OpenChange(writer, "Add a thing")
	for _, commit := range []types.CommitID{f.Land(number, false), head} {
		f.setStatus(t, commit, "scheduler", githost.Failure)
		assert.Equal(t, "the status", f.Status(commit, "scheduler"), githost.Status{})
	}
}

func TestChangeThatGerritDidNotCloseIsAbandonedWithALink(t *testing.T) {
	f := newFixture(t)
	f.Set(gerrittest.Settings{IgnoreChangeIDs: true})
	number, head := f.OpenChange(writer, "Add a thing")
	landing := githost.Landing{Number: number, Head: head, Commit: f.Land(number, true)}
	for range 2 {
		assert.Equal(t, "the error", f.Host().MarkLanded(t.Context(), landing), nil)
	}
	assert.Equal(t, "the state", f.State(number), githost.Closed)
	comments := f.Comments(number)
	assert.Equal(t, "it has one link", len(comments) == 1 && strings.Contains(comments[0], string(landing.Commit)), true)

	number, head = f.OpenChange(writer, "Add another thing")
	landing = githost.Landing{Number: number, Head: head, Commit: f.Land(number, true)}
	f.Push(number)
	assert.Equal(t, "the error", f.Host().MarkLanded(t.Context(), landing), nil)
	assert.Equal(t, "the state of a change with a newer patch set", f.State(number), githost.Open)
}

func TestRights(t *testing.T) {
	f := newFixture(t)
	outcomes := func(host githost.Host) map[githost.Right]string {
		found := map[githost.Right]string{}
		for _, check := range host.CheckRights(t.Context(), githost.Needs{Targets: []string{"main"}, Propose: true}) {
			if check.Err != nil {
				found[check.Right] = "missing"
			} else if check.Unproven {
				found[check.Right] = "unproven"
			}
		}
		return found
	}
	assert.Equal(t, "without a change", outcomes(f.Host()), map[githost.Right]string{githost.RightStatus: "unproven", githost.RightPush: "unproven"})
	f.OpenChange(writer, "Add a thing")
	f.Set(gerrittest.Settings{ViewAccess: true})
	assert.Equal(t, "with all rights", outcomes(f.Host()), map[githost.Right]string{})
	f.Set(gerrittest.Settings{ViewAccess: true, HideWriters: true})
	assert.Equal(t, "as a reader", outcomes(f.HostThatOnlyReads()), map[githost.Right]string{
		githost.RightStatus: "missing", githost.RightMembers: "missing", githost.RightPush: "missing", githost.RightPropose: "missing",
	})
}

func TestEventsGiveHints(t *testing.T) {
	request := &http.Request{Header: http.Header{}}
	request.SetBasicAuth("gerrit", "secret")
	for body, want := range map[string]githost.Hint{
		`{"type": "patchset-created", "change": {"project": "tools/app", "number": 2}}`:                    {Refs: true, Change: 2},
		`{"type": "patchset-created", "change": {"project": "other", "number": 2}}`:                        {},
		`{"type": "ref-updated", "refUpdate": {"project": "tools/app", "refName": "refs/heads/main"}}`:     {Refs: true},
		`{"type": "ref-updated", "refUpdate": {"project": "tools/app", "refName": "refs/changes/2/meta"}}`: {},
	} {
		assert.Equal(t, body, assert.Must(newHost("http://127.0.0.1", "", "", "").ParseHook("secret", request.Header, []byte(body))), want)
	}
}

func TestRefusalHasGerritsWords(t *testing.T) {
	f := newFixture(t)
	f.Set(gerrittest.Settings{OverQuota: true})
	_, err := f.Host().Change(t.Context(), 101)
	assert.Error(t, "a call over the quota", err, "429 Too Many Requests: Exceeded rate limit")
	assert.Equal(t, "it is a rate limit with a time", githost.Is(err, githost.RateLimited) && githost.RetryAt(err).After(time.Now()), true)
}

func TestAnswerThatIsNotGerrits(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>Sign in</html>")) }))
	host := newHost(server.URL, "user", "password", "writers")
	assert.Error(t, "a page in place of JSON", host.CheckRights(t.Context(), githost.Needs{})[0].Err, "not from Gerrit's API")
	server.Close()
	_, err := host.Change(t.Context(), 1)
	assert.Error(t, "a server that is away", err, server.URL)
	assert.Equal(t, "it is temporary, and names no other host", githost.Is(err, githost.Temporary) && !strings.Contains(err.Error(), ".invalid"), true)
}
