package service

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func TestPathsFromThePushToThePages(t *testing.T) {
	s, r := newSite(t), newReceiver(t)
	gittest.WriteFiles(t, s.dir, files{"secret": "whsec_c2VjcmV0\n"})
	s.repo = fmt.Sprintf("branches: [main], try_refs: [refs/pull/*/head], github: {repository: team/app, token: {file: secret}, api_url: %q}", r.URL)
	s.pools = "{default: {allow_try: true}}"
	s.more += "\npublic_url: http://localhost:1"
	const tasks = `
tasks:
  lib: {command: 'mkdir out && cp lib/version out', outputs: [out], paths: [lib]}
  test: {command: '[ -e out/version ] && [ ! -e server/bug ]', dependencies: [lib], paths: ["server/**", "!**/*.md"]}
  deploy: {command: 'cat web/page >> $SHARED/deployed', head_only: true, paths: [web]}`
	deployed := func() string { return string(assert.Must(os.ReadFile(filepath.Join(s.dir, "deployed")))) }
	advance := func(changed files, status string) types.CommitID {
		t.Helper()
		commit := s.Commit("next", changed)
		s.fetch()
		r.await(t, 0, commit, "scheduler", status)
		return commit
	}
	first := s.commit("first", tasks, files{"lib/version": "1", "server/main": "1", "web/page": "a"})
	s.start().awaitVerdict("pass")
	stands := ". The result stands from " + first.Short() + " for "
	docs := advance(files{"server/README.md": ""}, "success: 3 of 3 jobs passed"+stands+"deploy, lib, test")
	assert.Equal(t, "attempts", len(s.tasks(&pb.ListTasksRequest{})), 3)
	says := "stands from commit " + first.Short()
	contains(t, format.HeadVerdict(s.head()), says)
	contains(t, s.get("/").body, says+`">`)
	contains(t, s.get("/commits/"+string(docs)).body, says)
	contains(t, s.get("/jobs/"+s.jobs(&pb.ListJobsRequest{Commit: string(docs)})[0].Id).body, says, "Nothing in its paths has changed since commit "+first.Short())
	assert.Equal(t, "why", s.why("test")[0].StandsFrom, string(first))

	// A try job runs only what its change touches, with the dependencies of that.
	change := s.push("refs/pull/1/head", "", files{"server/main": "2"})
	s.fetch()
	r.await(t, 0, change, "scheduler/try", "success: 2 of 2 jobs passed. Not touched by the change, so not run: lib")
	notRun := slices.DeleteFunc(s.awaitTries(change, "lib SUCCESS", "test SUCCESS"), func(j *pb.Job) bool { return j.Name != "lib" })[0]
	contains(t, notRun.Detail, "touches none of its paths")
	docsChange := s.push("refs/heads/more-docs", "", files{"README.md": ""})
	asked := assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "more-docs", Jobs: []string{"test"}})).Jobs[0]
	s.awaitJob(asked.Id, types.JobSuccess)
	contains(t, s.why(asked.Id)[0].Summary, "touches none of its paths")
	assert.Equal(t, "attempts for the docs", len(s.tasks(&pb.ListTasksRequest{Commit: string(docsChange)})), 0)

	// A deployment that a force push has withdrawn is replaced, although the new head changes no page.
	web := s.Commit("web", files{"web/page": "b"})
	s.fetch()
	s.awaitTask("deploy", web, types.TaskSuccess)
	s.Git("reset", "--hard", string(docs))
	advance(files{"notes": "1"}, "success: 3 of 3 jobs passed"+stands+"lib, test")

	// The culprit is found among the commits that touch the server, and stays named behind others and over a restart.
	s.Commit("harmless", files{"server/main": "3"})
	s.Commit("notes", files{"notes": "2"})
	culprit := s.Commit("bug", files{"server/bug": ""})
	s.Commit("notes", files{"notes": "3"})
	s.fetch()
	isNamed := func() bool {
		failures := s.head().Failures
		return len(failures) == 1 && len(failures[0].Culprits) == 1 && slices.Equal(failures[0].Culprits[0].Commits, []string{string(culprit)})
	}
	s.eventually("the culprit is named", isNamed)
	s.stop()
	s.Commit("notes", files{"notes": "4"})
	s.start().awaitIdle()
	assert.Equal(t, "the verdict, and whether the culprit is named", fmt.Sprint(s.head().Verdict, " ", isNamed()), "fail true")
	assert.Equal(t, "deployments", deployed(), "aba")
	for _, task := range s.tasks(&pb.ListTasksRequest{}) {
		if task.StandsFor != "" || task.Name == "lib" && task.Commit != string(first) && task.Commit != string(change) {
			t.Errorf("%s ran at %s", task.Name, task.Commit)
		}
	}
}

func TestPathsSpareTheQueueARun(t *testing.T) {
	g := newGatedSite(t, "{}", `
tasks:
  test: {command: 'echo $SCHEDULER_REVISION >> $SHARED/passed'}
  server: {command: 'echo ran >> $SHARED/server; [ ! -e server/bug ]', paths: [server]}`)
	g.start().awaitVerdict("pass")
	g.queueUp("docs", files{"README.md": ""})
	g.awaitEnd("docs", mergequeue.Landed)
	assert.Equal(t, "runs", strings.Join(g.lines("server"), " "), "ran")
	g.queueUp("bug", files{"server/bug": ""})
	g.awaitEnd("bug", mergequeue.Rejected, "it breaks server")
}
