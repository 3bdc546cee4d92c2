package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/internal/workers/process"
)

func TestATaskThatRunsOutOfMemoryGetsMore(t *testing.T) {
	proctest.NeedLinux(t)
	for _, cgroups := range []bool{true, false} {
		t.Run(fmt.Sprint("cgroups=", cgroups), func(t *testing.T) {
			p := newProject(t)
			if cgroups && process.FindMemory(true).Kind != process.CgroupV1 {
				t.Skip("no cgroups here: this needs the right to make some, with the memory controller in v1")
			}
			// This command takes 180 MB in a child process. Under a limit that is too small, it holds them until it is
			// killed. Under a larger one it exits at once, and its peak is known from the kernel, since it is above the
			// supervisor's own.
			const eat = `{ head -c 180000000 /dev/zero && { [ $SCHEDULER_MEMORY_BYTES -gt 180000000 ] || sleep 600; }; } | tail -c 180000000 >/dev/null`
			// This command writes the error key in two parts, which the worker must read separately.
			splitKey := `printf "split OutOf" >&2; until grep -rqs "split OutOf" ` + filepath.Join(p.data, "logs") + `; do sleep 0.01; done; echo MemoryError >&2`
			p.Commit("first", files{"tasks.yaml": `
x-small: &small {memory: 128Mi}
tasks:
  build: {command: "echo 45 >size", outputs: [size]}
  eats: {command: '[ $(cat size) = 45 ] && ` + eat + `', dependencies: [build], resources: *small, max_attempts: 1}
  parent: {command: '` + eat + ` || exit 2', resources: *small, max_attempts: 1}
  says: {command: '[ $SCHEDULER_MEMORY_BYTES -gt 160000000 ] || { ` + splitKey + `; exit 1; }', resources: *small}
  passes: {command: 'echo OutOfMemoryError >&2', resources: *small}
  stdout: {command: 'echo OutOfMemoryError; exit 2', resources: *small, max_attempts: 1}
  killed: {command: 'kill -9 $$', resources: *small, max_attempts: 1}
  slow: {command: 'echo OutOfMemoryError >&2; trap "kill -9 $$" TERM; sleep 600 & wait', resources: *small, max_attempts: 1, timeout: 500ms}
  endless: {command: 'echo OutOfMemoryError >&2; false', resources: *small, max_attempts: 1}`})
			config := filepath.Join(p.shared, "config.yaml")
			gittest.WriteFiles(t, p.shared, files{"config.yaml": fmt.Sprintf("repos: [{url: %q}]\nworker: {slots: 4, cgroups: %v}\npools: {default: {memory_retry: {max: 400Mi, error_keys: [OutOfMemoryError]}}}", p.Dir, cgroups)})
			got := map[string]string{}
			for _, task := range p.run(1, "--until", "covered", "--config", config).Tasks {
				got[task.Name] += fmt.Sprintf("%d %s %s, ", task.MemoryBytes>>20, task.Status, task.Reason)
				if task.Name == "eats" && task.Attempt == 0 {
					assert.Equal(t, task.Detail, strings.Contains(task.Detail, "the kernel killed"), cgroups)
				} else if task.Name == "eats" {
					assert.Equal(t, fmt.Sprint("a peak of ", task.PeakMemoryBytes), task.PeakMemoryBytes > 180e6 && task.PeakMemoryBytes < 195e6, true)
				}
			}
			const grows = "128 MISHAP out_of_memory, 256 SUCCESS exit, "
			assert.Equal(t, "attempts", got, map[string]string{
				"build": "0 SUCCESS exit, ", "eats": grows, "parent": grows, "says": grows, "passes": "128 SUCCESS exit, ", "stdout": "128 FAILURE exit, ",
				"killed": "128 FAILURE exit, ", "slow": "128 MISHAP timeout, ", "endless": "128 MISHAP out_of_memory, 256 MISHAP out_of_memory, 400 FAILURE out_of_memory, ",
			})
		})
	}
}

func TestPitfallACanceledTaskGetsNoMoreMemory(t *testing.T) {
	f := newTestFleet(t, `tasks: {test: {command: 'echo Full >&2; trap "kill -9 $$" TERM; `+recordRun+`; sleep 600 & wait', resources: {memory: 32Mi}}}`, "memory_retry: {error_keys: [Full]}")
	f.worker("w", "", "--cgroups=false")
	f.awaitRuns(1)
	f.expect(0, "cancel test")
	assert.Equal(t, "exit code", f.awaitTasks("test MISHAP canceled w")[0].ExitCode, 137)
	f.expect(0, "trigger test")
	assert.Equal(t, "the next size", f.awaitTasks("test MISHAP canceled w", "test RUNNING w")[1].MemoryBytes, 32<<20)
	f.expect(0, "machines --json", `"memory_limits":"`+string(process.FindMemory(false).Kind))
}
