package service

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const breakable = `tasks: {build: {command: "mkdir -p out/a; echo app >out/a/app; echo z >out/z; ln -s z out/link", outputs: [out]}, test: {dependencies: [build], command: 'cat n; [ ! -e broken ]'}}`

// withBreak makes a history of 12 commits, and returns the one that broke the test.
func (s *site) withBreak() types.CommitID {
	s.commit("first", breakable, files{"n": "0"})
	s.Count(5, 0)
	culprit := s.Commit("break it", files{"broken": "", "n": "the culprit's log\n"})
	s.Count(5, 0)
	return culprit
}

func TestStatusNamesTheCulpritAndSearchesPage(t *testing.T) {
	s := newSite(t)
	culprit := s.withBreak()
	s.start().awaitIdle()
	head := s.head()
	assert.Equal(t, "head", []any{head.Branch, head.Verdict, summary(head.FailingJobs), head.PassedJobs}, []any{"main", "fail", []string{"test FAILURE"}, int32(1)})
	found := head.Failures[0].Culprit
	assert.Equal(t, "culprit", []string{found.Kind, found.Commits[0], found.Subject, found.Author}, []string{"commit", string(culprit), "break it", "Test Author"})
	assert.Equal(t, "its log", s.log(found.TaskId), "the culprit's log\n")

	all := s.tasks(&pb.ListTasksRequest{})
	isRepeat := func(task *pb.Task) bool {
		return task.Purpose == "search" && (task.Attempt > 1 || task.Attempt == 1 && task.Status == "SUCCESS")
	}
	assert.Equal(t, "tasks: 12 builds, 6 passes and 6 failures twice, besides the search's repeats", len(slices.DeleteFunc(slices.Clone(all), isRepeat)), 30)
	var paged []*pb.Task
	for request := (&pb.ListTasksRequest{PageSize: 5, Status: "failure", NameContains: "ES"}); ; {
		page := assert.Must(s.ListTasks(s.ctx, request))
		paged = append(paged, page.Tasks...)
		request.PageToken = page.NextPageToken
		if page.NextPageToken == "" {
			break
		}
	}
	failures := slices.DeleteFunc(all, func(task *pb.Task) bool { return task.Status != "FAILURE" })
	assert.Equal(t, "pages", slices.EqualFunc(paged, failures, func(a, b *pb.Task) bool { return a.Id == b.Id }), true)
	for _, revision := range []string{culprit.Short()[:5], strings.ToUpper(culprit.Short()), "main~5", string(culprit)} {
		assert.Equal(t, "jobs at "+revision, summary(s.jobs(&pb.ListJobsRequest{Commit: revision})), []string{"build SUCCESS", "test FAILURE"})
	}
	task := assert.Must(s.GetTask(s.ctx, &pb.GetTaskRequest{Id: found.TaskId}))
	assert.Equal(t, "a task's attempts and jobs", []any{len(task.Attempts), summary(task.Jobs)},
		[]any{len(s.tasks(&pb.ListTasksRequest{Commit: string(culprit), NameContains: "test"})), []string{"test FAILURE"}})

	s.Git("rm", "-q", "broken")
	s.Commit("mend it", nil)
	s.fetch()
	s.awaitVerdict("pass")
	assert.Equal(t, "fixed", assert.Must(s.ListCulprits(s.ctx, &pb.ListCulpritsRequest{})).Culprits[0].Fixed, true)
}

func TestWrongRequestsSayWhy(t *testing.T) {
	s := newSite(t)
	s.commit("first", `{tasks: {test: {command: "true"}}, jobs: {all: {tasks: [test]}}}`, nil)
	s.start()
	for _, c := range []struct{ method, body, code, want string }{
		{"GetTask", `{}`, "invalid_argument", "ID of a task"},
		{"GetTask", `{"id": "x"}`, "not_found", "no task"},
		{"GetJob", `{"id": "x"}`, "not_found", "no job"},
		{"ListTasks", `{"stauts": "x"}`, "invalid_argument", "stauts"},
		{"ListTasks", `{"status": "red"}`, "invalid_argument", "FAILURE"},
		{"ListTasks", `{"page_size": 1001}`, "invalid_argument", "1000"},
		{"ListTasks", `{"page_token": "eA"}`, "invalid_argument", "page_token"},
		{"ListJobs", `{"repo": "other"}`, "not_found", "other"},
		{"ListJobs", `{"commit": "abcdef1"}`, "not_found", "not a commit"},
		{"ListJobs", `{"commit": "--output=x"}`, "invalid_argument", "not a hash"},
		{"ListJobs", `{"commit": "HEAD^{/x}"}`, "invalid_argument", "not a hash"},
		{"Explain", `{"target": "tset"}`, "not_found", `did you mean \"test\"`},
		{"Explain", `{"target": "test", "commit": "` + strings.Repeat("a", 40) + `"}`, "not_found", "has no commit"},
		{"TriggerJobs", `{}`, "invalid_argument", "at least one job"},
		{"TriggerJobs", `{"jobs": ["test"]}`, "not_found", `the job \"all\" needs it`},
		{"TryJobs", `{"ref": "absent"}`, "not_found", "that is pushed there"},
		{"TryJobs", `{"ref": "main", "commit": "0123456789"}`, "failed_precondition", "push it first"},
		{"TryJobs", `{"ref": "--upload-pack=x"}`, "not_found", "cannot be the name"},
		{"TryJobs", `{"ref": "ma*"}`, "not_found", "cannot be the name"},
		{"PausePool", `{"pool": "x"}`, "not_found", "default"},
		{"PausePool", `{"pool": "default", "reason": "a\nb"}`, "invalid_argument", "one line"},
		{"AddSkipRule", `{"name": "r"}`, "invalid_argument", "match everything"},
		{"AddSkipRule", `{"task_patterns": ["x"]}`, "invalid_argument", "needs a name"},
		{"AddSkipRule", `{"name": "r", "task_patterns": ["("]}`, "invalid_argument", "missing closing"},
		{"AddSkipRule", `{"name": "r", "task_patterns": [""]}`, "invalid_argument", "is empty"},
		{"AddSkipRule", `{"name": "r", "commits": ["` + strings.Repeat("a", 40) + `"]}`, "not_found", "not a commit"},
		{"AddSkipRule", `{"name": "r", "commits": ["main..main"]}`, "invalid_argument", "no commits"},
		{"AddSkipRule", `{"name": "r", "task_patterns": ["x"], "expires": "2001-01-01T00:00:00Z"}`, "invalid_argument", "future"},
		{"DeleteSkipRule", `{"name": "r"}`, "not_found", "no skip rule"},
		{"ListTasks", `{"name": "` + strings.Repeat("x", 1<<20) + `"}`, "resource_exhausted", ""},
		{"Later", `{}`, "unimplemented", "Later"},
	} {
		contains(t, s.post(c.method, c.body).body, `"code":"`+c.code+`"`, c.want)
	}
	assert.Equal(t, "changes", s.post("ListChanges", "").body, `{"changes":[]}`)
}

func TestGRPCAndItsReflection(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, nil)
	s.Feed("commit refs/heads/main\ncommitter \xff <a@example.com> 1900000000 +0000\ndata 6\ncaf\xe9 \nfrom refs/heads/main^0\n", "fast-import", "--quiet")
	s.Git("branch", "caf\xe9")
	s.start()
	conn := assert.Must(grpc.NewClient(strings.TrimPrefix(s.Server, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	status := &pb.GetStatusResponse{}
	assert.Equal(t, "calling", conn.Invoke(s.ctx, pb.SchedulerServiceGetStatusProcedure, &pb.GetStatusRequest{}, status), nil)
	assert.Equal(t, "a name that is not UTF-8", status.Repos[0].Heads[1].Branch, "caf?")
	contains(t, fmt.Sprint(conn.Invoke(s.ctx, pb.SchedulerServiceGetJobProcedure, &pb.GetJobRequest{Id: "x"}, status)), "NotFound")
	stream := assert.Must(reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(s.ctx))
	assert.Equal(t, "asking", stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}}), nil)
	contains(t, assert.Must(stream.Recv()).String(), pb.SchedulerServiceName)
}

func TestALogIsFollowedAndOutputsAreDownloads(t *testing.T) {
	s := newSite(t)
	head := s.commit("first", `tasks: {t: {outputs: [out], command: 'echo "<html>one"; `+held+`; echo two; mkdir -p out/a; echo "<html>" >"out/a/x y.html"; : >out/a.b; ln -s a out/link'}}`, nil)
	id := s.start().awaitTask("t", head, types.TaskRunning).Id
	stream := assert.Must(s.ReadLog(s.ctx, &pb.ReadLogRequest{TaskId: id, Offset: 1, Follow: true}))
	var got string
	for stream.Receive() {
		got += string(stream.Msg().Data)
		if got == "html>one\n" {
			s.release()
		}
	}
	assert.Equal(t, "the stream", []any{got, stream.Err()}, []any{"html>one\ntwo\n", nil})
	tail := s.get("/tasks/" + id + "/log?offset=2&tail=6")
	assert.Equal(t, "the tail", []string{tail.body, tail.Header.Get("Log-Offset"), tail.Header.Get("Log-Ended")}, []string{"e\ntwo\n", "8", "true"})

	var listed []string
	for request := (&pb.ListOutputsRequest{TaskId: id, PageSize: 1}); ; {
		page := assert.Must(s.ListOutputs(s.ctx, request))
		listed = append(listed, page.Outputs[0].Path+page.Outputs[0].Target)
		request.PageToken = page.NextPageToken
		if page.NextPageToken == "" {
			break
		}
	}
	assert.Equal(t, "outputs", listed, []string{"out/a/x y.html", "out/a.b", "out/linka"})
	file := s.get("/tasks/" + id + "/outputs/out/a/x%20y.html")
	assert.Equal(t, "a file", []string{file.body, file.Header.Get("Content-Disposition")}, []string{"<html>\n", `attachment; filename="x y.html"`})
	for kind, r := range map[string]response{"text/plain; charset=utf-8": s.get("/tasks/" + id + "/log"), "application/octet-stream": file} {
		assert.Equal(t, "type", []string{r.Header.Get("Content-Type"), r.Header.Get("X-Content-Type-Options")}, []string{kind, "nosniff"})
		contains(t, r.Header.Get("Content-Security-Policy"), "sandbox", "default-src 'none'")
	}
	for path, want := range map[string]int{"out/a.b": 200, "out/link": 400, "out/link/x%20y.html": 404, "out": 400, "%2e%2e%2f%2e%2e%2fscheduler.db": 404} {
		assert.Equal(t, path, s.get("/tasks/"+id+"/outputs/"+path).StatusCode, want)
	}
	assert.Equal(t, "losing the files", os.RemoveAll(s.service.Dir.Blobs()), nil)
	contains(t, s.get("/tasks/"+id).body, "no longer kept")
}

func TestWhyNamesEachHold(t *testing.T) {
	s := newSite(t)
	s.more = "worker: {slots: 1, dimensions: [gpu:none]}"
	head := s.commit("first", `
tasks:
  first: {command: '`+held+`'}
  second: {command: "true"}
  third: {command: "true"}
  after: {command: "true", dependencies: [third]}
  gpu: {command: "true", dimensions: ["gpu:big", "os:Linux|Mac"]}
jobs: {first: {tasks: [first], priority: 1}, second: {tasks: [second], priority: 0.8}, rest: {tasks: [after, gpu]}}`, nil)
	s.start().awaitTask("first", head, types.TaskRunning)
	states := func(target string) (all []string) {
		for _, x := range s.why(target) {
			all = append(all, fmt.Sprint(x.Task, " ", x.State, " ", x.Place, "/", x.QueueLength))
		}
		return all
	}
	s.eventually("the machines are known", func() bool { return s.why("gpu")[0].State == "no_machine" })
	assert.Equal(t, "a job", states("rest"), []string{"third queued 2/2", "after dependency 0/0", "gpu no_machine 0/0"})
	assert.Equal(t, "a chain", states("after"), []string{"after dependency 0/0", "third queued 2/2"})
	assert.Equal(t, "a running task", states("first"), []string{"first running 0/0"})
	gpu, second := s.why("gpu")[0], s.why("second")[0]
	assert.Equal(t, "the nearest", []any{gpu.NearestMachine != "", gpu.Lacks}, []any{true, []string{"gpu:big"}})
	assert.Equal(t, "terms", fmt.Sprintf("%s %.2f, %s %.2f, %.2f", second.Terms[0].Name, second.Terms[0].Value, second.Terms[1].Name, second.Terms[1].Value, second.Score), "gain 2.00, priority 0.80, 1.60")
	forced := s.trigger(head, "second")
	assert.Equal(t, "behind a forced job", append(states(forced.Id), states("second")...), []string{"second queued 1/3", "second queued 2/3"})

	pool := assert.Must(s.ListPools(s.ctx, &pb.ListPoolsRequest{})).Pools[0]
	assert.Equal(t, "the pool", []int32{pool.Machines, pool.IdleMachines, pool.Running, pool.Waiting, pool.Demands[1].Machines}, []int32{1, 0, 1, 4, 0})
	contains(t, s.get("/pools").body, "Work that has no machine", "lacks gpu:big")

	assert.Must(s.PausePool(s.ctx, &pb.PausePoolRequest{Pool: "default", Reason: "moving"}))
	added := assert.Must(s.AddSkipRule(s.ctx, &pb.AddSkipRuleRequest{Name: "r", TaskPatterns: []string{"^th"}, Commits: []string{head.Short()}}))
	assert.Equal(t, "the rule", []any{added.MatchedTasks, added.SkipRule.Commits}, []any{int32(1), []string{string(head)}})
	contains(t, refusal(s.AddSkipRule(s.ctx, &pb.AddSkipRuleRequest{Name: "r", TaskPatterns: []string{"x"}})), "already_exists")
	s.release()
	s.awaitTask("first", head, types.TaskSuccess)
	s.stop()
	s.start()
	assert.Equal(t, "after a restart", append(states("second"), states("after")...), []string{"second paused 2/2", "after dependency 0/0", "third skip_rule 0/0"})
	contains(t, s.why("second")[0].Summary, "paused by local:", "moving")
	assert.Equal(t, "tasks while paused", len(s.tasks(&pb.ListTasksRequest{})), 1)

	assert.Must(s.ResumePool(s.ctx, &pb.ResumePoolRequest{Pool: "default"}))
	s.awaitJob(forced.Id, types.JobSuccess)
	s.awaitIdle()
	assert.Equal(t, "a skipped task's attempts", len(s.tasks(&pb.ListTasksRequest{Name: "third"})), 0)
	assert.Must(s.DeleteSkipRule(s.ctx, &pb.DeleteSkipRuleRequest{Name: "r"}))
	contains(t, s.why(s.awaitTask("after", head, types.TaskSuccess).Id)[0].Summary, "It passed.", "first result")
	var actions []string
	for _, change := range assert.Must(s.ListChanges(s.ctx, &pb.ListChangesRequest{})).Changes {
		actions = append(actions, change.Action)
		assert.Equal(t, "who", change.By, "local:"+client.UserName())
	}
	assert.Equal(t, "changes", actions, []string{"delete_skip_rule", "resume", "add_skip_rule", "pause", "trigger"})
}

func TestAPushHookFetches(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, nil)
	s.start()
	pushed := s.Commit("pushed", nil)
	assert.Equal(t, "the hook", s.send(http.MethodPost, "/hooks/fetch?repo=app", `{"any": "thing"}`).StatusCode, http.StatusAccepted)
	s.eventually("the commit is known", func() bool { return s.head().Commit.Id == string(pushed) })
}
