package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// push points a ref that is not a branch at a new commit on top of main.
func (s *site) push(ref, tasks string, more files) types.CommitID {
	s.Git("checkout", "-q", "--detach")
	commit := s.commit("for "+ref, tasks, more)
	s.Git("update-ref", ref, "HEAD")
	s.Git("checkout", "-q", "main")
	return commit
}

func (s *site) awaitTries(commit types.CommitID, want ...string) []*pb.Job {
	s.t.Helper()
	request := &pb.ListJobsRequest{Kind: "try", Commit: string(commit)}
	s.eventually(fmt.Sprint("the try jobs are ", want), func() bool { return slices.Equal(summary(s.jobs(request)), want) })
	return s.jobs(request)
}

func TestAForcedJobRunsAnyJobAtAnyCommit(t *testing.T) {
	s := newSite(t)
	s.more += "\nwindow: {period: 1s, commits: 1}"
	s.Time = time.Now().Add(-time.Hour)
	old := s.commit("old", `
tasks: {build: {command: "true", idempotent: true}, a: {command: "cat n", dependencies: [build]}, b: {command: "true", dependencies: [build]}}
jobs: {a: {tasks: [a], trigger: on demand}, b: {tasks: [b], trigger: weekly}}`, files{"n": "old"})
	s.Count(15, time.Second)
	s.start()
	for range 2 {
		made := assert.Must(s.TriggerJobs(s.ctx, &pb.TriggerJobsRequest{Commit: old.Short(), Jobs: []string{"b", "a", "a"}})).Jobs
		s.awaitJob(made[1].Id, types.JobSuccess)
		assert.Equal(t, "log", s.log(s.awaitJob(made[0].Id, types.JobSuccess).Tasks[1].Attempts[0].Id), "old")
	}
	builds := s.tasks(&pb.ListTasksRequest{Name: "build"})
	assert.Equal(t, "one build for each request, never reused", []any{len(builds), builds[0].ReusedFrom}, []any{2, ""})
	stranger := s.push("refs/pull/1/head", "", nil)
	contains(t, refusal(s.TriggerJobs(s.ctx, &pb.TriggerJobsRequest{Commit: string(stranger), Jobs: []string{"a"}})), "failed_precondition", "on no branch or tag")
}

func TestCancellingStopsWhatNoOtherJobNeeds(t *testing.T) {
	for _, kind := range []string{"regular", "forced", "try"} {
		t.Run(kind, func(t *testing.T) {
			s := newSite(t)
			s.repo = "branches: [main]"
			tasks := `
tasks: {shared: {command: '` + held + `'}, own: {command: 'sleep 600'}, last: {command: "true", dependencies: [shared, own]}}
jobs: {one: {tasks: [last], trigger: WHEN}, two: {tasks: [shared], trigger: WHEN}}`
			head := s.commit("first", strings.ReplaceAll(tasks, "WHEN", map[bool]string{true: "main", false: "on demand"}[kind == "regular"]), nil)
			s.start()
			switch kind {
			case "forced":
				s.trigger(head, "one", "two")
			case "try":
				assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "main", Jobs: []string{"one", "two"}}))
			}
			s.awaitTask("shared", head, types.TaskRunning)
			own := s.awaitTask("own", head, types.TaskRunning)
			one, two := s.jobs(&pb.ListJobsRequest{Name: "one"})[0], s.jobs(&pb.ListJobsRequest{Name: "two"})[0]
			canceled := assert.Must(s.CancelJob(s.ctx, &pb.CancelJobRequest{Id: one.Id, Reason: "enough"}))
			assert.Equal(t, "the answer", []any{canceled.Job.Kind, canceled.Job.Detail, canceled.StoppedTasks}, []any{kind, "enough", []string{own.Id}})
			assert.Equal(t, "the stopped task", s.awaitTask("own", head, types.TaskMishap).Reason, "canceled")
			s.release()
			s.awaitJob(two.Id, types.JobSuccess)
			s.stop()
			s.start().awaitIdle()
			contains(t, s.awaitJob(one.Id, types.JobCanceled).Job.CanceledBy, "local:")
			assert.Equal(t, "tasks", len(s.tasks(&pb.ListTasksRequest{})), 2)
			contains(t, refusal(s.CancelJob(s.ctx, &pb.CancelJobRequest{Id: one.Id})), "already ended as CANCELED")
		})
	}
}

func TestATryHasItsOwnTasksAndStandsForNothing(t *testing.T) {
	s := newSite(t)
	s.repo = "branches: [main]"
	s.commit("first", `tasks: {test: {command: "true"}}`, nil)
	change := s.push("refs/heads/feature", `
tasks:
  test: {command: '[ $SCHEDULER_TRY_REF ]'}
  same: {command: "true", idempotent: true, inputs: []}
  publish: {command: "true", head_only: true}`, nil)
	s.start()
	first := assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "feature"})).Jobs
	assert.Equal(t, "the ref", first[0].Ref, "refs/heads/feature")
	s.awaitTries(change, "same SUCCESS", "test SUCCESS")
	assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "heads/feature", Jobs: []string{"test"}}))
	s.awaitTries(change, "same SUCCESS", "test SUCCESS", "test SUCCESS")

	s.Git("merge", "-q", "--ff-only", "feature")
	s.fetch()
	s.awaitVerdict("fail")
	s.awaitIdle()
	var got []string
	for _, task := range s.tasks(&pb.ListTasksRequest{Commit: string(change)}) {
		// The culprit search adds attempts beyond the two that the job has.
		if task.Attempt < 2 {
			got = append(got, fmt.Sprint(task.Name, task.Ref, " ", task.Status, task.ReusedFrom))
		}
		if task.Ref != "" && len(task.Blamelist) > 0 {
			t.Errorf("a try task has a blamelist: %v", task)
		}
	}
	assert.Equal(t, "tasks", slices.Sorted(slices.Values(got)), []string{
		"publish SUCCESS", "same SUCCESS", "samerefs/heads/feature SUCCESS", "test FAILURE", "test FAILURE", "testrefs/heads/feature SUCCESS", "testrefs/heads/feature SUCCESS",
	})
}

func TestTryRefsAreFollowed(t *testing.T) {
	s := newSite(t)
	s.repo, s.pools = `try_refs: ["refs/pull/*/head", "refs/changes/*/*/*", "refs/heads/try/*"]`, "{default: {allow_try: true}, private: {}}"
	s.commit("first", `tasks: {test: {command: '[ ! -e slow ] || sleep 600'}}`, nil)
	s.Time = time.Now().Add(-30 * 24 * time.Hour)
	closed := s.push("refs/pull/1/head", "", nil)
	s.Time = time.Time{}
	slow := s.push("refs/pull/2/head", "", files{"slow": ""})
	s.start().awaitTask("test", slow, types.TaskRunning)

	newer := s.push("refs/pull/2/head", `tasks: {test: {command: "true"}, deploy: {command: "true", dimensions: ["pool:private"]}}`, nil)
	s.push("refs/pull/2/merge", "", files{"other": ""})
	s.fetch()
	contains(t, s.awaitTries(slow, "test CANCELED")[0].Detail, "a newer push, "+newer.Short())
	s.awaitTask("test", slow, types.TaskMishap)
	s.awaitTries(newer, "deploy CANCELED", "test SUCCESS")
	contains(t, refusal(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "2", Jobs: []string{"deploy"}})), "failed_precondition", `pool "private"`, "allow_try")

	one := s.push("refs/changes/45/12345/9", "", files{"slow": "1"})
	s.fetch()
	s.awaitTask("test", one, types.TaskRunning)
	two := s.push("refs/changes/45/12345/10", `tasks: {test: {command: 'echo <(ISSUE) <(PATCHSET) <(PATCH_REF)'}}`, nil)
	s.push("refs/changes/45/12345/meta", "", files{"notes": ""})
	broken, branch := s.push("refs/pull/3/head", "tasks: [", nil), s.push("refs/heads/try/x", "", files{"slow": "2"})
	s.fetch()
	s.awaitTries(one, "test CANCELED")
	assert.Equal(t, "Gerrit's variables", s.log(s.awaitTask("test", two, types.TaskSuccess).Id), "12345 10 refs/changes/45/12345/10\n")
	contains(t, s.awaitTries(broken, "(tasks file) MISHAP")[0].Detail, "tasks.yaml:1:")
	s.awaitTask("test", branch, types.TaskRunning)
	assert.Equal(t, "jobs of a branch that is a try ref", summary(s.jobs(&pb.ListJobsRequest{Commit: string(branch)})), []string{"test IN_PROGRESS"})
	contains(t, refusal(s.TriggerJobs(s.ctx, &pb.TriggerJobsRequest{Commit: string(branch), Jobs: []string{"test"}})), "on no branch or tag")
	s.Git("branch", "-D", "try/x")
	s.fetch()
	contains(t, s.awaitTries(branch, "test CANCELED")[0].Detail, "its ref is gone")

	s.stop()
	s.start()
	assert.Equal(t, "try jobs after a restart", len(s.jobs(&pb.ListJobsRequest{Kind: "try"})), 7)
	s.awaitTries(closed)
	s.pools = "{default: {allow_try: true}, private: {allow_try: true}}"
	s.reload()
	s.awaitTries(newer, "deploy CANCELED", "deploy SUCCESS", "test SUCCESS")
}

func TestSecretsAreMaskedAndKeptFromTries(t *testing.T) {
	s := newQuietSite(t)
	t.Setenv("SITE_TOKEN", "from-the-environment")
	gittest.WriteFiles(t, s.dir, files{"key": "\uFEFFfrom-a-file\r\n"})
	s.repo = `try_refs: ["refs/pull/*/head"]`
	s.pools = `{default: {allow_try: true, pass_env: ["SITE_*"], secrets: {A: {env: SITE_TOKEN}, B: {file: key}}}}`
	head := s.commit("first", `
tasks:
  asks: {command: 'echo "[$A] [$B] ${#A} ${#B} $(basename $(dirname $C))"', secrets: [A, B], caches: [{name: c, env: C}]}
  other: {command: 'echo "[$A$SITE_TOKEN]"'}`, nil)
	pull := s.push("refs/pull/1/head", "", nil)
	s.start()
	assert.Equal(t, "granted", s.log(s.awaitTask("asks", head, types.TaskSuccess).Id), "[***] [***] 20 11 c\n")
	assert.Equal(t, "not asked for", s.log(s.awaitTask("other", head, types.TaskSuccess).Id), "[]\n")
	assert.Equal(t, "a stranger's", s.log(s.awaitTask("asks", pull, types.TaskSuccess).Id), "[] [] 0 0 c_untrusted\n")
	asked := assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "main", Jobs: []string{"asks"}})).Jobs[0]
	assert.Equal(t, "an editor's try", s.log(s.awaitJob(asked.Id, types.JobSuccess).Tasks[0].Attempts[0].Id), "[] [] 0 0 c\n")
}

func TestPrepareIsNotRunForStrangers(t *testing.T) {
	s := newSite(t)
	s.repo, s.pools = `try_refs: ["refs/pull/*/head"], prepare: "sh ./prepare"`, "{default: {allow_try: true}}"
	s.commit("first", `tasks: {test: {command: "true"}}`, files{"prepare": ""})
	pull := s.push("refs/pull/1/head", "", files{"prepare": "touch " + s.dir + "/ran"})
	contains(t, s.start().awaitTask("test", pull, types.TaskMishap).Detail, "prepare_try")
	_, err := os.Stat(filepath.Join(s.dir, "ran"))
	assert.Equal(t, "it never ran", errors.Is(err, fs.ErrNotExist), true)
	s.repo += ", prepare_try: true"
	s.reload()
	s.awaitJob(assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "#1"})).Jobs[0].Id, types.JobSuccess)
}

func TestAReloadKeepsTasksRunning(t *testing.T) {
	s := newSite(t)
	head := s.commit("first", `tasks: {slow: {command: '`+held+`'}, gpu: {command: "true", dimensions: ["pool:gpu", "gpu:big"]}}`, nil)
	slow := s.start().awaitTask("slow", head, types.TaskRunning)
	for want, pools := range map[string]string{"is unset or empty": "{default: {secrets: [NO_SUCH_VARIABLE]}}", "needs a restart": "{}\nstore: {firestore: {project: p, endpoint: '127.0.0.1:1'}}", "needs authentication": "{}\naccess: {required: true}"} {
		s.pools = pools
		contains(t, fmt.Sprint(s.service.Reload(s.ctx, s.options())), want)
	}
	contains(t, s.why("gpu")[0].Summary, "no such pool")
	s.pools, s.more = "{default: {}, gpu: {}}", "worker: {slots: 2, dimensions: [gpu:big]}"
	s.reload()
	s.awaitTask("gpu", head, types.TaskSuccess)
	contains(t, s.get("/metrics").body, `pool="gpu"`)
	s.pools = "{default: {}}"
	s.reload()
	assert.Equal(t, "metrics of a pool that is gone", strings.Contains(s.get("/metrics").body, `pool="gpu"`), false)
	s.release()
	assert.Equal(t, "the task that ended", s.awaitTask("slow", head, types.TaskSuccess).Id, slow.Id)
}

func TestARefOnNoBranchIsAStrangers(t *testing.T) {
	s := newSite(t)
	head := s.commit("first", `tasks: {test: {command: '[ ! -e slow ] || sleep 600'}}`, nil)
	merge := s.push("refs/pull/1/merge", "", files{"slow": ""})
	s.Git("update-ref", "refs/pull/2/head", string(head))
	s.start()
	contains(t, refusal(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "refs/pull/1/merge"})), "allow_try")
	s.awaitJob(assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "2"})).Jobs[0].Id, types.JobSuccess)
	s.pools = "{default: {allow_try: true}}"
	s.reload()
	assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "refs/pull/1/merge"}))
	s.reload()
	s.awaitTries(merge, "test IN_PROGRESS")
}

func TestTheLastTasksOfAFailedTryCanBeStopped(t *testing.T) {
	for _, by := range []string{"a push", "a deletion", "a cancel"} {
		t.Run(by, func(t *testing.T) {
			s := newSite(t)
			s.repo, s.pools = `try_refs: ["refs/pull/*/head"]`, "{default: {allow_try: true}}"
			s.commit("first", `tasks: {test: {command: "true"}}`, nil)
			old := s.push("refs/pull/1/head", `{tasks: {bad: {command: '`+held+`; false', max_attempts: 1}, slow: {command: "sleep 600"}}, jobs: {all: {tasks: [bad, slow]}}}`, nil)
			s.start().awaitTask("slow", old, types.TaskRunning)
			s.release()
			switch job := s.awaitTries(old, "all FAILURE")[0]; by {
			case "a push":
				s.push("refs/pull/1/head", "", files{"x": ""})
			case "a deletion":
				s.Git("update-ref", "-d", "refs/pull/1/head")
			default:
				assert.Equal(t, "stopped", len(assert.Must(s.CancelJob(s.ctx, &pb.CancelJobRequest{Id: job.Id})).StoppedTasks), 1)
			}
			s.fetch()
			assert.Equal(t, "the reason", s.awaitTask("slow", old, types.TaskMishap).Reason, "canceled")
		})
	}
}

func TestAReloadIsNoNewerPush(t *testing.T) {
	s := newSite(t)
	s.repo, s.pools = `try_refs: ["refs/changes/*"]`, "{default: {allow_try: true}}"
	s.commit("first", `tasks: {test: {command: '[ ! -e slow ] || sleep 600'}}`, nil)
	one, two := s.push("refs/changes/01/1/1", "", files{"slow": ""}), s.push("refs/changes/01/1/2", "", nil)
	s.start().awaitTries(two, "test SUCCESS")
	assert.Must(s.TryJobs(s.ctx, &pb.TryJobsRequest{Ref: "refs/changes/01/1/1"}))
	s.reload()
	s.fetch()
	s.awaitTries(one, "test IN_PROGRESS")
}

func TestTheMainBranchMayHaveAnyName(t *testing.T) {
	s := newSite(t)
	s.Time = time.Now().Add(-9 * 24 * time.Hour)
	trunk := s.commit("first", `tasks: {test: {command: "true"}}`, nil)
	s.Time = time.Time{}
	s.push("refs/heads/feature", "", files{"x": ""})
	s.Git("branch", "-m", "main", "trunk")
	assert.Equal(t, "the first head", s.start().head().Commit.Id, string(trunk))
}

func TestWhyTellsOfTheRunsThatWereAskedFor(t *testing.T) {
	s := newSite(t)
	head := s.commit("first", `{tasks: {soak: {command: "false"}}, jobs: {night: {tasks: [soak], trigger: nightly}}}`, nil)
	contains(t, s.start().why("soak")[0].Summary, `periodic job "night"`, "0 2 * * * UTC")
	s.awaitJob(s.trigger(head, "night").Id, types.JobFailure)
	contains(t, s.why("soak")[0].Summary, "It failed (exit code 1)")
	s.commit("second", `tasks: {soak: {command: "true"}}`, nil)
	s.fetch()
	s.awaitVerdict("pass")
	assert.Must(s.PausePool(s.ctx, &pb.PausePoolRequest{Pool: "default"}))
	s.trigger("", "soak")
	assert.Equal(t, "a forced run that waits behind a pass", s.why("soak")[0].State, "paused")
}
