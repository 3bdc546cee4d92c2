package service

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gerrittest"
	"github.com/scheduler/scheduler/internal/testing/gitlabtest"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// standIn is what people do and see at the stand-in for GitLab or Gerrit.
type standIn interface {
	OpenChangeWith(author githost.User, title string, files gittest.Files) (githost.Number, types.CommitID)
	RequireApproval()
	Approve(githost.Number, githost.User)
	Ask(githost.Number, githost.User, githost.Action)
	Comments(githost.Number) []string
	State(githost.Number) githost.State
	Status(commit types.CommitID, context string) githost.Status
}

// standInSite is a service whose host is hardly polled, so that it is the webhooks that bring the news.
type standInSite struct {
	*site
	host standIn
	// deliver sends the host's newest event, and returns the status of the answer.
	deliver func(secret string) int
}

func (s standInSite) startWith(url, token, repoKeys string) {
	gittest.WriteFiles(s.t, s.dir, files{"token": token, "hook": hookSecret})
	s.url, s.pools, s.repo = url, "{default: {allow_try: true}}", "branches: [main], "+repoKeys
	s.more += "\npublic_url: http://localhost:1"
	s.host.RequireApproval()
	s.start()
}

func (s standInSite) ask(number githost.Number, by githost.User, action githost.Action) {
	s.host.Ask(number, by, action)
	assert.Equal(s.t, "the answer to the webhook", s.deliver(hookSecret), http.StatusAccepted)
}

func (s standInSite) awaitLastComment(number githost.Number, part string) (last string) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("the last comment on change %d has %q", number, part), func() bool {
		for _, last = range s.host.Comments(number) {
			continue
		}
		return strings.Contains(last, part)
	})
	return last
}

// landOneAndRejectOne returns the change that has landed.
func (s standInSite) landOneAndRejectOne(end githost.State) githost.Number {
	good, goodHead := s.host.OpenChangeWith(stranger, "Add a thing", files{"thing": ""})
	bad, badHead := s.host.OpenChangeWith(writer, "Break the test", files{"broken": ""})
	s.fetch()
	s.eventually("both are tried", func() bool {
		return s.host.Status(goodHead, "scheduler/try").State == githost.Success && s.host.Status(badHead, "scheduler/try").State == githost.Failure
	})
	s.ask(good, stranger, githost.Land)
	s.awaitLastComment(good, "only somebody who may write")
	assert.Equal(s.t, "the answer to a webhook with another secret", s.deliver("another"), http.StatusUnauthorized)
	s.ask(good, reviewer, githost.Land)
	s.awaitLastComment(good, "it is not approved")

	for _, number := range []githost.Number{bad, good} {
		s.host.Approve(number, reviewer)
		s.ask(number, writer, githost.Land)
	}
	contains(s.t, s.awaitLastComment(bad, "has rejected"), "adds\nadd_test.sh:2: got 3, @everyone\n```", "http://localhost:1/tasks/")
	s.eventually("the good one is "+string(end), func() bool { return s.host.State(good) == end })
	s.awaitLastComment(good, s.Git("--git-dir", s.url, "rev-parse", "main"))
	assert.Equal(s.t, "the files on main", strings.Fields(s.Git("--git-dir", s.url, "ls-tree", "--name-only", "main")), []string{"add_test.sh", "tasks.yaml", "thing"})
	assert.Equal(s.t, "the state of the bad one", s.host.State(bad), githost.Open)
	return good
}

const hookKeys = "token: {file: token}, webhook_secret: {file: hook}, poll_interval: 1h"

func TestMergeRequestsLandOnGitLab(t *testing.T) {
	t.Parallel()
	for method, end := range map[string]githost.State{"merge": githost.Merged, "squash": githost.Closed} {
		t.Run(method, func(t *testing.T) {
			s := standInSite{site: newSite(t)}
			gitLab := gitlabtest.New(t, s.adding(""))
			s.host, s.deliver = gitLab, func(secret string) int {
				header, body := gitLab.Hook(secret, func() {})
				return s.send(http.MethodPost, "/hooks/gitlab", string(body), "Content-Type", "application/json", "X-Gitlab-Token", header.Get("X-Gitlab-Token")).StatusCode
			}
			s.startWith(gitLab.GitURL, gitlabtest.Token, fmt.Sprintf(`try_refs: ["refs/merge-requests/*/head"], queue: {method: %s}, gitlab: {url: %q, repository: %s, %s}`,
				method, gitLab.URL, gitlabtest.Project, hookKeys))
			landed := s.landOneAndRejectOne(end)
			assert.Equal(t, "comments", len(gitLab.Comments(landed)), 1)
		})
	}
}

func TestChangesLandOnGerrit(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"merge", "rebase"} {
		t.Run(method, func(t *testing.T) {
			s := standInSite{site: newSite(t)}
			gerrit := gerrittest.New(t, s.adding(""))
			s.host, s.deliver = gerrit, func(secret string) int { return gerrit.Deliver(s.Server+"/hooks/gerrit", secret) }
			s.startWith(gerrit.GitURL, gerrittest.Password, fmt.Sprintf(`try_refs: ["refs/changes/*"], queue: {method: %s}, gerrit: {url: %q, repository: %s, user: %s, writers: %s, %s}`,
				method, gerrit.URL, gerrittest.Project, gerrittest.User, gerrittest.Writers, hookKeys))
			s.landOneAndRejectOne(githost.Merged)
		})
	}
}
