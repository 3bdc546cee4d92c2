package swarming_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.chromium.org/luci/grpc/prpc"
	api "go.chromium.org/luci/swarming/proto/api_v2"
	stubs "go.chromium.org/luci/swarming/proto/api_v2/grpcpb"
	"go.chromium.org/luci/swarming/server/model"
	"go.chromium.org/luci/swarming/server/tasks"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/executor/executortest"
	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/emulator"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/internal/testing/swarmingtest"
	"github.com/scheduler/scheduler/types"
)

type fixture struct {
	*swarming.Executor
	lab *swarmingtest.Lab
	t   *testing.T
}

func open(t *testing.T, options swarming.Options) *swarming.Executor {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	e := assert.Must(swarming.New(t.Context(), options))
	t.Cleanup(func() { assert.Equal(t, "closing", e.Close(), nil) })
	return e
}

// newFixture creates the pools p and q, with one bot in p.
func newFixture(t *testing.T, options swarmingtest.Options) *fixture {
	t.Parallel()
	options.Pools = append(options.Pools, "p", "q")
	lab := swarmingtest.New(t, options)
	lab.AddBot("bot", "pool:p")
	return &fixture{Executor: open(t, lab.ExecutorOptions()), lab: lab, t: t}
}

func request(id, script string) *types.TaskRequest {
	return &types.TaskRequest{
		ID: types.TaskID(id), Name: "test", Command: []string{"sh", "-c", script}, Dimensions: types.Dimensions{"pool:p"}, Expiration: time.Hour,
	}
}

func (f *fixture) trigger(r *types.TaskRequest) types.ExecutorTaskID {
	return assert.Must(f.TriggerTask(f.t.Context(), r)).ExecutorID
}

func (f *fixture) await(id types.ExecutorTaskID, reached func(types.TaskStatus) bool) (result types.TaskResult) {
	f.t.Helper()
	proctest.Eventually(f.t, "the task gets there", func() bool {
		result = assert.Must(f.GetTaskResult(f.t.Context(), id))
		return reached(result.Status)
	})
	return result
}

func (f *fixture) run(r *types.TaskRequest) types.TaskResult {
	f.t.Helper()
	return f.await(f.trigger(r), types.TaskStatus.Done)
}

func running(s types.TaskStatus) bool { return s == types.TaskRunning }

func TestContract(t *testing.T) {
	executortest.Run(t, func(t *testing.T) executortest.Subject {
		f := newFixture(t, swarmingtest.Options{PubSub: emulator.InProcessPubSub(t).Addr})
		return executortest.Subject{
			Executor: f.Executor, Pool: "p", ShortestLimit: 30 * time.Second, KeepsReports: true, IgnoresNoField: true,
			PutFiles: f.lab.CAS.PutFiles, GetFiles: f.lab.CAS.GetFiles,
		}
	})
}

func TestFreeMachinesArePagedAndFit(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	f.await(f.trigger(request("busy", "exec sleep 600")), running)
	for name, condition := range map[string]swarmingtest.Condition{
		"dead": swarmingtest.Dead, "quarantined": swarmingtest.Quarantined, "maintained": swarmingtest.InMaintenance,
	} {
		f.lab.AddBot(name, "pool:p")
		f.lab.SetCondition(name, condition)
	}
	f.lab.AddBot("elsewhere", "pool:q")
	for i := range 1001 {
		f.lab.AddBot(fmt.Sprintf("free-%04d", i), "pool:p", "os:Linux", "os:Debian")
	}
	free := assert.Must(f.GetFreeMachines(t.Context(), "p"))
	assert.Equal(t, "machines, and pages", []int{len(free), f.lab.Calls("ListBots")}, []int{1001, 2})
	assert.Equal(t, "the last", free[1000], types.Machine{ID: "free-1000", Dimensions: types.Dimensions{"id:free-1000", "os:Debian", "os:Linux", "pool:p"}})
	assert.Equal(t, "live machines", len(assert.Must(f.GetAllMachines(t.Context(), "p"))), 1004)
	if _, err := f.GetAllMachines(t.Context(), "none"); !errors.Is(err, types.ErrRejected) {
		t.Errorf("a pool that does not exist: got %v", err)
	}
}

func TestPendingTasksAndStatusesArePaged(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes pages of tasks")
	}
	f := newFixture(t, swarmingtest.Options{})
	f.lab.SetCondition("bot", swarmingtest.Quarantined)
	ids := []types.ExecutorTaskID{"7fffffffffffff10", "0", "ffffffffffffffffff0", "1F0"}
	for i := range 1001 {
		r := request(fmt.Sprint(i), "true")
		r.Dimensions = append(r.Dimensions, "id:bot")
		ids = append(ids, f.trigger(r))
	}
	pending := assert.Must(f.GetPendingTasks(t.Context(), "p"))
	assert.Equal(t, "tasks, and pages", []int{len(pending), f.lab.Calls("ListTasks")}, []int{1001, 2})
	assert.Equal(t, "dimensions", pending[0].Dimensions, types.Dimensions{"id:bot", "pool:p"})
	want := slices.Concat(make([]types.TaskStatus, 4), slices.Repeat([]types.TaskStatus{types.TaskPending}, 1002))
	assert.Equal(t, "statuses", assert.Must(f.GetTaskCompletionStatuses(t.Context(), append(ids, ids[4]))), want)
	assert.Equal(t, "calls", f.lab.Calls("BatchGetResult"), 2)
}

func TestSomebodyElsesPendingTasksAreNotListed(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	f.lab.SetCondition("bot", swarmingtest.Quarantined)
	f.lab.AddBot("other", "pool:q")
	f.lab.SetCondition("other", swarmingtest.Quarantined)
	stranger := stubs.NewTasksClient(&prpc.Client{Host: strings.TrimPrefix(f.lab.Host, "http://"), Options: &prpc.Options{Insecure: true}})
	assert.Must(stranger.NewTask(t.Context(), &api.NewTaskRequest{
		Name: "theirs", Priority: 50, Realm: swarmingtest.Realm, TaskSlices: []*api.TaskSlice{{ExpirationSecs: 3600, Properties: &api.TaskProperties{
			Command: []string{"true"}, ExecutionTimeoutSecs: 60, Dimensions: []*api.StringPair{{Key: "pool", Value: "p"}},
		}}},
	}))
	misleading := request("in q", "true")
	misleading.Dimensions, misleading.Tags = types.Dimensions{"pool:q"}, map[string]string{"pool": "p", "scheduler_dimension": "pool:p"}
	f.trigger(misleading)
	f.trigger(request("ours", "true"))
	assert.Equal(t, "pending", assert.Must(f.GetPendingTasks(t.Context(), "p")), []types.PendingTask{{ID: "ours", Dimensions: types.Dimensions{"pool:p"}}})
}

func TestPendingTasksAreLookedForAsFarBackAsTheyCanBe(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	f.lab.SetCondition("bot", swarmingtest.Quarantined)
	const day = 24 * time.Hour
	var oldest types.ExecutorTaskID
	for _, age := range []time.Duration{47 * time.Hour, 3 * day, 5 * day} {
		options, r := f.lab.ExecutorOptions(), request(age.String(), "true")
		options.Host, r.Expiration = f.lab.Earlier(age), 6*day
		oldest = assert.Must(open(t, options).TriggerTask(t.Context(), r)).ExecutorID
	}
	count := func(e *swarming.Executor) int { return len(assert.Must(e.GetPendingTasks(t.Context(), "p"))) }
	assert.Equal(t, "by default", count(f.Executor), 1)
	options := f.lab.ExecutorOptions()
	options.Expirations = map[types.Pool]time.Duration{"p": 4 * day}
	patient := open(t, options)
	assert.Equal(t, "with the pool's expiration", count(patient), 2)
	assert.Must(patient.GetTaskResult(t.Context(), oldest))
	assert.Equal(t, "once a task from before a restart is read", count(patient), 3)
	r := request("new", "true")
	r.Expiration = 6 * day
	f.trigger(r)
	assert.Equal(t, "after a trigger with a long one", count(f.Executor), 4)
}

func TestATriggerWhoseReplyIsLostMakesOneTask(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	f.lab.SetFault(func(_ context.Context, _ string, _ proto.Message, handle func() error) error {
		assert.Equal(t, "the handler's error", handle(), nil)
		return status.Error(codes.Unavailable, "lost")
	})
	if _, err := f.TriggerTask(t.Context(), request("id", "true")); err == nil || errors.Is(err, types.ErrRejected) {
		t.Fatalf("got %v, want an error that is worth another try", err)
	}
	f.lab.SetFault(nil)
	assert.Equal(t, "status", f.run(request("id", "true")).Status, types.TaskSuccess)
	assert.Equal(t, "calls, and tasks", []int{f.lab.Calls("NewTask"), len(f.lab.Requests())}, []int{2, 1})
}

func TestAPoolWhoseTriggersHangHoldsUpNoOther(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	f.lab.SetFault(func(ctx context.Context, _ string, r proto.Message, handle func() error) error {
		if task, ok := r.(*api.NewTaskRequest); ok && task.GetName() == "hangs" {
			<-ctx.Done()
		}
		return handle()
	})
	ctx, cancel := context.WithCancel(t.Context())
	var hanging sync.WaitGroup
	defer hanging.Wait()
	defer cancel()
	for i := range 100 {
		r := request(fmt.Sprint(i), "true")
		r.Name, r.Dimensions = "hangs", types.Dimensions{"pool:q"}
		hanging.Go(func() { _, _ = f.TriggerTask(ctx, r) })
	}
	proctest.Eventually(t, "the pool has all its triggers out", func() bool { return f.lab.Calls("NewTask") >= 64 })
	assert.Equal(t, "status", f.run(request("other", "true")).Status, types.TaskSuccess)
	assert.Equal(t, "calls", f.lab.Calls("NewTask"), 65)
}

func TestEndsThatOnlyABotCanBringAbout(t *testing.T) {
	outcomes := map[string]swarmingtest.Outcome{
		"signal":  swarmingtest.Exited(-9),
		"error":   {TaskError: true},
		"files":   {TaskError: true, ClientError: &tasks.ClientError{MissingCAS: []model.CASReference{{CASInstance: "x"}}}},
		"package": {TaskError: true, ClientError: &tasks.ClientError{MissingCIPD: []model.CIPDPackage{{PackageName: "tools/go", Version: "v:1"}}}},
	}
	f := newFixture(t, swarmingtest.Options{Run: func(ctx context.Context, r *model.TaskRequest) swarmingtest.Outcome {
		outcome, ends := outcomes[r.TaskSlices[0].Properties.Command[2]]
		if !ends {
			<-ctx.Done()
		}
		return outcome
	}})
	describe := func(r types.TaskResult) string {
		return strings.TrimSpace(fmt.Sprintf("%s %s %d %v %s", r.Status, r.Reason, r.ExitCode, r.Permanent, r.Detail))
	}
	for name, want := range map[string]string{
		"signal":  "FAILURE exit 137 false",
		"error":   "MISHAP machine_lost 0 false the bot vanished or failed",
		"files":   "MISHAP inputs_missing 0 false the bot did not find all of the inputs in the content store",
		"package": "MISHAP setup_failed 0 true there is no CIPD package tools/go at v:1",
	} {
		assert.Equal(t, name, describe(f.run(request(name, name))), want)
	}
	unfit := request("unfit", "")
	unfit.Dimensions = append(unfit.Dimensions, "os:Plan9|Haiku")
	result := f.run(unfit)
	assert.Equal(t, "no bot", describe(result), "MISHAP no_resource 0 false no live bot has os:Plan9|Haiku, pool:p")
	assert.Equal(t, "a start that never was", result.Started, time.Time{})
	id := f.trigger(request("dies", "dies"))
	f.await(id, running)
	f.lab.SetCondition("bot", swarmingtest.Dead)
	assert.Equal(t, "a dead bot", f.await(id, types.TaskStatus.Done).Reason, types.ReasonMachineLost)
}

func TestAResultThatSwarmingReusesHasItsOwnTimes(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	r := request("first", "echo printed; echo made >out")
	r.Idempotent, r.Outputs = true, []string{"out"}
	first := f.run(r)
	r.ID = "second"
	second := assert.Must(f.TriggerTask(t.Context(), r))
	if second.Status != types.TaskSuccess || second.ExecutorID == first.ExecutorID || second.Outputs != first.Outputs ||
		second.Started.Before(first.Finished) || !strings.Contains(second.Detail, "reused") {
		t.Errorf("got %+v after %+v", second, first)
	}
	assert.Equal(t, "log", string(assert.Must(io.ReadAll(assert.Must(f.OpenLog(t.Context(), second.ExecutorID, 0))))), "printed\n")
}

func TestALongLogComesInPages(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	id := f.run(request("id", "seq 700000")).ExecutorID
	lines := strings.Fields(string(assert.Must(io.ReadAll(assert.Must(f.OpenLog(t.Context(), id, 0))))))
	assert.Equal(t, "lines, the last, and pages", fmt.Sprint(len(lines), " ", lines[len(lines)-1], " ", f.lab.Calls("GetStdout")), "700000 700000 2")
}

func TestReadsThatComeTogetherShareACall(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	f.lab.SetCondition("bot", swarmingtest.Quarantined)
	const count = 200
	var ids []types.ExecutorTaskID
	for i := range count {
		ids = append(ids, f.trigger(request(fmt.Sprint(i), "true")))
	}
	var asked atomic.Int32
	f.lab.SetFault(func(_ context.Context, _ string, _ proto.Message, handle func() error) error {
		proctest.Eventually(t, "all have asked", func() bool { return asked.Load() == count })
		return handle()
	})
	var readers sync.WaitGroup
	for _, id := range ids {
		readers.Go(func() {
			asked.Add(1)
			assert.Equal(t, "the answer's ID", assert.Must(f.GetTaskResult(t.Context(), id)).ExecutorID, id)
		})
	}
	readers.Wait()
	if calls := f.lab.Calls("BatchGetResult"); calls > 5 {
		t.Errorf("%d reads took %d calls", count, calls)
	}
}

func TestAReadThatHangsHoldsUpNoOtherAndEndsWithItsLastReader(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	id, hangs, ended := f.trigger(request("id", "true")), make(chan struct{}), make(chan struct{})
	f.lab.SetFault(func(call context.Context, _ string, _ proto.Message, _ func() error) error {
		f.lab.SetFault(nil)
		close(hangs)
		<-call.Done()
		close(ended)
		return call.Err()
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { _, _ = f.GetTaskResult(ctx, id) }()
	<-hangs
	assert.Equal(t, "another read", f.await(id, types.TaskStatus.Done).Status, types.TaskSuccess)
	cancel()
	<-ended
}
