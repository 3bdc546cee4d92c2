package doctor

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/slacktest"
)

func TestSlackIsAskedWithoutAMessage(t *testing.T) {
	workspace := slacktest.New("/hush")
	slack, gone := httptest.NewServer(workspace), httptest.NewServer(workspace)
	defer slack.Close()
	gone.Close()
	for _, c := range []struct {
		url    string
		status Status
		found  string
	}{
		{" " + slack.URL + "/hush\n", OK, "knows"},
		{slack.URL + "/hushed", Failed, "no_service"},
		{gone.URL + "/hush", Failed, "refused"},
		{"http://slack.test/hush", Failed, "starts with https://"},
		{"hush", Failed, "starts with https://"},
		{"", Failed, "unset or empty"},
	} {
		t.Setenv("TEST_URL", c.url)
		checks := slackChecks(service.Options{Config: &config.Config{Slack: []config.Slack{{URL: document.Secret{Env: "TEST_URL"}}}}})
		if got := checks[0].run(t.Context()); got.Status != c.status || !strings.Contains(got.Found, c.found) || strings.Contains(got.Found, "hush") {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
	assert.Equal(t, "messages", len(workspace.Messages("/hush")), 0)
}
