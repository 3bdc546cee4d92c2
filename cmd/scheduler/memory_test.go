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
			// Each holds 45 MB in a child, for long enough to be seen.
			const eat = `{ head -c 45000000 /dev/zero; sleep 1; } | tail -c 45000000 >/dev/null`
			p.Commit("first", files{"tasks.yaml": `
x-small: &small {memory: 32Mi}
tasks:
  build: {command: "echo 45 >size", outputs: [size]}
  eats: {command: '[ $(cat size) = 45 ] && ` + eat + `', dependencies: [build], resources: *small, max_attempts: 1}
  parent: {command: '` + eat + ` || exit 2', resources: *small, max_attempts: 1}
  says: {command: '[ $SCHEDULER_MEMORY_BYTES -gt 40000000 ] || { printf OutOf >&2; sleep 0.1; echo MemoryError >&2; exit 1; }', resources: *small}
  passes: {command: 'echo OutOfMemoryError >&2', resources: *small}
  stdout: {command: 'echo OutOfMemoryError; exit 2', resources: *small, max_attempts: 1}
  killed: {command: 'kill -9 $$', resources: *small, max_attempts: 1}
  slow: {command: 'echo OutOfMemoryError >&2; trap "kill -9 $$" TERM; sleep 600 & wait', resources: *small, max_attempts: 1, timeout: 500ms}
  endless: {command: 'echo OutOfMemoryError >&2; false', resources: *small, max_attempts: 1}`})
			config := filepath.Join(p.shared, "config.yaml")
			gittest.WriteFiles(t, p.shared, files{"config.yaml": fmt.Sprintf("repos: [{url: %q}]\nworker: {slots: 4, cgroups: %v}\npools: {default: {memory_retry: {max: 100Mi, error_keys: [OutOfMemoryError]}}}", p.Dir, cgroups)})
			got := map[string]string{}
			for _, task := range p.run(1, "--until", "covered", "--config", config).Tasks {
				got[task.Name] += fmt.Sprintf("%d %s %s, ", task.MemoryBytes>>20, task.Status, task.Reason)
				if task.Name == "eats" && task.Attempt == 0 {
					assert.Equal(t, task.Detail, strings.Contains(task.Detail, "the kernel killed"), cgroups)
				} else if task.Name == "eats" {
					assert.Equal(t, fmt.Sprint("a peak of ", task.PeakMemoryBytes), task.PeakMemoryBytes > 45e6 && task.PeakMemoryBytes < 60e6, true)
				}
			}
			const grows = "32 MISHAP out_of_memory, 64 SUCCESS exit, "
			assert.Equal(t, "attempts", got, map[string]string{
				"build": "0 SUCCESS exit, ", "eats": grows, "parent": grows, "says": grows, "passes": "32 SUCCESS exit, ", "stdout": "32 FAILURE exit, ",
				"killed": "32 FAILURE exit, ", "slow": "32 MISHAP timeout, ", "endless": "32 MISHAP out_of_memory, 64 MISHAP out_of_memory, 100 FAILURE out_of_memory, ",
			})
		})
	}
}

func TestPitfallACanceledTaskGetsNoMoreMemory(t *testing.T) {
	f := newFarm(t, `tasks: {test: {command: 'echo Full >&2; trap "kill -9 $$" TERM; `+note+`; sleep 600 & wait', resources: {memory: 32Mi}}}`, "memory_retry: {error_keys: [Full]}")
	f.worker("w", "", "--cgroups=false")
	f.awaitRuns(1)
	f.expect(0, "cancel test")
	assert.Equal(t, "exit code", f.awaitTasks("test MISHAP canceled w")[0].ExitCode, 137)
	f.expect(0, "trigger test")
	assert.Equal(t, "the next size", f.awaitTasks("test MISHAP canceled w", "test RUNNING w")[1].MemoryBytes, 32<<20)
	f.expect(0, "machines --json", `"memory_limits":"`+string(process.FindMemory(false).Kind))
}
