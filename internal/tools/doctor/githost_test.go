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
