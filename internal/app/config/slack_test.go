package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestSlackAndRoutes(t *testing.T) {
	c, _, err := read(t, `
slack: {web: {url: {env: WEB}, events: [job.failing], tasks: ["web-*"], tests: [TestCart]}}
webhooks: [{url: "https://a.test", secret: {env: KEY}, tasks: [lint]}]`)
	assert.Equal(t, "the channel's route", assert.Must(c, err).Slack[0].Route,
		notify.Route{Events: []notify.EventType{notify.JobFailing}, Tasks: []string{"web-*"}, Tests: []string{"TestCart"}})
	assert.Equal(t, "the webhook's route", c.Webhooks[0].Route, notify.Route{Tasks: []string{"lint"}})
	assert.Equal(t, "the variables that no task gets", c.SecretVariables, []string{"WEB", "KEY"})

	for text, want := range map[string]string{
		`slack: "https://a.test/hush"`:                                        "slack must be a map",
		`slack: ["https://a.test/hush"]`:                                      "slack must be a map",
		`slack: {url: "https://a.test/hush"}`:                                 "your name for a channel",
		`slack: {"https://a.test/hush": {}}`:                                  "your name for a channel",
		`slack: {a: "https://a.test/hush"}`:                                   "needs a url",
		`slack: {a: {url: "https://a.test/hush"}}`:                            "must say where its value is kept",
		`slack: {a: {url: {env: A}, task: [x]}}`:                              `did you mean "tasks"`,
		`slack: {a: {url: {env: A}, tests: [""]}}`:                            "a name or a pattern",
		`slack: {a: {url: {env: A}, tasks: []}}`:                              "has no effect",
		`slack: {a: {url: {env: A}, tasks: ["{a,b}"]}}`:                       "taken as text",
		`slack: {a: {url: {env: A}, tests: [x], events: [outage.began]}}`:     "names no test",
		`webhooks: [{url: "https://hooks.slack.com/hush", secret: {env: A}}]`: "under slack instead",
	} {
		c, _, err := read(t, text)
		got := fmt.Sprint(err)
		if err == nil {
			got = c.Warnings.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%s: got %s", text, got)
		}
	}
}
