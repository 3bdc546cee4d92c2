package service

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of every page, empty and full; docs/grid.png is full-home")

// shoot opens each page in light, in dark and on a phone, and sees that it fits the screen.
func (b *browser) shoot(prefix string, pages map[string]string) {
	for name, path := range pages {
		b.open(path)
		if strings.HasPrefix(path, "/tasks/") {
			b.site.eventually("the log has been read", func() bool { return b.text("#log")+b.text("#log-state") != "" })
		}
		for suffix, look := range map[string]struct {
			theme string
			width int64
		}{"": {"light", 1360}, "-dark": {"dark", 1360}, "-phone": {"light", 400}} {
			b.do(chromedp.EmulateViewport(look.width, 800))
			b.eval(fmt.Sprintf("document.documentElement.dataset.theme = %q", look.theme))
			assert.Equal(b.t, "overflow of "+prefix+name+suffix, b.eval("document.documentElement.scrollWidth > innerWidth"), "false")
			if *screenshots != "" {
				picture := assert.Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))
				assert.Equal(b.t, "saving", os.WriteFile(filepath.Join(*screenshots, prefix+name+suffix+".png"), picture, 0o644), nil)
			}
		}
	}
}

func plainPages() map[string]string {
	return map[string]string{"home": "/", "pools": "/pools", "search": "/search", "jobs": "/search?in=jobs", "why": "/why", "trigger": "/trigger", "skip": "/skip", "tests": "/tests", "measures": "/measures", "changes": "/changes", "queue": "/queue"}
}

const shop = `
tasks:
  build: {command: 'mkdir out; cp price out/shop; seq 9000 >out/shop.map', outputs: [out]}
  lint: {command: "true"}
  docs: {command: "true"}
  unit:
    dependencies: [build]
    command: |
      printf '\033[32mok\033[0m    shop/catalogue\n\033[32mok\033[0m    shop/search\n'; sleep 0.1; ` + reportProgress + `
      grep -q good price || { printf '\033[1;31mFAIL\033[0m  shop/checkout\n      4 items of 250 with 10%% off cost 0, expected 900\n'; exit 1; }
  browser: {dependencies: [build], command: 'sleep 0.2; [ ! -e flaky -o $SCHEDULER_ATTEMPT != 0 ]'}
  e2e: {dependencies: [build], command: '[ ! -e slow ] || sleep 600'}
  android: {dependencies: [build], command: "true", dimensions: ["os:Android"]}
  package: {dependencies: [build, lint, browser], command: "true"}
jobs:
  test: {tasks: [unit, browser, e2e]}
  docs: {tasks: [docs]}
  package: {tasks: [package]}
  android: {tasks: [android], trigger: nightly, timezone: Europe/Berlin}
  all: {tasks: [package, unit, e2e, android], trigger: on demand}`

func TestEveryPageFitsEmptyAndFull(t *testing.T) {
	s := newSite(t)
	s.pools, s.more = "{default: {}, phones: {}}", "worker: {slots: 2}\nwindow: {commits: 30}\ntrace_url: http://127.0.0.1:1/trace/{trace_id}"
	b := s.start().newBrowser()
	pages := plainPages()
	pages["error"] = "/nothing"
	b.shoot("empty-", pages)

	s.Time = time.Now().Add(-9 * time.Hour)
	s.commit("Start the shop", shop, files{"price": "good"})
	var commits []types.CommitID
	for i, subject := range []string{
		"Add the catalogue", "Show prices with tax", "Cache the product list", "Add a search box", "Round totals to cents", "Send receipts by mail",
		"Keep the basket for a week", "Apply the discount first", "Translate the footer", "Retry payment calls", "Add gift cards",
		"Sort results by price", "Shrink the product photos", "Update the logo", "Load reviews lazily",
	} {
		s.Time = s.Time.Add(33 * time.Minute)
		s.Git("rm", "-q", "--ignore-unmatch", "flaky")
		commits = append(commits, s.Commit(subject, map[int]files{7: {"price": "bad"}, 11: {"flaky": ""}, 14: {"slow": ""}}[i]))
		if i == 0 || i == 4 || i == 11 || i >= 13 {
			// As on a busy day: only the heads get a machine, and the search.
			assert.Must(s.PausePool(s.ctx, &pb.PausePoolRequest{Pool: "default"}))
			s.fetch()
			s.skipBackfill(commits[:i])
			assert.Must(s.ResumePool(s.ctx, &pb.ResumePoolRequest{Pool: "default"}))
			s.awaitTask("package", commits[i], types.TaskSuccess)
		}
	}
	head := commits[len(commits)-1]
	s.awaitTask("e2e", head, types.TaskRunning)
	s.eventually("the culprit is found", func() bool { return len(s.head().Failures) > 0 && s.head().Failures[0].Culprit != nil })
	s.awaitTask("unit", head, types.TaskFailure)
	b.shoot("full-", map[string]string{"home": "/"})
	job := s.trigger(head, "all")
	s.eventually("the forced job has run", func() bool {
		return s.job(job.Id).Job.Finished != nil || len(s.tasks(&pb.ListTasksRequest{Status: "RUNNING", Name: "e2e"})) == 2
	})
	waiting := s.trigger(head, "android")
	assert.Must(s.PausePool(s.ctx, &pb.PausePoolRequest{Pool: "phones", Reason: "the lab is moving"}))
	pages = plainPages()
	delete(pages, "home")
	maps.Copy(pages, map[string]string{
		"commit": "/commits/" + head.Short(), "job": "/jobs/" + job.Id, "job-waiting": "/jobs/" + waiting.Id, "why": "/why?target=android",
		"task": "/tasks/" + s.head().Failures[0].Culprit.TaskId, "task-outputs": "/tasks/" + s.awaitTask("build", head, types.TaskSuccess).Id,
	})
	b.shoot("full-", pages)
	s.newToken(types.RoleViewer)
	s.more += "\naccess: {required: true}"
	s.reload()
	b.shoot("", map[string]string{"signin": "/"})
}

func (s *site) skipBackfill(commits []types.CommitID) {
	request := &pb.AddSkipRuleRequest{Name: "no backfill", TaskPatterns: []string{"^(lint|docs|browser|e2e|package)$"}, Description: "the machines are short"}
	for _, commit := range commits {
		request.Commits = append(request.Commits, string(commit))
	}
	_, _ = s.DeleteSkipRule(s.ctx, &pb.DeleteSkipRuleRequest{Name: request.Name}) // at first there is none
	if len(commits) > 0 {
		assert.Must(s.AddSkipRule(s.ctx, request))
	}
}

func TestLargePagesFit(t *testing.T) {
	t.Parallel()
	s := newLargeSite(t, 10).start()
	s.newBrowser().shoot("large-", map[string]string{"home": "/", "filtered": "/?q=test-android+pixel4", "pools": "/pools", "trigger": "/trigger"})
}
