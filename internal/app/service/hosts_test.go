package service

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/githost/githosttest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/giteatest"
	"github.com/scheduler/scheduler/internal/testing/githubtest"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

const (
	writer     = githosttest.Writer
	reviewer   = githosttest.Reviewer
	stranger   = githosttest.Stranger
	hookSecret = "the-secret-of-the-hook"
)

// adding returns a repository whose one test fails if the file "broken" exists. Its command does something else first.
func (s *site) adding(first string) files {
	return files{
		"tasks.yaml": `tasks: {test: {command: "sh add_test.sh", reports: [report.xml]}}`,
		"add_test.sh": strings.ReplaceAll(first, "$SHARED", s.dir) + `
[ -e broken ] && [ ! -e ` + s.dir + `/mended ] && failure='<failure message="add_test.sh:2: got 3, @everyone"/>'
echo "<testsuite><testcase name=\"adds\">$failure</testcase></testsuite>" >report.xml
[ -z "$failure" ]`,
	}
}

func (s *site) queue() loop.QueueView {
	return assert.Must(s.service.builder.requests.Queues(s.ctx))[0]
}

func (s *site) awaitComment(comments func(githost.Number) []string, number githost.Number, part string) string {
	s.t.Helper()
	s.eventually(fmt.Sprintf("change %d has a comment with %q", number, part), func() bool { return strings.Contains(strings.Join(comments(number), ""), part) })
	assert.Equal(s.t, "comments", len(comments(number)), 1)
	return comments(number)[0]
}

// The host is hardly polled, so it is the webhooks that bring the news.
func TestPullRequestsLandOnARealGitea(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts Gitea")
	}
	s := newSite(t)
	server := giteatest.Start(t)
	server.AddTeam(t)
	repo := server.NewRepo(t, s.adding(""))
	repo.AllowManualMerge(true)
	repo.RequireApproval()
	gittest.WriteFiles(t, s.dir, files{"token": server.NewBotToken(t), "hook": hookSecret})
	s.url, s.pools = repo.GitURL(giteatest.Bot), "{default: {allow_try: true}}"
	s.repo = fmt.Sprintf(`branches: [main], try_refs: ["refs/pull/*/head"], queue: true,
    gitea: {url: %q, repository: %s, token: {file: token}, webhook_secret: {file: hook}, poll_interval: 1h}`, server.URL, repo.FullName())
	s.more += "\npublic_url: http://localhost:1"
	s.start()
	repo.AddWebhook(s.Server+"/hooks/gitea", hookSecret)
	awaitStatus := func(commit types.CommitID, context string, want githost.StatusState) {
		t.Helper()
		s.eventually(fmt.Sprint(context, " is ", want), func() bool { return repo.Status(commit, context).State == want })
	}

	good, goodHead := repo.OpenPull(stranger, "Add a thing", files{"thing": ""})
	awaitStatus(goodHead, "scheduler/try", githost.Success)
	bad, badHead := repo.OpenPull(writer, "Break the test", files{"broken": ""})
	awaitStatus(badHead, "scheduler/try", githost.Failure)
	repo.Ask(good, writer, githost.Land)
	s.awaitComment(repo.Comments, good, "0 of the 1 approvals")

	for _, number := range []githost.Number{bad, good} {
		repo.Approve(number, reviewer)
		repo.Ask(number, writer, githost.Land)
	}
	contains(t, s.awaitComment(repo.Comments, bad, "has rejected"), "adds\nadd_test.sh:2: got 3, @everyone\n```", "http://localhost:1/tasks/")
	awaitStatus(badHead, "scheduler/queue", githost.Failure)
	s.eventually("the good one is merged", func() bool { return repo.Pull(good).HasMerged })
	main := repo.CheckOut("main")
	s.awaitComment(repo.Comments, good, "has landed as "+string(main))
	assert.Equal(t, "the merge that Gitea shows", *repo.Pull(good).MergedCommitID, string(main))
	assert.Equal(t, "the files on main", strings.Fields(repo.Work.Git("ls-files")), []string{"add_test.sh", "tasks.yaml", "thing"})
	assert.Equal(t, "the bad one is still open", string(repo.Pull(bad).State), "open")
	awaitStatus(goodHead, "scheduler/queue", githost.Success)
	awaitStatus(main, "scheduler", githost.Success)
}

// gitHubSite is a service that signs in as an App at the stand-in for GitHub.
type gitHubSite struct {
	*site
	gitHub *githubtest.Repo
	away   atomic.Bool
}

func newGitHubSite(t *testing.T, first, repoKeys string) *gitHubSite {
	s := &gitHubSite{site: newSite(t)}
	s.gitHub = githubtest.NewRepo(t, s.adding(first))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.away.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		s.gitHub.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	gittest.WriteFiles(t, s.dir, files{"key": string(s.gitHub.InstallApp("write")), "hook": hookSecret})
	s.url, s.pools = s.gitHub.URL, "{default: {allow_try: true}}"
	s.repo = fmt.Sprintf(`branches: [main], %s, github: {api_url: %q, repository: %s, app: {id: %d, key: {file: key}}, webhook_secret: {file: hook}, poll_interval: 100ms}`,
		repoKeys, server.URL, githubtest.Name, githubtest.AppID)
	s.more += "\npublic_url: http://localhost:1"
	return s
}

func (s *gitHubSite) deliver(header http.Header, body []byte) int {
	return s.send(http.MethodPost, "/hooks/github", string(body), "Content-Type", "application/json", "X-Hub-Signature-256", header.Get("X-Hub-Signature-256")).StatusCode
}

func (s *gitHubSite) awaitCheckRun(commit types.CommitID, name, conclusion string) (run githubtest.CheckRun) {
	s.t.Helper()
	s.eventually(name+" ends as "+conclusion, func() bool {
		for _, run = range s.gitHub.CheckRuns(commit, name) {
			continue
		}
		return run.GetConclusion() == conclusion
	})
	return run
}

func TestAChangeLandsOnlyWhileTheHostApprovesIt(t *testing.T) {
	s := newGitHubSite(t, held, "queue: true")
	s.gitHub.RequireApproval()
	s.start()
	before := s.gitHub.Main()
	objected, _ := s.gitHub.OpenChange(writer, "Add one thing")
	approved, _ := s.gitHub.OpenChange(stranger, "Add another thing")
	for _, number := range []githost.Number{objected, approved} {
		s.gitHub.Approve(number, reviewer)
		s.gitHub.Ask(number, writer, githost.Land)
	}
	s.eventually("both wait", func() bool { return len(s.queue().Waiting) == 2 })
	var entries []string
	for _, e := range s.queue().Waiting {
		entries = append(entries, fmt.Sprint(e.Title, ", by ", e.By, ", untrusted: ", e.Untrusted))
	}
	assert.Equal(t, "the entries", entries, []string{"Add one thing, by github:writer, untrusted: false", "Add another thing, by github:writer, untrusted: true"})

	s.gitHub.Review(objected, reviewer, "CHANGES_REQUESTED")
	s.away.Store(true)
	s.release()
	s.eventually("the queue says that the host is away", func() bool { return strings.Contains(s.queue().Trouble, "502") })
	assert.Equal(t, "main while the host is away", s.gitHub.Main(), before)
	s.stop()
	s.away.Store(false)
	s.start()
	s.awaitComment(s.gitHub.Comments, objected, "changes were requested by reviewer")
	s.awaitComment(s.gitHub.Comments, approved, "has landed")
	assert.Equal(t, "the states", []githost.State{s.gitHub.State(objected), s.gitHub.State(approved)}, []githost.State{githost.Open, githost.Merged})
	assert.Equal(t, "ended entries", len(s.queue().Ended), 2)

	// An editor is bound by the approvals too.
	_, err := s.service.builder.requests.Land(s.ctx, loop.LandRequest{Repo: s.queue().Repo, Ref: fmt.Sprint(objected), By: "token:editor"})
	assert.Error(t, "landing through the API", err, "it is not approved")
}

func TestCheckRunsShowFailedTestsAndRunAgain(t *testing.T) {
	s := newGitHubSite(t, "", `queue: true, try_refs: ["refs/pull/*/head"]`)
	s.start()
	number, head := s.gitHub.OpenPull(writer, "Break the test", files{"broken": ""})
	s.fetch()
	tried := s.awaitCheckRun(head, "scheduler/try", "failure")
	annotation := tried.Output.Annotations[0]
	assert.Equal(t, "the annotation", fmt.Sprint(annotation.GetPath(), ":", annotation.GetStartLine(), " ", annotation.GetTitle()), "add_test.sh:2 test: adds")
	s.gitHub.Ask(number, writer, githost.Land)
	queued := s.awaitCheckRun(head, "scheduler/queue", "failure")
	contains(t, queued.Output.GetSummary(), "got 3")

	gittest.WriteFiles(t, s.dir, files{"mended": ""})
	assert.Equal(t, "a hook with another secret", s.deliver(s.gitHub.RerunHook("another", queued, writer)), http.StatusUnauthorized)
	assert.Equal(t, "a hook of a host that no repository has", s.send(http.MethodPost, "/hooks/gitea", "{}").StatusCode, http.StatusNotFound)
	assert.Equal(t, "a stranger's press", s.deliver(s.gitHub.RerunHook(hookSecret, queued, stranger)), http.StatusAccepted)
	s.deliver(s.gitHub.RerunHook(hookSecret, tried, writer))
	s.awaitCheckRun(head, "scheduler/try", "success")
	assert.Equal(t, "entries after the stranger's press", len(s.queue().Waiting)+len(s.queue().Ended), 1)
	s.deliver(s.gitHub.RerunHook(hookSecret, queued, writer))
	s.awaitCheckRun(head, "scheduler/queue", "success")
	assert.Equal(t, "the newest entry", s.queue().Ended[0].State, mergequeue.Landed)
}

func TestThePullRequestThatBroughtACulpritIsTold(t *testing.T) {
	s := newGitHubSite(t, "", "queue: false")
	s.start()
	s.awaitVerdict("pass")
	number, _ := s.gitHub.OpenPull(writer, "Break the test", files{"broken": ""})
	// The stand-in, like Gitea, does not know the pull request of a commit that is neither its head nor its merge.
	s.gitHub.Push(number)
	merge := s.gitHub.Land(number, false)
	s.fetch()
	contains(t, s.awaitComment(s.gitHub.Comments, number, "has broken the branch"), "adds", "got 3")

	failed := s.awaitCheckRun(merge, "scheduler", "failure")
	gittest.WriteFiles(t, s.dir, files{"mended": ""})
	s.deliver(s.gitHub.RerunHook(hookSecret, failed, writer))
	s.awaitCheckRun(merge, "scheduler", "success")
}
