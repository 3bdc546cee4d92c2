package doctor

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/testing/githubtest"
)

func TestGitHubIsAskedForTheRepository(t *testing.T) {
	api := githubtest.New("team/old", "good")
	api.Rename("team/app")
	gitHub := httptest.NewServer(api)
	defer gitHub.Close()
	// This server has another port, and so must not pass the token on to the first.
	elsewhere := httptest.NewServer(http.RedirectHandler(gitHub.URL+"/repos/team/app", http.StatusMovedPermanently))
	defer elsewhere.Close()
	for _, c := range []struct {
		url, repository, token string
		status                 Status
		found                  string
	}{
		{gitHub.URL, "team/app", "good\n", OK, "can see"},
		{gitHub.URL, "team/old", "good", Warning, "renamed to team/app"},
		{gitHub.URL, "team/app", "expired", Failed, "401"},
		{gitHub.URL, "team/typo", "good", Failed, "404"},
		{gitHub.URL, "team/app", "", Failed, "unset or empty"},
		{elsewhere.URL, "team/app", "good", Failed, "not followed"},
	} {
		t.Setenv("TEST_TOKEN", c.token)
		settings := &config.Host{Kind: config.GitHub, URL: c.url, Repository: c.repository, Token: document.Secret{Env: "TEST_TOKEN"}}
		checks := hostChecks(service.Options{Config: &config.Config{Repos: []config.Repo{{}, {Host: settings}}}})
		if got := checks[0].run(t.Context()); got.Status != c.status || !strings.Contains(got.Found, c.found) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestAQueueNeedsFurtherRights(t *testing.T) {
	repo := githubtest.NewRepo(t, nil)
	repo.RequireApproval()
	gitHub := httptest.NewServer(repo)
	defer gitHub.Close()
	examine := func(token string) Finding {
		t.Setenv("TEST_TOKEN", token)
		return checkHost(t.Context(), config.Repo{
			Queue: &config.Queue{Branches: []string{"main"}},
			Host:  &config.Host{Kind: config.GitHub, URL: gitHub.URL, Repository: githubtest.Name, Token: document.Secret{Env: "TEST_TOKEN"}},
		})
	}
	if got := examine(githubtest.Token); got.Status != OK || !strings.Contains(got.Found, "read the rules for approvals (main); the host does not tell whether it may push (main)") {
		t.Errorf("with all rights: got %+v", got)
	}
	got := examine(githubtest.ReaderToken)
	for _, right := range []string{"set statuses", "comment on and close changes", "see who may write", "read the rules for approvals (main)"} {
		if got.Status != Failed || !strings.Contains(got.Found, "to "+right+": ") {
			t.Errorf("a reader's right to %s: got %+v", right, got)
		}
	}
}
