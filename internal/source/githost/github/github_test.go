package github_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/internal/source/githost/github"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/githubtest"
	"github.com/scheduler/scheduler/types"
)

const (
	writer   = githosttest.Writer
	reviewer = githosttest.Reviewer
)

type fixture struct {
	*githubtest.Repo
	// appKey is nil if the host under test has a token.
	appKey []byte
}

func newHost(handler http.Handler, token string, appKey []byte) *github.Host {
	options := github.Options{
		APIURL: "https://api.github.test", Repository: githubtest.Name, AppID: githubtest.AppID, AppKey: appKey,
		Limits: github.WithoutPauses(), Log: slog.New(slog.DiscardHandler), Transport: githubtest.Transport{Handler: handler},
	}
	if appKey == nil {
		options.Token = func() string { return token }
	}
	return assert.Must(github.New(options))
}

func (f fixture) Host() githost.Host              { return newHost(f, githubtest.Token, f.appKey) }
func (f fixture) HostThatOnlyReads() githost.Host { return newHost(f, githubtest.ReaderToken, nil) }

// HostWithBadToken talks to a GitHub that knows neither the token nor the App.
func (f fixture) HostWithBadToken() githost.Host {
	return newHost(githubtest.New(githubtest.Name, "renewed"), githubtest.Token, f.appKey)
}

func (f fixture) Status(commit types.CommitID, context string) githost.Status {
	if f.appKey == nil {
		status := f.Repo.Status(commit, context)
		return githost.Status{State: githost.StatusState(status.State), Description: status.Description, URL: status.TargetURL}
	}
	runs := f.CheckRuns(commit, context)
	run := runs[len(runs)-1]
	return githost.Status{State: githost.StatusState(cmp.Or(run.GetConclusion(), "pending")), Description: run.Output.GetTitle(), URL: run.GetDetailsURL()}
}

func (f fixture) Hook(secret string, act func()) (http.Header, []byte) {
	act()
	return f.CommentHook(secret)
}

func TestContractWithAToken(t *testing.T) {
	githosttest.Run(t, githosttest.Traits{}, func(t *testing.T) githosttest.Fixture { return fixture{Repo: githubtest.NewRepo(t, nil)} })
}

func TestContractAsAnApp(t *testing.T) {
	githosttest.Run(t, githosttest.Traits{}, func(t *testing.T) githosttest.Fixture {
		repo := githubtest.NewRepo(t, nil)
		return fixture{repo, repo.InstallApp("write")}
	})
}

func TestApprovalsOfEarlierCommitsNeverCount(t *testing.T) {
	repo := githubtest.NewRepo(t, nil)
	host := newHost(repo, githubtest.Token, nil)
	number, _ := repo.OpenChange(githosttest.Stranger, "Add a thing")
	repo.Approve(number, reviewer)
	repo.Push(number)
	repo.Approve(number, writer)
	change := assert.Must(host.Change(t.Context(), number))
	for rules, missing := range map[githubtest.Rules]string{
		{Approvals: 1}:                            "",
		{Approvals: 2}:                            "has 1 of the 2 approvals",
		{Approvals: 1, CodeOwner: reviewer}:       "reviewer has approved another commit",
		{Approvals: 1, CodeOwner: githubtest.Bot}: "needs another review",
		{CodeOwner: githubtest.Bot}:               "does not say",
	} {
		for _, rules.Ruleset = range []bool{false, true} {
			repo.SetRules(rules)
			approval := assert.Must(host.Approval(t.Context(), change))
			if approval.Holds != (missing == "") || !strings.Contains(approval.Missing, missing) {
				t.Errorf("%+v: got %+v, want %q", rules, approval, missing)
			}
			assert.Equal(t, "approvals are required", assert.Must(host.RequiresApproval(t.Context(), "main")), true)
		}
	}
	repo.SetRules(githubtest.Rules{Approvals: 1})
	_, err := newHost(repo, githubtest.ReaderToken, nil).Approval(t.Context(), change)
	assert.Error(t, "rules that cannot be read", err, "cannot read the protection of main")
	repo.SetRules(githubtest.Rules{})
	repo.Review(number, reviewer, "CHANGES_REQUESTED")
	assert.Equal(t, "without rules", assert.Must(host.Approval(t.Context(), change)).Missing, "changes were requested by reviewer")
}

func TestARequestNamesNoHeadThatIsInDoubt(t *testing.T) {
	repo := githubtest.NewRepo(t, nil)
	heads := func() (heads []githost.CommitPrefix) {
		for _, request := range assert.Must(newHost(repo, githubtest.Token, nil).Requests(t.Context(), time.Now().Add(-time.Minute))) {
			heads = append(heads, request.Head)
		}
		return heads
	}
	number, first := repo.OpenChange(githosttest.Stranger, "Add a thing")
	repo.Say(number, writer, "Looks odd.")
	repo.EditLastComment("/land")
	repo.Ask(number, writer, githost.Land)
	repo.Ask(number, writer, githost.Land)
	repo.HoldClock()
	repo.Push(number)
	assert.Equal(t, "with a push in the second of the last request", heads(), []githost.CommitPrefix{githost.CommitPrefix(first), ""})
	repo.HideFork()
	repo.Say(number, writer, "/land 0123456789ab")
	assert.Equal(t, "with a private fork", heads(), []githost.CommitPrefix{"", "", "0123456789ab"})
}

func TestACheckRunKeepsWithinGitHubsLimits(t *testing.T) {
	api := githubtest.New(githubtest.Name, "t")
	host := newHost(api, "", api.InstallApp("write"))
	status := githost.Status{Commit: "c", Context: "ci", State: githost.Pending, Description: "Testing"}
	for i := range 500 {
		status.Failures = append(status.Failures, githost.FailedTest{
			Task: "test", Name: types.TestName(fmt.Sprint("Test", i)), Message: strings.Repeat("@all ```", 100), Path: "a_test.go",
		})
	}
	for _, status.State = range []githost.StatusState{githost.Pending, githost.Failure, githost.Pending} {
		assert.Equal(t, "setting "+string(status.State), host.SetStatus(t.Context(), status), nil)
	}
	runs := api.CheckRuns("c", "ci")
	assert.Equal(t, "runs", len(runs), 2)
	assert.Equal(t, "annotations of each", []int{len(runs[0].Output.Annotations), len(runs[1].Output.Annotations)}, []int{50, 0})
	assert.Equal(t, "the summary counts the rest", strings.HasSuffix(runs[0].Output.GetSummary(), " more tests have failed."), true)
}

func TestAnAppRenewsItsTokenAndFindsANewInstallation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := githubtest.New(githubtest.Name, "t")
		host := newHost(api, "", api.InstallApp("write"))
		set := func() error {
			return host.SetStatus(t.Context(), githost.Status{Commit: "c", Context: "ci", State: githost.Success, Description: "Passed"})
		}
		assert.Equal(t, "at first", set(), nil)
		time.Sleep(2 * time.Hour)
		assert.Equal(t, "after the token has expired", set(), nil)
		api.InstallApp("write")
		assert.Equal(t, "the old installation's token is refused", githost.Is(set(), githost.Unauthenticated), true)
		assert.Equal(t, "the next try", set(), nil)

		assert.Error(t, "the right to set statuses", newHost(api, "", api.InstallApp("read")).CheckRights(t.Context(), githost.Needs{})[1].Err, `may not write "Checks"`)
	})
	_, err := github.New(github.Options{AppKey: []byte("a secret that is no key")})
	assert.Error(t, "a wrong key", err, "must be an RSA private key")
}

func TestARerunIsOnlyForOurAppAndRepository(t *testing.T) {
	repo := githubtest.NewRepo(t, nil)
	host := newHost(repo, "", repo.InstallApp("write"))
	assert.Equal(t, "setting", host.SetStatus(t.Context(), githost.Status{Commit: "c", Context: "ci/try", State: githost.Failure, Description: "No", RerunToken: "refs/x"}), nil)
	run := repo.CheckRuns("c", "ci/try")[0]
	parse := func() *githost.Rerun {
		header, body := repo.RerunHook("s", run, writer)
		return assert.Must(host.ParseHook("s", header, body)).Rerun
	}
	assert.Equal(t, "ours", parse(), &githost.Rerun{Commit: "c", Context: "ci/try", Token: "refs/x", By: writer})
	repo.Rename("team/other")
	assert.Equal(t, "another repository's", parse(), nil)
	repo.Rename(githubtest.Name)
	run.App = nil
	assert.Equal(t, "another App's", parse(), nil)
}

func TestAnEnterpriseServerHasGraphQLBesideItsAPI(t *testing.T) {
	repo, mux := githubtest.NewRepo(t, nil), http.NewServeMux()
	mux.Handle("GET /api/v3/", http.StripPrefix("/api/v3", repo))
	mux.Handle("POST /api/graphql", http.StripPrefix("/api", repo))
	host := assert.Must(github.New(github.Options{
		APIURL: "https://git.test/api/v3", Repository: githubtest.Name, Token: func() string { return githubtest.Token }, Transport: githubtest.Transport{Handler: mux},
	}))
	number, _ := repo.OpenChange(writer, "Add a thing")
	assert.Equal(t, "the approval", assert.Must(host.Approval(t.Context(), assert.Must(host.Change(t.Context(), number)))).Holds, true)
}
