package service

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

// browser is a tab of headless Chromium. Anything that a page throws, or that its policy blocks, fails the test.
type browser struct {
	t    testing.TB
	ctx  context.Context
	site *site
}

func (s *site) newBrowser() *browser {
	path := os.Getenv("SCHEDULER_CHROMIUM")
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if found, err := exec.LookPath(name); err == nil {
			path = cmp.Or(path, found)
		}
	}
	if path == "" || testing.Short() {
		s.t.Skip("no Chromium here, or -short; install it, or name it in SCHEDULER_CHROMIUM")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.WindowSize(1360, 900), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), 5*time.Minute)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &browser{t: s.t, ctx: ctx, site: s}
	var reader sync.WaitGroup
	s.t.Cleanup(func() { closeTab(); closeBrowser(); cancel(); reader.Wait() })
	b.do(chromedp.Navigate("about:blank"))
	messages := chromedp.Console(ctx)
	reader.Go(func() {
		for m, err := range messages {
			// Gitea's pages complain when the machine is slow.
			if strings.HasPrefix(m.Text, "slow init functions") {
				continue
			}
			if err == nil && (m.Type == chromedp.ConsoleException || m.Type == "error" && !strings.Contains(m.Text, "Failed to load resource")) {
				s.t.Errorf("the page %s says: %s", m.URL, m.Text)
			}
		}
	})
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) open(path string) { b.do(chromedp.Navigate(b.site.Server + path)) }

// eval runs JavaScript in the page. It returns "" while the browser is leaving the page.
func (b *browser) eval(expression string) string {
	value, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return value
}

func (b *browser) text(selector string) string {
	return b.eval(fmt.Sprintf("document.querySelector(%q)?.innerText ?? ''", selector))
}

func (b *browser) see(selector, want string) {
	b.t.Helper()
	b.site.eventually(fmt.Sprintf("%s shows %q", selector, want), func() bool { return strings.Contains(b.text(selector), want) })
}

// leaveBy does something that loads another page.
func (b *browser) leaveBy(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if _, err := chromedp.RunResponse(b.ctx, step); err != nil {
		b.t.Fatal(err)
	}
}

// follow focuses a link or a button, and presses Enter. Unlike a click, that survives a live update.
func (b *browser) follow(selector string) {
	b.t.Helper()
	b.site.eventually(selector+" has the focus", func() bool {
		return b.eval(fmt.Sprintf("(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector)) == "true"
	})
	b.leaveBy(chromedp.KeyEvent(kb.Enter))
}

func (b *browser) fill(selector, text string) { b.do(chromedp.SendKeys(chromedp.CSS(selector), text)) }

func TestABreakIsFollowedFromTheGridToTheCulpritsLog(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, files{"n": "0"})
	b := s.start().newBrowser()
	b.open("/")
	b.see("h1", "main passes")
	b.eval("window.sameVisit = true")

	s.Count(3, 0)
	culprit := s.Commit("break it", files{"broken": "", "n": "\x1b[1;31mexpected 900\x1b[0m\n10%\r100%\r\n"})
	s.Count(2, 0)
	s.fetch()
	b.see("h1", "main is failing")
	b.see(".break", "Broken by "+culprit.Short())
	b.see(".grid .culprit", "break it")
	assert.Equal(t, "the page was not loaded anew", b.eval("window.sameVisit"), "true")

	s.awaitIdle()
	b.open("/")
	b.eval("document.querySelector('.grid a').focus()")
	b.do(chromedp.KeyEvent(kb.ArrowRight + strings.Repeat(kb.ArrowDown, 3)))
	assert.Equal(t, "where the keys lead", b.eval("document.activeElement.ariaLabel + ' in ' + document.activeElement.closest('tr').className"), "failed in culprit")
	assert.Equal(t, "stops for Tab in the grid", b.eval(`document.querySelectorAll('.grid a:not([tabindex="-1"])').length`), "1")
	b.leaveBy(chromedp.KeyEvent(kb.Enter))
	b.see("#log", "expected 900\n100%\n")
	b.see("#summary", culprit.Short())
	assert.Equal(t, "the colour", b.eval("(s => s.color + s.fontWeight)(getComputedStyle(document.querySelector('#log span span')))"), "rgb(255, 123, 114)700")

	b.open("/")
	b.follow(".break li a")
	b.see("#log", "expected 900")
}

func TestAJobIsTriggeredAndCanceledInTheBrowser(t *testing.T) {
	s := newSite(t)
	s.commit("first", `
tasks: {build: {command: "true"}, soak: {dependencies: [build], command: 'echo begun; `+held+`; seq 300000; echo more; sleep 600'}}
jobs: {build: {tasks: [build]}, soak: {tasks: [soak], trigger: on demand}}`, nil)
	token := s.newToken(types.RoleEditor)
	s.more += "\naccess: {required: true}\ntrace_url: http://127.0.0.1:1/trace/{trace_id}"
	b := s.start().newBrowser()
	b.open("/trigger")
	b.fill("[name=token]", token)
	b.follow("main button")
	b.follow("[action='/trigger'] .primary")
	b.see("[role=alert]", "name at least one job")
	b.do(chromedp.Click(chromedp.CSS("[name=job][value=soak]")))
	b.follow("[action='/trigger'] .primary")
	b.see(".timeline", "running")
	b.see("#work .why", "It is running on")
	job := b.eval("location.pathname")

	b.follow(".graph [aria-label='soak: running'][href^='/tasks/']")
	b.see("#log", "begun")
	s.release()
	b.see("#log", "300000\nmore")
	b.see("#log-state", "Only its end is shown")
	assert.Equal(t, "the page keeps only the end", len(b.text("#log")) < 600_000, true)
	contains(t, b.eval("document.querySelector('a[href*=trace]').href"), "/trace/"+strings.ReplaceAll(path.Base(b.eval("location.pathname")), "-", ""))

	b.open(job)
	b.fill("[name=reason]", "seen enough")
	b.follow("button.danger")
	b.see("#summary", "by token:editor")
	b.see("#summary", "seen enough")
	b.see(".timeline", "canceled")

	b.open("/skip")
	b.fill("[name=name]", "no soak")
	b.fill("[name=patterns]", "soak(")
	b.follow("main .primary")
	b.see("[role=alert]", "missing closing )")
	b.eval("document.querySelector('[name=patterns]').value = 'soak'")
	b.follow("main .primary")
	b.see("#rules", "no soak")
	b.follow("button.danger")
	b.see("#rules", "No task is being skipped")
	b.open("/pools")
	b.follow("main button")
	b.see(".notice", "Paused by token:editor")
	b.follow("[action='/signout'] button")
	b.see("h1", "Sign in")
}

// reportProgress does what "scheduler report" does. A task cannot run that command here, because the test binary is not the program.
const reportProgress = `curl -s -H "Authorization: Bearer $SCHEDULER_TASK_TOKEN" -d key=progress -d value=40%25 $SCHEDULER_TASK_URL/report`

func TestATasksPageShowsItsProcessLiveAndTakesCommands(t *testing.T) {
	s := newSite(t)
	head := s.commit("first", `
tasks:
  soak:
    command: |
      curl -s -H "Authorization: Bearer $SCHEDULER_TASK_TOKEN" -X POST $SCHEDULER_TASK_URL/receive
      `+reportProgress+`; `+held, nil)
	b := s.start().newBrowser()
	b.open("/tasks/" + s.awaitTask("soak", head, types.TaskRunning).Id)
	b.see(".phases", "started")
	b.fill("#send input", "<b>go</b>")
	b.follow("#send button")
	b.see("#log", "<b>go</b>")
	b.see("#values", "40%")
	s.release()
	b.see(".phases", "exited: process ended")

	b.open("/pools")
	b.follow("[value=quarantine]")
	b.see("#pools", "quarantined")
	b.follow("[value=release]")
	b.see("#pools", "Quarantine")
}

func TestATasksPagePlotsWhereItsMemoryJumped(t *testing.T) {
	proctest.NeedLinux(t)
	s := newSite(t)
	s.commit("first", `tasks: {test: {command: 'n=$(cat size); { head -c $n /dev/zero; sleep 1; } | tail -c $n >/dev/null', resources: {memory: 64Mi}}}`, files{"size": "20000000"})
	s.Count(3, 0)
	jump := s.Commit("cache it all", files{"size": "90000000"})
	head := s.Count(2, 0)[1]
	s.start().awaitIdle()
	b := s.newBrowser()
	page := "/tasks/" + s.awaitTask("test", head, types.TaskSuccess).Id
	b.open(page)
	b.see("#summary", "of 128 MiB given")
	b.see("#memory", "MiB at "+jump.Short())
	assert.Equal(t, "bars", b.eval("document.querySelectorAll('.memory rect').length"), "7")
	b.shoot("full-", map[string]string{"task-memory": page})
}

func TestMarkupShowsAsText(t *testing.T) {
	const markup = `"'></a></title><img/src=x/onerror=alert(1)><script>alert(1)</script>`
	s := newSite(t)
	s.commit("first", fmt.Sprintf(`tasks: {%q: {command: 'cat n; cp n "<img>.html"; [ ! -e broken ]', outputs: ["<img>.html"]}, other: {command: x, dimensions: [%q]}}`, markup, "os:"+markup), files{"n": ""})
	s.Git("branch", "<img>")
	head := s.Commit(markup, files{"broken": "", "n": "\x1b]8;;javascript:alert(1)\x07\x1b[31m" + markup})
	s.start().awaitIdle()
	assert.Must(s.AddSkipRule(s.ctx, &pb.AddSkipRuleRequest{Name: markup, TaskPatterns: []string{"<img>"}, Description: markup}))
	assert.Must(s.PausePool(s.ctx, &pb.PausePoolRequest{Pool: "default", Reason: markup}))
	task, job := s.awaitTask(markup, head, types.TaskFailure), s.trigger(head, markup)
	b, query := s.newBrowser(), url.QueryEscape(markup)
	for _, page := range []string{
		"/", "/commits/" + head.Short(), "/jobs/" + job.Id, "/search", "/search?in=jobs&q=" + query, "/why?target=" + query, "/why?target=x" + query,
		"/pools", "/trigger", "/skip", "/changes", "/tasks/" + task.Id + "/log", "/tasks/" + task.Id,
	} {
		b.open(page)
		b.see("body", "<script>alert(1)</script>")
		assert.Equal(t, "elements of its making on "+page, b.eval("document.querySelectorAll('body img:not(.brand img), body script, [onerror]').length"), "0")
	}
	b.see("#log", markup)
	assert.Equal(t, "the log", b.text("#log"), markup)
}
