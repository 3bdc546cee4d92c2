package service

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const greenRef = "refs/heads/green"

// greenTasks has a task that passes, and one that exits with the number in the file "exit".
const greenTasks = `tasks: {lint: {command: "true"}, test: {command: "exit $(cat exit)", skip_exit_codes: [125]}}`

func newGreenSite(t *testing.T) *site {
	s := newSite(t)
	s.repo = "last_green: " + greenRef
	s.more += "\nculprit_search: false"
	// The hook notes every value that a push gives the ref.
	s.setHook("post-receive", "cut -d' ' -f2 >>"+filepath.Join(s.dir, "pushed"))
	return s
}

func (s *site) setHook(name, script string) {
	path := filepath.Join(s.Dir, ".git", "hooks", name)
	assert.Equal(s.t, "making the folder", os.MkdirAll(filepath.Dir(path), 0o755), nil)
	assert.Equal(s.t, "writing the hook", os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o755), nil)
}

func (s *site) pushedGreens() (commits []types.CommitID) {
	text, _ := os.ReadFile(filepath.Join(s.dir, "pushed")) // There is no file before the first push.
	for id := range strings.FieldsSeq(string(text)) {
		commits = append(commits, types.CommitID(id))
	}
	return commits
}

func (s *site) greenAt() types.CommitID {
	return types.CommitID(s.Git("for-each-ref", "--format=%(objectname)", greenRef))
}

// awaitGreen waits until the status has the ref at a commit, with a problem that contains a text, or with none.
func (s *site) awaitGreen(commit types.CommitID, problem string) {
	s.t.Helper()
	s.eventually("last_green is at "+commit.Short()+" "+problem, func() bool {
		g := assert.Must(s.GetStatus(s.ctx, &pb.GetStatusRequest{})).Repos[0].LastGreen
		return g.Commit == string(commit) && strings.Contains(g.Error, problem) && (g.Error == "") == (problem == "")
	})
}

func TestLastGreenIsOnlyEverAtAGreenCommit(t *testing.T) {
	s := newGreenSite(t)
	first := s.commit("first", greenTasks, files{"exit": "0"})
	s.Commit("fails", files{"exit": "1"})
	s.Commit("cannot be tested", files{"exit": "125"})
	s.commit("has a mishap", `tasks: {test: {command: "true", secrets: [NOT_GRANTED]}}`, nil)
	s.commit("has a broken tasks file", "tasks: [", nil)
	s.commit("has no regular job", `{tasks: {test: {command: "true"}}, jobs: {test: {tasks: [test], trigger: on demand}}}`, nil)
	s.commit("is not deployed", `tasks: {test: {command: "true"}, deploy: {command: "true", head_only: true}}`, nil)
	skipped := s.commit("has a skipped task", `tasks: {test: {command: "true"}, slow: {command: "true"}}`, nil)
	s.push("refs/heads/feature", greenTasks, files{"exit": "0"})
	s.writeStore(db.Batch{State: db.State{SkipRules: map[string]*types.SkipRule{"slow": {Name: "slow", TaskPatterns: []string{"slow"}}}}})
	s.start().settle(skipped, types.TaskSuccess)
	s.awaitGreen(first, "")

	// A commit of a merged branch is not on the main branch's own line.
	s.Git("merge", "-q", "--no-ff", "-m", "merge", "feature")
	merge := s.Head()
	s.fetch()
	s.awaitGreen(merge, "")
	s.fetch()
	heads := assert.Must(s.GetStatus(s.ctx, &pb.GetStatusRequest{})).Repos[0].Heads
	assert.Equal(t, "the watched branches", len(heads), 2)
	assert.Equal(t, "every value of the ref", s.pushedGreens(), []types.CommitID{first, merge})
}

func TestLastGreenCountsAMutedTestAsItsJobDoes(t *testing.T) {
	s := newGreenSite(t)
	first := s.commit("first", tapTasks, tapResults())
	second := s.Commit("cart fails", tapResults("cart"))
	s.start().settle(second, types.TaskFailure)
	s.awaitGreen(first, "")
	assert.Must(s.AddMute(s.ctx, &pb.AddMuteRequest{Test: "cart", Reason: "known"}))
	s.awaitGreen(second, "")
}

func TestLastGreenSurvivesARestartAForcePushAndARefusal(t *testing.T) {
	s := newGreenSite(t)
	first := s.commit("first", greenTasks, files{"exit": "0"})
	second := s.Commit("second", nil)
	s.start().awaitGreen(second, "")
	s.awaitIdle()
	s.stop()
	s.Git("reset", "-q", "--hard", string(first))
	s.Commit("replaces the second, and fails", files{"exit": "1"})
	s.start().awaitGreen(first, "")

	s.setHook("pre-receive", "echo 'green is protected'; exit 1")
	third := s.Commit("third", files{"exit": "0"})
	s.fetch()
	s.awaitGreen(first, "was refused: green is protected")
	contains(t, s.get("/").body, "green is protected")
	s.setHook("pre-receive", "")
	assert.Equal(t, "taking the remote away", os.Rename(s.Dir, s.Dir+".away"), nil)
	s.awaitGreen(first, "read HEAD of")
	assert.Equal(t, "bringing it back", os.Rename(s.Dir+".away", s.Dir), nil)
	s.awaitGreen(third, "")
	assert.Equal(t, "the ref", s.greenAt(), third)
}

func TestLastGreenKnowsItsOwnPushAfterItMissedTheAnswer(t *testing.T) {
	s := newGreenSite(t)
	s.setHook("post-receive", strings.ReplaceAll(held, "$SHARED", s.dir))
	first := s.commit("first", greenTasks, files{"exit": "0"})
	s.start()
	s.eventually("the push has arrived", func() bool { return s.greenAt() == first })
	assert.Equal(t, "the loop answers during the push", s.head().Verdict, "pass")
	s.stop()
	s.release()
	s.Git("commit", "-q", "--amend", "-m", "rewritten")
	s.start().awaitGreen(s.Head(), "")
}

func TestLastGreenLeavesACommitWhosePassesAreWithdrawn(t *testing.T) {
	s := newGreenSite(t)
	first := s.commit("first", greenTasks, files{"exit": "0"})
	s.start().awaitGreen(first, "")
	s.stop()
	// The tasks' records go, as if they had been discarded.
	store, _, err := OpenStore(s.ctx, s.options())
	tasks := assert.Must(assert.Must(store, err).Tasks(s.ctx, db.TaskQuery{}))
	assert.Equal(t, "closing", store.Close(), nil)
	for _, task := range tasks {
		task.Discarded = true
	}
	s.writeStore(db.Batch{Tasks: tasks, State: db.State{Pauses: map[types.Pool]*types.Pause{"default": {By: "me"}}}})
	s.start().awaitGreen("", "")
	assert.Equal(t, "the ref", s.greenAt(), "")
	assert.Must(s.ResumePool(s.ctx, &pb.ResumePoolRequest{Pool: "default"}))
	s.awaitGreen(first, "")
}

func TestLastGreenOverwritesNobodysWork(t *testing.T) {
	s := newGreenSite(t)
	first := s.commit("first", greenTasks, files{"exit": "0"})
	work := s.push(greenRef, "", files{"work": ""})
	second := s.Commit("second", nil)
	s.start().settle(second, types.TaskSuccess)
	s.awaitGreen("", "somebody else has put it at "+work.Short())
	s.Git("update-ref", greenRef, string(first))
	s.awaitGreen(second, "")

	s.Git("checkout", "-q", "green")
	s.Git("update-ref", "refs/heads/main", s.Git("commit-tree", "-m", "third", "-p", "main", "main^{tree}"))
	s.fetch()
	s.awaitGreen(second, "the branch that the repository's HEAD names")

	s.Git("checkout", "-q", "--detach", string(first))
	s.Git("branch", "-m", "main", "feature")
	s.fetch()
	s.awaitGreen(second, "none of the watched branches is main")
	assert.Equal(t, "every value of the ref", s.pushedGreens(), []types.CommitID{second})
}

func TestADryRunLeavesLastGreenAlone(t *testing.T) {
	s := newGreenSite(t)
	o := s.options()
	o.DryRun = true
	assert.Equal(t, "refs to keep", len((&setup{options: o}).lastGreenSettings()), 0)
}
