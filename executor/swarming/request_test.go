package swarming_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	api "go.chromium.org/luci/swarming/proto/api_v2"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/samples"
	"github.com/scheduler/scheduler/internal/testing/slow"
	"github.com/scheduler/scheduler/internal/testing/swarmingtest"
	"github.com/scheduler/scheduler/types"
)

var standIn = types.Digest{Hash: strings.Repeat("ab", 32), Size: 83}

// sent triggers a task, which Swarming must take, and returns the request that it got.
func (f *fixture) sent(r *types.TaskRequest) *api.NewTaskRequest {
	got := make(chan *api.NewTaskRequest, 1)
	f.lab.SetFault(func(_ context.Context, _ string, request proto.Message, handle func() error) error {
		got <- proto.CloneOf(request.(*api.NewTaskRequest))
		return handle()
	})
	f.trigger(r)
	return <-got
}

func TestTheWholeRequestIsConverted(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{ServiceAccounts: []string{"robot@example.com"}})
	options := f.lab.ExecutorOptions()
	options.Topic, options.Priority, options.SkipPoolTemplate = swarmingtest.Topic, 40, true
	f.Executor = open(t, options)
	got := f.sent(&types.TaskRequest{
		ID: "id", Name: "name", Command: []string{"run", "a b"}, ExtraArgs: []string{"", "--more"},
		Dimensions:  types.Dimensions{"pool:p", "os:Debian|Ubuntu", "gpu:10de:1cb3"},
		Environment: map[string]string{"B": "2", "A": "$(1)"}, EnvPrefixes: map[string][]string{"PATH": {"./bin/", "tools"}, "NONE": nil},
		Inputs: standIn, Outputs: []string{"out/", "./log"},
		Caches:       []types.Cache{{Name: "work", Path: "cache/work/"}, {Name: "go", Env: "GOCACHE"}},
		CIPDPackages: []types.CIPDPackage{{Name: "tools/go/${platform}", Path: "./go", Version: "version:1"}},
		Timeout:      90500 * time.Millisecond, IOTimeout: time.Minute, Expiration: time.Hour,
		Idempotent: true, ServiceAccount: "robot@example.com", Tags: map[string]string{"team": "a:b", "scheduler_id": "other"},
	})
	want := &api.NewTaskRequest{}
	assert.Equal(t, "parsing", prototext.Unmarshal([]byte(`
		name: "name" request_uuid: "id" priority: 40 realm: "project:ci" service_account: "robot@example.com" pool_task_template: SKIP
		pubsub_topic: "projects/project/topics/tasks" pubsub_userdata: "id"
		tags: ["scheduler_dimension:gpu:10de:1cb3", "scheduler_dimension:os:Debian|Ubuntu", "scheduler_dimension:pool:p",
			"scheduler_expiration:1h0m0s", "scheduler_id:id", "scheduler_triggered:true", "team:a:b"]
		task_slices {
			expiration_secs: 3600
			properties {
				command: ["run", "a b", "", "--more"] outputs: ["out", "log"] idempotent: true
				execution_timeout_secs: 91 io_timeout_secs: 60 grace_period_secs: 30
				dimensions: [{key: "pool" value: "p"}, {key: "os" value: "Debian|Ubuntu"}, {key: "gpu" value: "10de:1cb3"}]
				env: [{key: "A" value: "$(1)"}, {key: "B" value: "2"}, {key: "GOCACHE"}]
				env_prefixes: [{key: "GOCACHE" value: ".caches/go"}, {key: "PATH" value: ["bin", "tools"]}]
				caches: [{name: "work" path: "cache/work"}, {name: "go" path: ".caches/go"}]
				cipd_input {packages {package_name: "tools/go/${platform}" path: "go" version: "version:1"}}
				cas_input_root {cas_instance: "projects/project/instances/default" digest {hash: "`+standIn.Hash+`" size_bytes: 83}}
			}
		}`), want), nil)
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestLimitsAreBroughtIntoSwarmingsRange(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{Run: func(context.Context, *swarmingtest.Request) swarmingtest.Outcome { return swarmingtest.Exited(0) }})
	for limit, want := range map[time.Duration][]int32{
		0:                        {601140, 0, 604800},
		time.Millisecond:         {30, 30, 30},
		30001 * time.Millisecond: {31, 31, 31},
		1<<63 - 1:                {601140, 601140, 604800},
	} {
		r := request(limit.String(), "true")
		r.Timeout, r.IOTimeout, r.Expiration = limit, limit, limit
		slice := f.sent(r).GetTaskSlices()[0]
		assert.Equal(t, limit.String(), []int32{slice.GetProperties().GetExecutionTimeoutSecs(), slice.GetProperties().GetIoTimeoutSecs(), slice.GetExpirationSecs()}, want)
	}
}

func TestACachesVariableHoldsItsAbsolutePath(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	r := request("id", `cd / && [ -d "$CACHE" ]`)
	r.Environment, r.Caches = map[string]string{"CACHE": "other"}, []types.Cache{{Name: "go", Env: "CACHE"}}
	assert.Equal(t, "status", f.run(r).Status, types.TaskSuccess)
}

func TestATaskWithoutInputsKeepsItsOutputs(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	declared, inCommand, inVariable := request("declared", "echo made >a"), request("command", "echo made >${ISOLATED_OUTDIR}/a"), request("variable", `echo made >"$OUT/a"`)
	declared.Outputs, declared.Caches = []string{"a"}, []types.Cache{{Name: "beside", Path: "a-cache"}}
	inVariable.Environment = map[string]string{"OUT": "${ISOLATED_OUTDIR}"}
	for _, r := range []*types.TaskRequest{declared, inCommand, inVariable} {
		assert.Equal(t, string(r.ID), f.lab.CAS.GetFiles(f.run(r).Outputs), gittest.Files{"a": "made\n"})
	}
}

func TestLinksInOutputsComeBackAsCopies(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	r := request("id", "mkdir out dir && echo made >dir/a && ln -s ../dir/a out/file && ln -s ../dir out/folder && ln -s nowhere out/broken")
	r.Outputs = []string{"out"}
	assert.Equal(t, "outputs", f.lab.CAS.GetFiles(f.run(r).Outputs), gittest.Files{"out/file": "made\n", "out/folder/a": "made\n"})
}

func TestOurOwnTagsNeverGetATaskRefused(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	r, long := request("id", "true"), strings.Repeat("x", 254)
	r.Tags = map[string]string{"scheduler_repo": "/" + long + "é", "scheduler_name": " name "}
	r.Dimensions = append(r.Dimensions, types.Dimension("os:"+long))
	tags := f.sent(r).GetTags()
	if !slices.Contains(tags, "scheduler_repo:/"+long) || !slices.Contains(tags, "scheduler_name:name") {
		t.Errorf("got %q", tags)
	}
}

func TestWhatSwarmingRefusesIsRejectedWithItsCause(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	for cause, spoil := range map[string]func(*types.TaskRequest){
		"up to 128 arguments":       func(r *types.TaskRequest) { r.ExtraArgs = make([]string, 200) },
		`"Go-Cache"`:                func(r *types.TaskRequest) { r.Caches = []types.Cache{{Name: "Go-Cache", Path: "go"}} },
		"swarming.pools.createTask": func(r *types.TaskRequest) { r.Dimensions = types.Dimensions{"pool:none"} },
		"swarming.tasks.actAs":      func(r *types.TaskRequest) { r.ServiceAccount = "admin@example.com" },
		"checkout: git":             func(r *types.TaskRequest) { r.Checkout = &types.RepoState{} },
		"UTF-8":                     func(r *types.TaskRequest) { r.ExtraArgs = []string{"\xff"} },
		`"target/app" lies in the cache "rust"`: func(r *types.TaskRequest) {
			r.Outputs, r.Caches = []string{"./target/app"}, []types.Cache{{Name: "rust", Path: "target/"}}
		},
		"unpinned": func(r *types.TaskRequest) {
			r.Idempotent, r.CIPDPackages = true, []types.CIPDPackage{{Name: "go", Path: "go", Version: "latest"}}
		},
	} {
		r := request(cause, "true")
		spoil(r)
		_, err := f.TriggerTask(t.Context(), r)
		for _, err := range []error{err, f.CheckRequest(t.Context(), r)} {
			if !errors.Is(err, types.ErrRejected) || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want a rejection that says %q", err, cause)
			}
		}
	}
	assert.Equal(t, "a good request", f.CheckRequest(t.Context(), request("good", "true")), nil)
	assert.Equal(t, "tasks", len(f.lab.Requests()), 0)
}

func TestWithoutAContentStoreOnlyTasksWithFilesAreRejected(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	options := f.lab.ExecutorOptions()
	options.CASInstance = ""
	f.Executor = open(t, options)
	r := request("id", "true")
	assert.Equal(t, "status", f.run(r).Status, types.TaskSuccess)
	withOutputs, withOutDir := request("outputs", "true"), request("folder", "touch ${ISOLATED_OUTDIR}/a")
	withOutputs.Outputs = []string{"a"}
	r.Inputs = f.lab.CAS.PutFiles(gittest.Files{"a": "a"})
	_, askErr := f.MissingBlobs(t.Context(), []types.Digest{r.Inputs})
	for _, err := range []error{askErr, f.CheckRequest(t.Context(), r), f.CheckRequest(t.Context(), withOutputs), f.CheckRequest(t.Context(), withOutDir)} {
		if !errors.Is(err, types.ErrRejected) || !strings.Contains(err.Error(), "cas_instance") {
			t.Errorf("got %v", err)
		}
	}
}

func TestSwarmingTakesEveryTaskOfSkia(t *testing.T) {
	slow.Test(t)
	path := samples.Path(t, "tasks/skia-2022.tasks.json")
	all := assert.Must(tasksfile.Parse(path, assert.Must(os.ReadFile(path)), "")).File.Tasks
	var lab swarmingtest.Options
	for _, task := range all {
		if pool := task.Dimensions.Pool(); !slices.Contains(lab.Pools, pool) {
			lab.Pools = append(lab.Pools, pool)
		}
		if account := task.ServiceAccount; account != "" && !slices.Contains(lab.ServiceAccounts, account) {
			lab.ServiceAccounts = append(lab.ServiceAccounts, account)
		}
	}
	f := newFixture(t, lab)
	options := f.lab.ExecutorOptions()
	options.Topic = swarmingtest.Topic
	e := open(t, options)
	for _, task := range all {
		attempt := &types.Task{ID: "019b5480-0000-7000-8000-000000000000"}
		attempt.Name, attempt.Repo, attempt.Commit = task.Name, "https://example.com/skia.git", types.CommitID(strings.Repeat("c", 40))
		r := task.Request(attempt, spec.Limits{Timeout: time.Hour, Expiration: 4 * time.Hour})
		r.Inputs = standIn
		if err := e.CheckRequest(t.Context(), r); err != nil {
			t.Errorf("%s: %v", task.Name, err)
		}
	}
	t.Logf("%d tasks", len(all))
	if len(all) < 100 || f.lab.Calls("NewTask") != len(all) {
		t.Errorf("Swarming judged %d of %d tasks", f.lab.Calls("NewTask"), len(all))
	}
}
