package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/podmantest"
)

// The image has no C library, while the program may be linked against this machine's.
func TestTheProgramWorksInsideAContainer(t *testing.T) {
	p := newProject(t)
	podman := podmantest.New(t)
	p.Commit("first", files{"tasks.yaml": `
tasks:
  test:
    image: ` + podmantest.Image + `
    shards: 2
    script: |
      scheduler report stage testing
      scheduler receive --timeout 1ms || test $? = 1
      printf 'a\nb\n' | scheduler split`})
	proc := p.command("run", "--json", "--containers", "podman")
	proc.Env = append(proc.Env, podman.Env()...)
	var logs []string
	for _, task := range p.finish(p.launch(proc), 0).Tasks {
		logs = append(logs, strings.TrimSpace(string(assert.Must(os.ReadFile(task.Log)))))
	}
	slices.Sort(logs)
	assert.Equal(t, "the shards' logs", logs, []string{"a", "b"})
}
