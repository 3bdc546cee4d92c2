package service

import (
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/slacktest"
)

// tapTasks has a task whose tests are those that the file results lists, and a task that always passes.
const tapTasks = `tasks: {lint: {command: "true"}, test: {command: "cat results; ! grep -q ^not results", reports: [stdout]}}`

// tapResults is a report of the tests cart and pay, in which some fail.
func tapResults(failing ...string) files {
	report := "TAP version 13\n1..2\n"
	for _, name := range []string{"cart", "pay"} {
		if slices.Contains(failing, name) {
			report += "not "
		}
		report += "ok - " + name + "\n"
	}
	return files{"results": report}
}

func TestEachTeamHearsOfItsOwnInSlack(t *testing.T) {
	s, workspace := newSite(t), slacktest.New("/all", "/cart", "/pay", "/lint")
	slack := httptest.NewServer(workspace)
	t.Cleanup(slack.Close)
	gittest.WriteFiles(t, s.dir, files{"all": slack.URL + "/all", "cart": slack.URL + "/cart", "pay": slack.URL + "/pay", "lint": slack.URL + "/lint"})
	s.repo = "branches: [main]"
	s.more += `
slack:
  all: {url: {file: all}, events: [job.failing, job.fixed]}
  cart: {url: {file: cart}, tests: [cart]}
  pay: {url: {file: pay}, tests: ["p*"]}
  lint: {url: {file: lint}, tasks: [lint]}`
	heard := func(path string) (kinds []string) {
		for _, m := range workspace.Messages(path) {
			kinds = append(kinds, m.Texts[len(m.Texts)-3])
		}
		slices.Sort(kinds)
		return kinds
	}
	await := func(path string, count int) {
		t.Helper()
		s.eventually(path+" has heard, and nothing waits", func() bool {
			return len(heard(path)) >= count && len(assert.Must(s.service.DB.State(s.ctx, db.Notices)).Notices) == 0
		})
	}
	s.commit("first", tapTasks, tapResults())
	s.Commit("Break <!channel>", tapResults("cart"))
	s.start()
	await("/cart", 2)
	assert.Equal(t, "what the other team has heard", heard("/pay"), nil)

	// The job fails already when the second team's test breaks.
	s.Commit("second break", tapResults("cart", "pay"))
	s.fetch()
	await("/pay", 2)
	s.stop()
	s.start()
	s.push("refs/heads/change", "", tapResults("pay"))
	assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "change"}))
	await("/pay", 3)
	await("/lint", 1)
	s.Commit("fix", tapResults())
	s.fetch()
	await("/cart", 3)

	assert.Equal(t, "all", heard("/all"), []string{"job.failing", "job.fixed"})
	assert.Equal(t, "cart", heard("/cart"), []string{"culprit.found", "job.failing", "job.fixed"})
	assert.Equal(t, "pay", heard("/pay"), []string{"culprit.found", "job.failing", "job.fixed", "try.finished"})
	assert.Equal(t, "lint", heard("/lint"), []string{"try.finished"})
	var shown []string
	for _, m := range workspace.Messages("/cart") {
		shown = append(shown, m.Texts...)
		assert.Equal(t, "what is active, which is our link", len(m.Active), 1)
	}
	contains(t, strings.Join(shown, "\n"), "by Test Author: Break <!channel>")
}
