package planner

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

const jobsByRefs = `
tasks: {test: {command: x}, docs: {command: x}, pack: {command: x}, title: {command: x}, publish: {command: x, head_only: true}}
jobs:
  test: {tasks: [test]}
  docs: {tasks: [docs], trigger: {branches: main}}
  pack: {tasks: [pack], trigger: {branches: "release/*"}}
  title: {tasks: [title], trigger: {pull_requests: true}}
  publish: {tasks: [test, publish], trigger: {tags: "v*"}}`

// publishBranches gives the planner the window of some branches, each written as name=head. The first is main.
func (s *fixture) publishBranches(branches ...string) {
	var query history.Query
	var heads []history.NamedHead
	for _, text := range branches {
		name, head, _ := strings.Cut(text, "=")
		heads = append(heads, history.NamedHead{Name: name, Head: types.CommitID(head)})
		query.Branches = append(query.Branches, history.Branch{Head: types.CommitID(head), MinCommits: math.MaxInt})
	}
	query.Main = heads[0].Head
	window := s.graph.Window(query).Commits
	history.AssignBranches(window, heads)
	var commits []Commit
	for _, c := range window {
		commits = append(commits, Commit{Commit: c, File: s.files[c.ID], Untouched: s.untouchedAt(c)})
	}
	s.SetHistory(s.now, testRepo, commits)
}

// commitLine adds commits on top of a parent, which may be empty.
func (s *fixture) commitLine(parent types.CommitID, ids ...types.CommitID) {
	for _, id := range ids {
		s.now = s.now.Add(time.Minute)
		s.commit(id, parent)
		parent = id
	}
}

// withRefs returns a sorted list such as "pack@c1:release/1", with the names of each attempt's refs.
func withRefs(tasks []*types.Task) string {
	var all []string
	for _, t := range tasks {
		all = append(all, fmt.Sprintf("%s@%s:%s%s", t.Name, t.Commit, spec.BranchName(t.Refs.Branch), spec.TagName(t.Refs.Tag)))
	}
	return strings.Join(slices.Sorted(slices.Values(all)), " ")
}

func TestCommitsGetTheJobsOfTheirBranches(t *testing.T) {
	s := newFixture(t, serveRules, jobsByRefs)
	s.commitLine("", "c1", "c2")
	s.publishBranches("main=c2")
	expect(t, "on main", withRefs(s.drain(2)), "docs@c1:main docs@c2:main test@c1:main test@c2:main")

	s.publishBranches("main=c2", "release/1=c2", "feature=c2")
	expect(t, "the last green commit while the release's job waits", s.LastGreen(testRepo, "c2"), "c2")
	for branch, want := range map[string][2]int{"main": {2, 2}, "release/1": {1, 2}, "feature": {1, 1}} {
		h := s.HealthOf(testRepo, "c2", "c2", branch)
		expect(t, "passed jobs and all jobs of "+branch, [2]int{h.Passed, h.Jobs}, want)
	}
	expect(t, "for a branch that is cut from main's head", withRefs(s.drain(2)), "pack@c2:release/1")

	s.commitLine("c2", "f1")
	s.commitLine("c2", "r1")
	s.commitLine("c2", "c3")
	s.publishBranches("main=c3", "release/1=r1", "feature=f1")
	expect(t, "once they part", withRefs(s.drain(2)), "docs@c3:main pack@r1:release/1 test@c3:main test@f1:feature test@r1:release/1")
}

func TestAReleaseJobsFailureIsTracedOnItsBranchAndLeavesMainGreen(t *testing.T) {
	s := newFixture(t, runRules, jobsByRefs)
	s.failWhere(func(t *types.Task) bool { return t.Name == "pack" && t.Commit >= "r2" })
	s.commitLine("", "c1", "c2", "c3", "c4")
	s.commitLine("c2", "r1", "r2", "r3", "r4")
	s.publishBranches("main=c4", "release/1=r4")
	for _, task := range s.drain(2) {
		if task.Name == "pack" && (task.Commit == "c3" || task.Commit == "c4") {
			t.Errorf("pack ran at %s, which the release does not have", task.Commit)
		}
	}
	s.expectCulprits("pack commit [r2]")

	s.failWhere(ofTask("pack"))
	s.publishBranches("main=c4", "release/1=r4", "release/2=c4")
	s.drain(2)
	expect(t, "main's failures", len(s.HealthOf(testRepo, "c4", "c4", "main").Failures), 0)
	expect(t, "the new release's failures", len(s.HealthOf(testRepo, "c4", "c4", "release/2").Failures), 1)
	expect(t, "the last green commit", s.LastGreen(testRepo, "c4"), "c4")
}

func TestATagsAttemptsCountOnlyForItsJob(t *testing.T) {
	s := newFixture(t, serveRules, jobsByRefs)
	s.failWhere(func(t *types.Task) bool { return t.ForTag && t.Name == "test" })
	s.commitLine("", "c1", "c2")
	s.publishBranches("main=c2")
	job := &types.Job{
		ID: "j", RepoState: types.RepoState{Repo: testRepo, Commit: "c1"}, Refs: types.Refs{Tag: "refs/tags/v1"}, Name: "publish",
		Kind: types.JobTag, Isolated: true, Status: types.JobInProgress, Created: s.now,
	}
	expect(t, "adding the job", s.AddJob(s.now, job, s.file), nil)
	all := s.drain(1)
	expect(t, "runs", withRefs(all), "docs@c1:main docs@c2:main publish@c1:v1 test@c1:main test@c1:v1 test@c1:v1 test@c2:main")
	ofTag := slices.DeleteFunc(all, func(t *types.Task) bool { return !t.ForTag })
	for _, task := range ofTag {
		expect(t, "the blamelist", task.Blamelist, nil)
	}
	expect(t, "the tag's job", job.Status, types.JobFailure)
	expect(t, "flakes", len(s.Flakes()), 0)

	s.Planner = New(Settings{Decay: 1, Backfill: true, NewID: func() types.TaskID { s.jobs++; return types.TaskID(fmt.Sprint("n", s.jobs)) }})
	s.publishBranches("main=c2")
	s.Restore(s.now, Records{Tasks: ofTag})
	expect(t, "the commit's own job after a restart", s.status("test", "c1"), types.JobInProgress)
}

func TestTheQueueRequiresTheJobsOfItsTarget(t *testing.T) {
	s := newLine(t, jobsByRefs, 1)
	s.enqueue("x")
	runs := s.step(9)
	expect(t, "in the queue", slices.Sorted(strings.FieldsSeq(changesOf(runs))), []string{"docs@x", "test@x"})
	expect(t, "refs", runs[0].Refs, types.Refs{Target: "refs/heads/main"})
	s.expectQueue("x", "")
}

func TestAJobEndsWhenItsBranchLeavesTheCommit(t *testing.T) {
	s := newFixture(t, serveRules, `
tasks: {build: {command: x}, e2e: {command: x, dependencies: [build]}}
jobs: {e2e: {tasks: [e2e], trigger: {branches: staging}}}`)
	s.commitLine("", "c1", "c2")
	s.publishBranches("main=c2", "staging=c1")
	build := s.begin(machines(1))
	s.Update(s.now, build[0].ID, Report{TaskResult: types.TaskResult{Status: types.TaskSuccess, Reason: types.ReasonExit}})
	job := s.TakeChanges().Jobs
	expect(t, "the stored jobs", len(job), 1)
	s.publishBranches("main=c2", "staging=c2")
	expect(t, "once the branch has moved on", job[0].Status, types.JobCanceled)
	s.publishBranches("main=c2", "staging=c1")
	expect(t, "once it is back", withRefs(s.drain(1)), "e2e@c1:staging")
	expect(t, "the job then", job[0].Status, types.JobSuccess)
}
