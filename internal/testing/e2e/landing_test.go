package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// These tests take the merge queue to each executor and store.

const (
	withQueue   = "branches: [main], queue: true"
	leftTheLine = "a change has left the merge queue"
)

// addQueue gives the repository of a configuration that has been written a merge queue.
func (s *site) addQueue() {
	text := string(assert.Must(os.ReadFile(filepath.Join(s.dir, "config.yaml"))))
	gittest.WriteFiles(s.t, s.dir, files{"config.yaml": strings.Replace(text, "repos: [{", "repos: [{"+withQueue+", ", 1)})
}

// addBranch makes a branch that adds a file of its own name to main.
func (s *site) addBranch(name string) {
	s.Git("checkout", "-q", "-b", name)
	s.Commit("add "+name, files{name: ""})
	s.Git("checkout", "-q", "main")
}

func TestAChangeLandsOnSwarming(t *testing.T) {
	s := newSite(t, 2)
	s.repo = withQueue
	s.Commit("first", files{"tasks.yaml": `tasks: {test: {command: '[ ! -e bad ]'}}`})
	s.addBranch("bad")
	s.addBranch("good")
	service := s.serve()
	s.start("land", "bad", "--server", service.url).expectExit(0)
	s.start("land", "good", "--wait", "--server", service.url).expectExit(0)
	assert.Equal(t, "main", s.Git("ls-tree", "--name-only", "main"), "good\ntasks.yaml")
}

func TestAChangeLandsOnKubernetes(t *testing.T) {
	t.Parallel()
	s := newPodSite(t, `tasks: {test: {command: '[ -e good ]', resources: {memory: 64Mi}}}`, "")
	s.addQueue()
	s.addBranch("good")
	s.RunNode(2, s.runRunner)
	s.env = []string{"SCHEDULER_TOKEN=" + strings.TrimSpace(s.start("token", "create", "--name", "lander", "--role", "editor", "--data", "data").expectExit(0).stdout.String())}
	s.serve()
	proctest.Eventually(t, "the service works", func() bool { return len(s.tasks()) > 0 })
	s.runClient("land", "good", "--wait")
	assert.Equal(t, "main", s.Git("ls-tree", "--name-only", "main"), "good\ntasks.yaml")
}

// testQueueTakeover kills the leader while a change is being tested. The run goes on, and its result arrives while
// nobody leads. It counts only if the standby makes the same commit in its own mirror.
func testQueueTakeover(t *testing.T, server storeServer) {
	g := newInstanceGroup(t, server, remoteAndShared, `
tasks: {test: {command: '[ ! -e good ] || { `+recordRun+`; until [ -e "$SHARED/go" ]; do sleep 0.05; done; }'}}`)
	g.addQueue()
	g.addBranch("good")
	first := g.instance("first")
	second := g.instance("second")
	g.worker(second)
	g.runClient(first, "land", "good")
	g.awaitRuns(1)
	first.kill()
	gittest.WriteFiles(t, g.dir, files{"go": ""})
	g.expireLease()
	second.await(leftTheLine, 1)
	assert.Equal(t, "main", g.Git("log", "--first-parent", "--format=%s", "main"), "Merge good: add good\nfirst")
	assert.Equal(t, "runs", len(g.runs()), 1)
}
