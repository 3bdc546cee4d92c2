package gitea_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/gitea"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/giteatest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

const (
	writer   = githosttest.Writer
	reviewer = githosttest.Reviewer
	owner    = giteatest.Admin
)

type fixture struct {
	*giteatest.Repo
	t *testing.T
}

func (f fixture) hostWith(token string) githost.Host {
	return gitea.New(gitea.Options{URL: f.URL, Repository: f.FullName(), Token: func() string { return token }})
}

func (f fixture) Host() githost.Host             { return f.hostWith(f.NewBotToken(f.t)) }
func (f fixture) HostWithBadToken() githost.Host { return f.hostWith("expired") }

func (f fixture) HostThatOnlyReads() githost.Host {
	return f.hostWith(f.NewToken(f.t, string(githosttest.Stranger), sdk.AccessTokenScopeAll))
}

func (f fixture) Hook(secret string, act func()) (header http.Header, body []byte) {
	arrived := make(chan struct{})
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Gitea-Event") == "issue_comment" {
			header, body = r.Header, assert.Must(io.ReadAll(r.Body))
			close(arrived)
		}
	}))
	defer receiver.Close()
	f.AddWebhook(receiver.URL, secret)
	act()
	proctest.Eventually(f.t, "the webhook is called", func() bool {
		select {
		case <-arrived:
			return true
		default:
			return false
		}
	})
	return header, body
}

func TestOnARealGitea(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts Gitea")
	}
	server := giteatest.Start(t)
	server.AddTeam(t)
	newFixture := func(t *testing.T) fixture {
		t.Parallel()
		return fixture{server.NewRepo(t, nil), t}
	}
	githosttest.Run(t, githosttest.Traits{}, func(t *testing.T) githosttest.Fixture {
		f := newFixture(t)
		f.AllowManualMerge(true)
		return f
	})
	for name, test := range map[string]func(*testing.T, fixture){
		"MergedOrClosed": testMergedOrClosed, "OddRequests": testOddRequests, "RequestedChanges": testRequestedChanges, "Scopes": testScopes,
	} {
		t.Run(name, func(t *testing.T) { test(t, newFixture(t)) })
	}
}

func testMergedOrClosed(t *testing.T, f fixture) {
	host := f.Host()
	for allowed, want := range map[bool]githost.State{true: githost.Merged, false: githost.Closed} {
		f.AllowManualMerge(allowed)
		number, head := f.OpenChange(writer, "Add a thing")
		commit := f.Land(number, true)
		assert.Equal(t, "marking", host.MarkLanded(t.Context(), githost.Landing{Number: number, Head: head, Commit: commit}), nil)
		assert.Equal(t, "the state", assert.Must(host.Change(t.Context(), number)).State, want)
		assert.Equal(t, "a comment links to the commit", strings.Contains(strings.Join(f.Comments(number), ""), "/commit/"+string(commit)), !allowed)
	}
}

// A label on the pull request, a forced push, a command on an issue, and a comment that is edited into a command.
func testOddRequests(t *testing.T, f fixture) {
	admin := f.As(owner)
	number, first := f.OpenChange(githosttest.Stranger, "Add a thing")
	label, _, err := admin.CreateLabel(owner, f.Name, sdk.CreateLabelOption{Name: "bug", Color: "#ff0000"})
	assert.Equal(t, "creating a label", err, nil)
	_, _, err = admin.AddIssueLabels(owner, f.Name, int64(number), sdk.IssueLabelsOption{Labels: []int64{label.ID}})
	assert.Equal(t, "adding the label", err, nil)
	issue, _, err := admin.CreateIssue(owner, f.Name, sdk.CreateIssueOption{Title: "It is broken"})
	assert.Equal(t, "creating an issue", err, nil)
	f.Ask(githost.Number(issue.Index), writer, githost.Land)
	talk, _, err := f.As(string(reviewer)).CreateIssueComment(owner, f.Name, int64(number), sdk.CreateIssueCommentOption{Body: "Looks odd."})
	assert.Equal(t, "commenting", err, nil)
	proctest.Eventually(t, "Gitea's clock shows the next second", func() bool { return time.Since(talk.Created) > time.Second })
	_, _, err = admin.EditIssueComment(owner, f.Name, talk.ID, sdk.EditIssueCommentOption{Body: "/land"})
	assert.Equal(t, "editing somebody else's comment", err, nil)
	f.Ask(number, writer, githost.Land)
	second := f.Amend(number)
	f.Ask(number, writer, githost.Land)
	f.Say(number, writer, "/land "+string(first))

	requests := assert.Must(f.Host().Requests(t.Context(), time.Now().Add(-time.Hour)))
	assert.Equal(t, "requests", len(requests), 3)
	assert.Equal(t, "the first is for the new head", requests[0].Head.Matches(second), false)
	assert.Equal(t, "the second is for the new head", requests[1].Head.Matches(second), true)
	assert.Equal(t, "the third is for the commit that it names", requests[2].Head.Matches(first), true)
	assert.Equal(t, "later requests", len(assert.Must(f.Host().Requests(t.Context(), time.Now().Add(time.Hour)))), 0)
}

func testRequestedChanges(t *testing.T, f fixture) {
	host := f.Host()
	f.RequireApproval()
	number, _ := f.OpenChange(writer, "Add a thing")
	missing := func() string {
		return assert.Must(host.Approval(t.Context(), assert.Must(host.Change(t.Context(), number)))).Missing
	}
	f.Approve(number, owner)
	f.Review(number, githosttest.Stranger, sdk.ReviewStateRequestChanges)
	assert.Equal(t, "after a stranger's objection", missing(), "")
	f.Review(number, reviewer, sdk.ReviewStateRequestChanges)
	f.Review(number, reviewer, sdk.ReviewStateComment)
	assert.Equal(t, "after a reviewer's objection", missing(), "changes were requested by reviewer")
	f.Approve(number, reviewer)
	assert.Equal(t, "after it is withdrawn", missing(), "")
}

func testScopes(t *testing.T, f fixture) {
	missing := func(user string, scopes ...sdk.AccessTokenScope) (rights []githost.Right) {
		for _, check := range f.hostWith(f.NewToken(t, user, scopes...)).CheckRights(t.Context(), githost.Needs{Targets: []string{"main"}}) {
			if check.Err != nil || check.Warning != "" {
				rights = append(rights, check.Right)
			}
		}
		return rights
	}
	f.RequireApproval()
	assert.Equal(t, "a token that reads", missing(giteatest.Bot, "read:repository", "read:issue", "read:user"),
		[]githost.Right{githost.RightStatus, githost.RightComment})
	assert.Equal(t, "an account that is no administrator", missing(string(writer), sdk.AccessTokenScopeAll), []githost.Right{githost.RightMembers, githost.RightPush})
}
