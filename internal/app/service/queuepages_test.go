package service

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// reportingTasks is like gatedTasks. Its report is the file "bad", if there is one.
const reportingTasks = `
tasks:
  lint: {command: "true"}
  test:
    reports: [report.xml]
    command: |
      [ ! -e slow ] || ` + held + `
      if [ -e bad ]; then cp bad report.xml; cat bad; exit 1; fi
      echo '<testsuite><testcase name="basket"/></testsuite>' >report.xml
      echo $SCHEDULER_REVISION >>$SHARED/passed`

func TestTheQueueIsFollowedAndChangedInTheBrowser(t *testing.T) {
	g := newGatedSite(t, "true", reportingTasks)
	g.change("gift-cards", "main", files{"slow": "", "bad": `<testsuite><testcase name="checkout"><failure>expected 900, got 0</failure></testcase></testsuite>`})
	g.change("search-box", "main", files{"search": ""})
	g.change("fix-tax", "main", files{"tax": ""})
	b := g.start().newBrowser()
	b.open("/queue")
	b.see("#waiting-0", "No change is waiting")
	b.fill("[name=ref]", "gift-card")
	b.follow(".filters button")
	b.see("[role=alert]", `has no ref "gift-card"`)
	b.eval("document.querySelector('[name=ref]').value = 'gift-cards'")
	b.follow(".filters button")
	b.see("#waiting-0", "1 passed, 1 running")
	b.fill("[name=reason]", "a release is being cut")
	b.follow("#state-0 button")
	b.see(".notice", "a release is being cut")

	b.eval("window.sameVisit = true")
	g.land("search-box")
	b.see("#waiting-0 tr:nth-child(2)", "search-box")
	assert.Equal(t, "the page was not loaded anew", b.eval("window.sameVisit"), "true")
	b.fill("[name=ref]", "fix-tax")
	b.do(chromedp.Click(chromedp.CSS("[name=urgent]")))
	b.follow(".filters button")
	b.see("#waiting-0 tbody tr", "fix-tax")
	b.see("#waiting-0 tbody tr", "urgent")

	// A key press must not remove the change that has moved into the place of the one that had the focus.
	b.eval(`document.querySelector("[aria-label='Remove fix-tax']").focus()`)
	assert.Must(g.RemoveQueueEntry(g.ctx, &pb.RemoveQueueEntryRequest{Ref: "fix-tax"}))
	b.see("#ended-0", "fix-tax")
	assert.Equal(t, "what has the focus", b.eval("document.activeElement.tagName"), "BODY")
	b.follow("[aria-label='Remove search-box']")
	b.see("#ended-0 tbody tr", "search-box")

	b.open("/why?target=gift-cards")
	b.see(".why", "It is running on")
	page := b.eval("location.pathname")
	b.shoot("queue-", map[string]string{"entry-waiting": page})
	g.release()
	b.see("h1", "rejected")
	b.see(".failures", "checkout")
	b.see(".message", "expected 900, got 0")
	b.see("#log", "<failure>expected 900")
	b.follow(".facts a[href^='/tasks/']")
	b.see("#summary", "It has not landed, so the result counts for no branch")
	task := b.eval("location.pathname")
	b.follow("#summary a.hash")
	b.see("#jobs", "has made this commit, and it has not landed")

	g.land("search-box", "fix-tax")
	g.awaitPassed("fix-tax")
	b.shoot("queue-", map[string]string{"full": "/queue", "entry-rejected": page, "task": task})
	b.open("/queue")
	b.follow("#state-0 button")
	b.see("#waiting-0", "No change is waiting")
	b.see("#ended-0 tbody tr", "landed")
	g.expectFiles("search", "tax")
}

func TestMarkupInTheQueueShowsAsText(t *testing.T) {
	const markup = `"'></a></title><img/src=x/onerror=alert(1)><script>alert(1)</script>`
	g := newGatedSite(t, "true", reportingTasks)
	report := strings.NewReplacer("<", "&lt;", `"`, "&quot;").Replace(markup)
	g.change(markup, "main", files{"bad": fmt.Sprintf(`<testsuite><testcase name="%s"><failure>%[1]s</failure></testcase></testsuite>`, report)})
	g.start()
	assert.Must(g.PauseQueue(g.ctx, &pb.PauseQueueRequest{Reason: markup}))
	assert.Must(g.requests().Land(g.ctx, loop.LandRequest{Repo: types.Repo(g.Dir), Ref: markup, Title: markup, URL: "javascript:alert(1)", By: markup}))
	rejected := g.awaitEnd(markup, mergequeue.Rejected)
	g.change(markup, "main", files{"good": ""})
	g.land(markup)
	waiting := g.awaitPassed(markup)
	b := g.newBrowser()
	for _, page := range []string{"/queue", "/queue/" + string(rejected.ID), "/queue/" + string(waiting.ID), "/queue/x" + url.PathEscape(markup)} {
		b.open(page)
		b.see("main", "<script>alert(1)</script>")
		assert.Equal(t, "elements of its making on "+page, b.eval("document.querySelectorAll('main img, body script, [onerror], [href^=javascript]').length"), "0")
	}
}

func TestAViewerSeesTheQueueAndCannotChangeIt(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	g.change("slow", "main", files{"slow": ""})
	viewer, editor := g.newToken(types.RoleViewer), g.newToken(types.RoleEditor)
	g.more += "\naccess: {required: true}"
	g.start().as(viewer)
	contains(t, refusal(g.Land(g.ctx, &pb.LandRequest{Ref: "slow"})), "permission_denied")
	g.as(editor)
	entry := assert.Must(g.Land(g.ctx, &pb.LandRequest{Ref: "slow"})).Entry
	assert.Equal(t, "who queued it", entry.QueuedBy, "token:editor")
	for _, page := range []string{"/queue", "/queue/" + entry.Id} {
		for token, hasForms := range map[string]bool{viewer: false, editor: true} {
			answer := g.get(page, "Authorization", "Bearer "+token)
			assert.Equal(t, page, []any{answer.StatusCode, strings.Contains(answer.body, `action="/queue/`)}, []any{http.StatusOK, hasForms})
		}
	}
}

func TestARequestFindsItsQueueAmongSeveralRepositories(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	g.change("slow", "main", files{"slow": ""})
	other := gittest.New(t, "--bare")
	other.Git("fetch", "-q", g.Dir, "main:main", "main:stable", "slow:slow")
	g.otherRepos = fmt.Sprintf("{url: %q, branches: [main]}", other.Dir)
	g.start()
	assert.Equal(t, "the only repository with a queue", assert.Must(g.Land(g.ctx, &pb.LandRequest{Ref: "slow"})).Entry.Repo, g.Dir)
	contains(t, refusal(g.Land(g.ctx, &pb.LandRequest{Repo: other.Dir, Ref: "slow"})), "failed_precondition", "no merge queue")

	g.otherRepos = fmt.Sprintf("{url: %q, branches: [main], queue: {branches: [stable]}}", other.Dir)
	g.reload()
	contains(t, refusal(g.Land(g.ctx, &pb.LandRequest{Ref: "slow"})), "invalid_argument", "name a repository")
	assert.Equal(t, "why finds the one entry", assert.Must(g.Explain(g.ctx, &pb.ExplainRequest{Target: "slow"})).Entry.Repo, g.Dir)
	assert.Equal(t, "the only one with that branch", assert.Must(g.Land(g.ctx, &pb.LandRequest{Ref: "slow", Into: "refs/heads/stable"})).Entry.Repo, other.Dir)
	contains(t, refusal(g.GetQueueEntry(g.ctx, &pb.GetQueueEntryRequest{Ref: "slow"})), "invalid_argument", "name the branch or the repository")
	assert.Equal(t, "the entries of one", len(assert.Must(g.ListQueues(g.ctx, &pb.ListQueuesRequest{Repo: other.Dir})).Entries), 1)

	contains(t, refusal(g.Land(g.ctx, &pb.LandRequest{})), "invalid_argument")
	contains(t, refusal(g.Land(g.ctx, &pb.LandRequest{Ref: "slow", Commit: "abc"})), "invalid_argument", "full hash")
	contains(t, refusal(g.ListQueues(g.ctx, &pb.ListQueuesRequest{MaxEnded: -1})), "invalid_argument")
	contains(t, refusal(g.PauseQueue(g.ctx, &pb.PauseQueueRequest{Into: "main", Reason: "two\nlines"})), "invalid_argument")
	contains(t, refusal(g.RemoveQueueEntry(g.ctx, &pb.RemoveQueueEntryRequest{Ref: "slow", Reason: strings.Repeat("x", 501)})), "at most 500 bytes")
}
