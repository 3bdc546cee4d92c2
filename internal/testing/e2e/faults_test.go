package e2e

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.chromium.org/luci/grpc/prpc"
	api "go.chromium.org/luci/swarming/proto/api_v2"
	stubs "go.chromium.org/luci/swarming/proto/api_v2/grpcpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/internal/testing/swarmingtest"
)

const oneTask = `tasks: {test: {command: "true"}}`

func TestATriggerWhoseReplyIsLostRunsOnce(t *testing.T) {
	s := newSite(t, 2)
	s.Commit("first", files{"tasks.yaml": oneTask})
	var lost atomic.Int32
	s.lab.SetFault(func(_ context.Context, method string, _ proto.Message, handle func() error) error {
		if err := handle(); err != nil || method != "NewTask" || lost.Add(1) > 2 {
			return err
		}
		return status.Error(codes.Unavailable, "the reply is lost")
	})
	service := s.serve()
	assert.Equal(t, "status", service.await("task finished", 1)[0].Status, "SUCCESS")
	assert.Equal(t, "executions", s.swarmingTasks(), []string{"test"})
	assert.Equal(t, "errors", service.metric("scheduler_trigger_errors_total", `kind="failed"`), 2)
	assert.Equal(t, "the warning's trace", service.logged("cannot trigger")[0].TraceID, service.logged("task finished")[0].TraceID)
}

func TestAKillBetweenATriggerAndItsAnswerAdoptsTheTask(t *testing.T) {
	s := newSite(t, 2)
	s.Commit("first", files{"tasks.yaml": oneTask})
	s.lab.SetFault(func(ctx context.Context, method string, _ proto.Message, handle func() error) error {
		if err := handle(); err != nil || method != "NewTask" {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	})
	first := s.startRun()
	proctest.Eventually(t, "Swarming has the task", func() bool { return len(s.swarmingTasks()) == 1 })
	first.kill()
	s.pools = oftenPolled
	assert.Equal(t, "tasks", s.run(0).outcomes(), []string{"test SUCCESS exit"})
	assert.Equal(t, "triggers", s.lab.Calls("NewTask"), 1)
}

func TestSomebodyElsesPendingTasksDoNotMakeMachinesLookBusy(t *testing.T) {
	s := newSite(t, 1)
	s.Commit("first", files{"tasks.yaml": oneTask})
	s.lab.AddBot("phone", "pool:p", "os:Android")
	s.lab.SetCondition("phone", swarmingtest.Quarantined)
	theirs := &api.NewTaskRequest{}
	assert.Equal(t, "parsing", prototext.Unmarshal([]byte(`name: "theirs" priority: 50 realm: "project:ci" task_slices {expiration_secs: 3600
		properties {command: "true" execution_timeout_secs: 60 dimensions: [{key: "pool" value: "p"}, {key: "os" value: "Android"}]}}`), theirs), nil)
	stranger := stubs.NewTasksClient(&prpc.Client{Host: strings.TrimPrefix(s.lab.Host, "http://"), Options: &prpc.Options{Insecure: true}})
	for range 5 {
		assert.Must(stranger.NewTask(t.Context(), theirs))
	}
	assert.Equal(t, "status", s.serve().await("task finished", 1)[0].Status, "SUCCESS")
}

// The loop's own tests show, on a fake clock, that the healthy pool is not even slowed down.
func TestAPoolThatFailsOrHangsHoldsUpNoOther(t *testing.T) {
	for name, fault := range map[string]func(context.Context) error{
		"fails": func(context.Context) error { return status.Error(codes.Internal, "500") },
		"hangs": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.lab.AddBot("other", "pool:q")
			s.pools = `{p: {executor: lab, list_interval: 20ms}, q: {executor: lab, trigger_timeout: 1h}}`
			s.Commit("first", files{"tasks.yaml": `tasks: {a: {command: "true"}, b: {command: "true", dimensions: ["pool:q"]}}`})
			s.Count(4, 0)
			s.lab.SetFault(func(ctx context.Context, _ string, request proto.Message, handle func() error) error {
				if text := prototext.Format(request); strings.Contains(text, `"q"`) || strings.Contains(text, `"pool:q"`) {
					return fault(ctx)
				}
				return handle()
			})
			service := s.serve()
			service.await("task finished", 5)
			assert.Equal(t, "executions", s.swarmingTasks(), slices.Repeat([]string{"a"}, 5))
			assert.Equal(t, "the other pool's rounds", service.metric("scheduler_round_seconds_count", `pool="q"`), 0)
			assert.Equal(t, "its errors", service.metric("scheduler_listing_errors_total", `pool="q"`) > 0, name == "fails")
			service.awaitMetric(5, "scheduler_backlog_tasks", `pool="q"`)
			service.stop()
		})
	}
}

func TestPollingFinishesEveryTaskIfTheSubscriptionIsMissing(t *testing.T) {
	s := newSite(t, 2)
	s.pools, s.subscription = oftenPolled, "projects/project/subscriptions/later"
	s.commitRegression()
	service := s.serve()
	finished, _ := service.awaitBackfill()
	assert.Equal(t, "the warning names it", strings.Contains(service.await("cannot receive notifications", 1)[0].Error, s.subscription), true)
	service.awaitMetric(float64(len(finished)), "scheduler_completions_total", `source="poll"`)
	service.awaitMetric(1, "scheduler_hints_failing")
	s.lab.PubSub.Subscribe(s.subscription)
	s.Count(1, 0)
	service.await("notifications arrive again", 1)
	service.awaitMetric(0, "scheduler_hints_failing")
}

func TestPollingFinishesEveryTaskIfEveryMessageIsDropped(t *testing.T) {
	s := newSite(t, 2)
	s.pools = oftenPolled
	s.lab.PubSub.SetFilter(func([]byte) [][]byte { return nil })
	culprit := s.commitRegression()
	assert.Equal(t, "culprit", s.run(1).Culprits[0].Commits[0], culprit)
}

func TestRepeatedShuffledAndStrayMessagesMakeOneTransition(t *testing.T) {
	s := newSite(t, 2)
	s.Commit("first", files{"tasks.yaml": `tasks: {test: {command: "false"}}`})
	random, earlier := rand.New(rand.NewPCG(1, 2)), [][]byte{[]byte("{"), []byte(`{"task_id": "10", "userdata": "foreign"}`), []byte(`{"task_id": "10"}`)}
	s.lab.PubSub.SetFilter(func(body []byte) [][]byte {
		earlier = append(earlier, body)
		all := slices.Repeat(earlier, 3)
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		return all
	})
	service := s.serve()
	service.await("culprit found", 1)
	service.stop()
	assert.Equal(t, "executions, ends and complaints",
		[]int{len(s.swarmingTasks()), len(service.logged("task finished")), len(service.logged("messages that are not Swarming's"))}, []int{2, 2, 1})
}

func TestWhatSwarmingRefusesIsReportedOnce(t *testing.T) {
	s := newSite(t, 1)
	s.Commit("first", files{"tasks.yaml": `tasks: {bad: {command: "true", caches: [{name: Bad-Name, path: cache}]}, good: {command: "true"}}`})
	s.Count(5, 0)
	service := s.serve()
	service.awaitMetric(6, "scheduler_completions_total", `status="SUCCESS"`)
	s.Count(1, 0)
	service.awaitMetric(7, "scheduler_completions_total", `status="SUCCESS"`)
	assert.Equal(t, "the cause at the new head", strings.Contains(service.await("a task cannot run", 1)[0].Cause, `"Bad-Name"`), true)
	assert.Equal(t, "triggers", s.lab.Calls("NewTask"), 8)
	assert.Equal(t, "rejections", service.metric("scheduler_trigger_errors_total", `kind="rejected"`), 1)
}

func TestAPoolThatSwarmingDoesNotHaveDoesNotHangRun(t *testing.T) {
	s := newSite(t, 1)
	s.pools = `{mistyped: {executor: lab}}`
	s.Commit("first", files{"tasks.yaml": oneTask})
	assert.Equal(t, "the result names the permission", strings.Contains(s.startRun().expectExit(1).stdout.String(), "swarming.pools.listBots"), true)
}
