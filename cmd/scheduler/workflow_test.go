package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/podmantest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/internal/testing/slow"
)

const workflowExample = "../../examples/workflow"

func TestTheGuideShowsTheWorkflowExample(t *testing.T) {
	example := string(assert.Must(os.ReadFile(filepath.Join(workflowExample, "tasks.yaml"))))
	assert.Equal(t, "the guide's tasks file", codeBlocks("docs/migrating.md", "yaml"), []string{example})
}

// importPostgres gives both of the example's image names to an image with this machine's PostgreSQL, so that nothing is pulled.
func importPostgres(t *testing.T, podman *podmantest.Podman) {
	if _, err := exec.LookPath("postgres"); err != nil {
		t.Skip("no PostgreSQL here: postgres is not in PATH")
	}
	const script = `testdata/postgres-image.sh "$1" | "$2" import --quiet --change "CMD start-postgres" - docker.io/library/postgres:18`
	if printed, err := exec.Command("sh", "-c", script, "sh", t.TempDir(), podman.Program).CombinedOutput(); err != nil {
		t.Fatalf("making the image: %v\n%s", err, printed)
	}
	podman.Run(t, "tag", "docker.io/library/postgres:18", "docker.io/library/postgres:17")
}

func TestThePortedWorkflowRuns(t *testing.T) {
	slow.Test(t)
	p, podman := newProject(t), podmantest.New(t)
	importPostgres(t, podman)
	assert.Equal(t, "copying the example", os.CopyFS(p.Dir, os.DirFS(workflowExample)), nil)
	first := p.Commit("Add the ledger", nil)
	gittest.WriteFiles(t, p.shared, files{"config.yaml": fmt.Sprintf("repos: [{url: %q, poll_interval: 100ms}]\nworker: {slots: 1, containers: podman}", p.Dir)})
	service := p.command("serve", "--json", "--listen", "127.0.0.1:0", "--config", filepath.Join(p.shared, "config.yaml"))
	service.Env = append(service.Env, podman.Env()...)
	s := &server{t: t, child: p.launch(service)}
	s.url = s.await(func(l logLine) bool { return l.Msg == "serving" }).URL

	var r results
	awaitTasks := func(count int) {
		for seen := range count {
			proctest.Eventually(t, "another task has ended", func() bool {
				return len(slices.DeleteFunc(s.log(), func(l logLine) bool { return l.Msg != "task finished" })) > seen
			})
		}
		assert.Equal(t, "parsing", json.Unmarshal([]byte(s.runClient(0, "tasks", "--json")), &r), nil)
	}
	awaitTasks(2)
	old, current := "test[postgres=17] SUCCESS exit", "test[postgres=18] SUCCESS exit"
	assert.Equal(t, "tasks at "+first.Short(), r.outcomes(), []string{old, current})

	// This commit changes none of the tests' paths, so they run there only for the tag.
	p.Commit("Describe the ledger", files{"README.md": "A ledger."})
	p.Git("tag", "v1.0")
	awaitTasks(5)
	assert.Equal(t, "tasks with the tag's", r.outcomes(), []string{"release SUCCESS exit", old, old, current, current})
	var logs string
	for _, task := range r.Tasks {
		logs += s.runClient(0, "logs", task.ID)
		if task.Name == "release" {
			assert.Equal(t, "the release's file", strings.Contains(s.runClient(0, "outputs", task.ID), "dist/ledger-v1.0.tar.gz"), true)
		}
	}
	assert.Equal(t, "transfers, and fixtures that were made", []int{strings.Count(logs, "CALL"), strings.Count(logs, "making the fixtures")}, []int{4, 1})
	s.stop()
}
