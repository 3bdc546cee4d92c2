package service

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

func TestARepositoryThatMovesKeepsItsHistory(t *testing.T) {
	s, library := newSite(t), gittest.New(t)
	const tasks = `
tasks:
  test: {command: 'echo "test $SCHEDULER_REPO" <(REPO) $(git remote get-url origin) $(git -C lib remote get-url origin) >> $SHARED/runs', checkout: git}
  lint: {command: 'test ! -e broken', max_attempts: 1}
  deploy: {command: 'echo deploy >> $SHARED/runs', head_only: true}
  publish: {command: 'echo publish >> $SHARED/runs'}
jobs:
  test: {tasks: [test]}
  lint: {tasks: [lint]}
  deploy: {tasks: [deploy]}
  release: {tasks: [publish], trigger: {tags: "v*"}}`
	awaitRuns := s.followRuns()
	root := assert.Must(filepath.EvalSymlinks(s.dir))
	before, after := filepath.Join(root, "web", "store.git"), "file://"+filepath.Join(root, "platform", "shop.git")
	testAt := func(url string) string {
		return fmt.Sprintf("test %[1]s %[1]s %[1]s %s/lib.git", url, url[:strings.LastIndex(url, "/")])
	}

	pinned := library.Commit("library", files{"code": ""})
	library.Git("clone", "-q", "--bare", ".", filepath.Join(root, "web", "lib.git"))
	s.Git("clone", "-q", library.Dir, "lib")
	s.Git("update-index", "--add", "--cacheinfo", "160000,"+string(pinned)+",lib")
	first := s.commit("first", tasks, files{".gitmodules": "[submodule \"lib\"]\npath = lib\nurl = ../lib.git\n"})
	s.Git("clone", "-q", "--bare", ".", before)
	s.url, s.repo = before, "branches: [main], queue: true"
	s.start()
	awaitRuns(testAt(before), "deploy")
	culprit := s.commit("second", "", files{"broken": ""})
	s.Git("tag", "v1")
	s.Git("push", "-q", before, "main", "v1")
	s.fetch()
	awaitRuns(testAt(before), "deploy", "publish")
	assert.Must(s.AddMute(s.ctx, &pb.AddMuteRequest{Test: "TestSlow", Reason: "it is slow"}))
	assert.Must(s.PauseQueue(s.ctx, &pb.PauseQueueRequest{Reason: "we are moving"}))
	attempts := len(s.tasks(&pb.ListTasksRequest{}))

	s.stop()
	s.url = after
	assert.Equal(t, "moving", os.Rename(filepath.Join(root, "web"), filepath.Join(root, "platform")), nil)
	assert.Equal(t, "renaming", os.Rename(filepath.Join(root, "platform", "store.git"), strings.TrimPrefix(after, "file://")), nil)
	s.repo = fmt.Sprintf("branches: [main], queue: true, identity: %q", before)
	s.start().awaitIdle()
	assert.Equal(t, "attempts", len(s.tasks(&pb.ListTasksRequest{})), attempts)
	for _, name := range []string{after, "shop", before, "store"} {
		status := assert.Must(s.GetStatus(s.ctx, &pb.GetStatusRequest{Repo: name})).Repos[0]
		assert.Equal(t, "the names of "+name, []string{status.Name, status.GetUrl()}, []string{before, after})
	}
	assert.Equal(t, "culprit", assert.Must(s.ListCulprits(s.ctx, &pb.ListCulpritsRequest{Repo: after})).Culprits[0].Commits, []string{string(culprit)})
	assert.Equal(t, "mutes", len(assert.Must(s.ListMutes(s.ctx, &pb.ListMutesRequest{Repo: after})).Mutes), 1)
	contains(t, s.get("/queue").body, "we are moving")
	contains(t, s.get("/commits/"+string(first)).body, "· "+after)

	// A change is fetched from the new place, tested there, and pushed there.
	assert.Must(s.ResumeQueue(s.ctx, &pb.ResumeQueueRequest{Repo: "shop"}))
	s.Git("rm", "-q", "broken")
	s.commit("third", "", nil)
	s.Git("push", "-q", after, "main:refs/heads/fix")
	assert.Must(s.Land(s.ctx, &pb.LandRequest{Repo: after, Ref: "fix"}))
	s.eventually("the change has landed", func() bool { return s.head().Commit.Id != string(culprit) })
	awaitRuns(testAt(after), testAt(after), "deploy") // The merge is tested, and so is the change's own commit.

	// The repository moves again while the service runs, and its branch is moved back. Nothing is deployed.
	s.url = filepath.Join(root, "platform", "third.git")
	assert.Equal(t, "moving again", os.Rename(strings.TrimPrefix(after, "file://"), s.url), nil)
	s.Git("push", "-q", "--force", s.url, string(first)+":refs/heads/main")
	s.reload()
	s.eventually("the branch has moved back", func() bool { return s.head().Commit.Id == string(first) })
	s.awaitIdle()
	awaitRuns()

	// A fork that replaces its original can be declared new.
	s.repo = fmt.Sprintf("identity: %q", s.url)
	s.reload()
	assert.Equal(t, "the new identity", assert.Must(s.GetStatus(s.ctx, &pb.GetStatusRequest{})).Repos[0].Name, s.url)
}
