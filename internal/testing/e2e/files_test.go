package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	api "go.chromium.org/luci/swarming/proto/api_v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestTreesAreMergedWithoutMovingTheirFiles(t *testing.T) {
	s := newSite(t, 4)
	large := strings.Repeat("too large for a batch\n", 250_000)
	// The tasks a and c both write to the folder "out", so their outputs must be merged.
	s.Commit("first", files{"src/kept": "kept", "src/large": large, "tasks.yaml": `tasks:
  a: {command: 'mkdir out; printf %s-a $SCHEDULER_REVISION >out/a', outputs: [out], inputs: [src]}
  b: {command: 'mkdir other; echo b >other/b', outputs: [other]}
  c: {command: 'mkdir out; echo c >out/c', outputs: [out], inputs: [src/kept]}
  all: {command: 'cat out/a other/b out/c src/kept && wc -c <src/large', dependencies: [a, b, c]}`})
	head := s.Count(2, 0)[1]
	for _, task := range s.run(0, "--until", "done").Tasks {
		if task.Name == "all" {
			assert.Equal(t, "what arrived", strings.Fields(string(assert.Must(os.ReadFile(task.Log)))), []string{string(task.Commit) + "-ab", "c", "kept5500000"})
		}
	}
	for content, want := range map[string][2]int{"kept": {1, 12}, large: {1, 9}, string(head) + "-a": {1, 1}} {
		writes, reads := s.lab.CAS.Moves(content)
		assert.Equal(t, fmt.Sprintf("writes, and the bots' reads, of %.10q", content), [2]int{writes, reads}, want)
	}
}

func TestWhatATaskPutsInTheOutputFolderReachesItsDependant(t *testing.T) {
	s := newSite(t, 1)
	s.Commit("first", files{"a": "a", "tasks.yaml": `tasks:
  first: {command: [cp, a, "${ISOLATED_OUTDIR}"]}
  second: {command: [cat, a], inputs: [], dependencies: [first]}`})
	assert.Equal(t, "tasks", s.run(0).outcomes(), []string{"first SUCCESS exit", "second SUCCESS exit"})
}

func TestOutputsCrossBetweenExecutors(t *testing.T) {
	s := newSite(t, 1)
	s.pools = `{p: {executor: lab, list_interval: 20ms}, here: {}}`
	s.Commit("first", files{"tasks.yaml": `tasks:
  first: {command: 'echo one >a', outputs: [a], dimensions: ["pool:here"]}
  second: {command: 'mkdir -p b/c && printf "#!/bin/sh\necho $(cat a) two" >b/c/run && chmod +x b/c/run', outputs: [b], dependencies: [first]}
  third: {command: '[ "$(b/c/run)" = "one two" ]', dependencies: [second], dimensions: ["pool:here"]}`})
	assert.Equal(t, "tasks", s.run(0).outcomes(), []string{"first SUCCESS exit", "second SUCCESS exit", "third SUCCESS exit"})
	assert.Equal(t, "on Swarming", s.swarmingTasks(), []string{"second"})
}

func TestBlobsThatTheRemoteStoreLosesAreMadeAgain(t *testing.T) {
	s := newSite(t, 1)
	s.Commit("first", files{"answer": "42", "tasks.yaml": `tasks:
  build: {command: 'echo built >app', outputs: [app], idempotent: true}
  test: {command: 'cat app answer', dependencies: [build]}`})
	var once sync.Once
	s.lab.SetFault(func(_ context.Context, _ string, request proto.Message, handle func() error) error {
		if task, ok := request.(*api.NewTaskRequest); ok && task.GetName() == "test" {
			once.Do(s.lab.CAS.Clear)
		}
		return handle()
	})
	assert.Equal(t, "tasks", s.run(0).outcomes(), []string{"build SUCCESS exit", "build SUCCESS exit", "test MISHAP inputs_missing", "test SUCCESS exit"})
}

// TestALongContentStoreOutageCostsNoAttempt, in the package loop, has an outage of many retries on a fake clock.
func TestATaskWaitsForAContentStoreThatIsAway(t *testing.T) {
	s := newSite(t, 1)
	s.Commit("first", files{"tasks.yaml": oneTask})
	s.lab.CAS.FailWith(codes.DataLoss) // a code that the client does not itself retry
	service := s.serve()
	// The metric counts only those failures that are taken for an outage, and so use up none of the task's tries.
	service.await("cannot gather a task's inputs", 1)
	assert.Equal(t, "it counts as an outage", service.metric("scheduler_trigger_errors_total", `kind="failed"`) > 0, true)
	s.lab.CAS.FailWith(codes.OK)
	assert.Equal(t, "the first end", service.await("task finished", 1)[0].Status, "SUCCESS")
}

func TestAContentStoreThatRefusesUsDoesNotHangRun(t *testing.T) {
	s := newSite(t, 1)
	s.Commit("first", files{"tasks.yaml": oneTask})
	s.lab.CAS.FailWith(codes.PermissionDenied)
	r := s.run(1)
	assert.Equal(t, "tasks", r.outcomes(), []string{"test MISHAP setup_failed"})
	assert.Equal(t, "the cause", strings.Contains(r.Tasks[0].Detail, "instances/default refused"), true)
}

func TestAPrepareCommandMakesTheInputsThatGitDoesNotHold(t *testing.T) {
	s := newSite(t, 2)
	s.Commit("first", files{"DEPS": "v1", "infra/bots/tasks.json": `{
  "casSpecs": {"all": {"root": "..", "paths": [".gclient", "skia"]}, "own": {"root": "../skia", "paths": ["third_party"]}},
  "tasks": {
    "all": {"casSpec": "all", "dimensions": ["pool:p"], "command": ["sh", "-c", "[ ! -e skia/.git ] && cat .gclient skia/DEPS skia/third_party/lib"]},
    "own": {"casSpec": "own", "dimensions": ["pool:p"], "command": ["sh", "-c", "[ ! -e DEPS ] && cat third_party/lib"]}},
  "jobs": {"both": {"tasks": ["all", "own"]}}}`})
	s.Commit("second", files{"DEPS": "v2"})
	s.repo = "checkout_name: skia"
	for _, task := range s.run(1).Tasks {
		if task.Name == "all" && !strings.Contains(task.Detail, `the input ".gclient" under the root ".." lies outside the repository`) {
			t.Errorf("without a prepare command: %+v", task)
		}
	}
	runs := filepath.Join(s.dir, "runs")
	s.repo += fmt.Sprintf(`, prepare: 'git rev-parse HEAD >>"%s"; printf config- >../.gclient; mkdir third_party; printf -- -lib-$(cat DEPS) >third_party/lib'`, runs)
	s.data = filepath.Join(s.dir, "prepared")
	var logs []string
	for _, task := range s.run(0, "--until", "done").Tasks {
		if task.Commit == s.Head() {
			logs = append(logs, task.Name+" "+string(assert.Must(os.ReadFile(task.Log))))
		}
	}
	assert.Equal(t, "what the head's tasks saw", logs, []string{"all config-v2-lib-v2", "own -lib-v2"})
	s.run(0, "--until", "done", "--fresh")
	assert.Equal(t, "runs of the command", len(strings.Fields(string(assert.Must(os.ReadFile(runs))))), 2)
}
