package notify

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/planner/measure"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/slacktest"
	"github.com/scheduler/scheduler/types"
)

const slackPath = "/services/T0/B0/hushHushHush"

// slackTransport answers requests without a network, which synctest's clock needs.
type slackTransport struct{ http.Handler }

func (h slackTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w.Result(), nil
}

// tellSlack delivers events to two routes or one, and returns the log. usersText is every commit's subject and author,
// and every test's message.
func tellSlack(t *testing.T, slack http.Handler, names []string, usersText string, events ...Event) string {
	var log bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
		defer store.Close()
		options := Options{
			BaseURL: "https://ci.test", DB: store, Log: slog.New(slog.NewTextHandler(&log, nil)), Transport: slackTransport{slack},
			Message: func(context.Context, types.TaskID, []types.TestName) string { return usersText },
			Describe: func(context.Context, types.Repo, types.CommitID) repo.Description {
				return repo.Description{Subject: usersText, Author: usersText}
			},
		}
		for _, name := range names {
			options.Slack = append(options.Slack, Slack{Name: name, URL: "https://slack.test" + slackPath})
		}
		o, notices := New(options), map[string]*db.Notice{}
		for _, e := range events {
			for _, notice := range o.Announce(e) {
				notices[fmt.Sprintf("%03d", len(notices))] = notice
			}
		}
		assert.Equal(t, "the URL is stored", strings.Contains(marshal(notices), "hush"), false)
		o.Send(notices)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		o.Run(ctx)
	})
	assert.Equal(t, "the URL is logged", strings.Contains(log.String(), "hush"), false)
	return log.String()
}

// everyEvent returns an event of each kind, in which all names are one text.
func everyEvent(name string) (events []Event) {
	task, tests, commits := types.TaskName(name), []types.TestName{types.TestName(name)}, []types.CommitID{"0123456789"}
	for _, kind := range EventTypes() {
		e := Event{Type: kind, Repo: types.Repo(name), Branch: name}
		switch kind {
		case CulpritFound, CulpritRetracted:
			e.Culprit, e.Evidence = &planner.Culprit{Task: task, Tests: tests, Commits: commits}, "attempt"
		case FlakinessFound, FlakinessRetracted:
			e.Shift = &planner.Shift{Task: task, Tests: tests, Commits: commits}
		case OutageBegan, OutageEnded:
			e.Outage = &planner.Outage{Task: task}
		case MeasureStepped:
			e.Step = &measure.Step{Task: task, Commits: commits, Before: 1, After: 2}
		case JobFailing, JobFixed, TryFinished:
			e.Job = &types.Job{Name: types.JobName(name), Status: types.JobFailure, Detail: name}
		default:
			e.Summary = name
		}
		events = append(events, e)
	}
	return events
}

func TestUsersTextStaysTextInSlack(t *testing.T) {
	const markup = "<!channel> <@U1> <https://a.test|b> https://c.test @here #general *d* _e_ ~f~ `g` :tada: &lt;!here&gt;"
	for _, text := range []string{markup, "|x> <!here", strings.Repeat("<", 5000), strings.Repeat("🙂&\n", 5000), "\x1b\u202e\x00\xff", " \n", ""} {
		slack := slacktest.New(slackPath)
		log := tellSlack(t, slack, []string{"team"}, text, everyEvent(text)...)
		messages := slack.Messages(slackPath)
		assert.Equal(t, "messages that Slack took; "+log, len(messages), len(EventTypes()))
		for _, m := range messages {
			for _, active := range m.Active {
				if !strings.HasPrefix(active, "<https://ci.test/") || strings.Count(active, "|") != 1 || len(m.Active) > 1 {
					t.Errorf("Slack acts on %q", m.Active)
				}
			}
			if text == markup && !strings.Contains(m.Texts[0], markup) || strings.ContainsAny(m.String(), "\x1b\u202e\x00") {
				t.Errorf("Slack shows %q", m)
			}
		}
	}
}

func TestSlackMessagesReadWell(t *testing.T) {
	slack := slacktest.New(slackPath)
	culprit := &planner.Culprit{Task: "test", Kind: planner.CulpritCommit, Commits: []types.CommitID{"0123456789"}}
	tellSlack(t, slack, []string{"team"}, "a < b",
		Event{Type: CulpritFound, Repo: "app", Culprit: culprit, Evidence: "7"},
		Event{Type: "cake.baked", Repo: "app", Summary: "the cake is ready", Page: "/cakes?a=1&b=2"})
	assert.Equal(t, "messages", fmt.Sprintf("%q", slack.Messages(slackPath)), fmt.Sprintf("%q", []string{
		"test was broken by commit 01234567 / 01234567 by a < b: a < b / a < b / culprit.found / app / <https://ci.test/tasks/7|Details>",
		"the cake is ready / cake.baked / app / <https://ci.test/cakes?a=1&b=2|Details>",
	}))
}

func TestRoutesToOneSlackWebhookShareItsRateLimit(t *testing.T) {
	slack := slacktest.New(slackPath)
	slack.Strict = true
	log := tellSlack(t, slack, []string{"one", "two"}, "", everyEvent("x")...)
	assert.Equal(t, "the log", log, "")
	assert.Equal(t, "messages", len(slack.Messages(slackPath)), 2*len(EventTypes()))
}

func TestSlacksErrors(t *testing.T) {
	for name, c := range map[string]struct {
		status              int
		header, value, body string
		// retryAfter is the least time until the second call. It is zero if there must be none.
		retryAfter time.Duration
		logged     string
	}{
		"a rate limit":                   {429, "Retry-After", "30", "rate_limited", 30 * time.Second, "rate_limited"},
		"a fault of Slack's":             {500, "A", "", "rollup_error", time.Second, "rollup_error"},
		"a revoked webhook":              {404, "A", "", "no_service", 0, "no_service"},
		"an archived channel":            {410, "A", "", "channel_is_archived", 0, "channel_is_archived"},
		"a proxy that repeats the path":  {502, "A", "", "cannot POST " + slackPath, time.Second, "502"},
		"a redirect":                     {302, "Location", "https://elsewhere.test" + slackPath, "", 0, "302"},
		"a redirect that cannot be read": {302, "Location", "https://[" + slackPath, "", time.Second, "Location"},
	} {
		var calls []time.Time
		log := tellSlack(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			calls = append(calls, time.Now())
			if len(calls) == 1 {
				w.Header().Set(c.header, c.value)
				http.Error(w, c.body, c.status)
			}
		}), []string{"team"}, "", Event{Type: "cake.baked"})
		retried := len(calls) == 2 && calls[1].Sub(calls[0]) >= c.retryAfter
		if retried != (c.retryAfter > 0) || strings.Contains(log, "given up") == retried || !strings.Contains(log, c.logged) || !strings.Contains(log, "slack=team") {
			t.Errorf("%s: calls at %v, and the log %s", name, calls, log)
		}
	}
}

func TestRoutesSelectTasksAndTests(t *testing.T) {
	owns := Route{Tasks: []string{"lint", "unit[os=Mac]", "*-web"}, Tests: []string{"TestCart", "shop/pay*", "test_tax_*"}}.matcher()
	for task, want := range map[types.TaskName]bool{
		"lint": true, "lint[go=1]": true, "linter": false, "unit[os=Mac,shard=2]": true, "unit[os=Linux]": false, "unit": false,
		"build-web": true, "build-web[shard=1]": true, "build-webs": false, "TestCart": false,
	} {
		assert.Equal(t, string(task), owns(Topic{Tasks: []types.TaskName{"other", task}}), want)
	}
	for test, want := range map[types.TestName]bool{
		"shop::TestCart": true, "shop::TestCart/empty": true, "shop::TestCarts": false, "shop/pay/card::TestA": true, "shop::TestPay": false,
		"a.py::Tax::test_tax_free[1]": true, "a.py::my_test_tax_free": false, "lint": false,
	} {
		assert.Equal(t, string(test), owns(Topic{Tests: []types.TestName{"other", test}}), want)
	}
	assert.Equal(t, "an event about no task", owns(Topic{}), false)

	o := New(Options{Log: slog.New(slog.DiscardHandler), Slack: []Slack{{Name: "x", Route: Route{Tasks: []string{"x"}}}}})
	for i, e := range everyEvent("x") {
		if e.Summary == "" {
			assert.Equal(t, "notices of its own and another's "+string(e.Type), []int{len(o.Announce(e)), len(o.Announce(everyEvent("y")[i]))}, []int{1, 0})
		}
	}
}
