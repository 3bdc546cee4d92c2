package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

// logLine holds the fields of a JSON log line that the tests look at.
type logLine struct {
	Msg, URL, Task, Status, Reason, Error string
	Commit                                types.CommitID
	Commits                               json.RawMessage
}

// server is a long-running process that logs JSON: a service, or a worker, whose url is empty.
type server struct {
	*child
	t   testing.TB
	url string
}

func (p *project) serve(config string) *server {
	gittest.WriteFiles(p.t, p.shared, files{"config.yaml": config})
	return p.serveAt("127.0.0.1:0")
}

// restart starts a new service at the address of one that has exited.
func (s *server) restart(p *project) *server { return p.serveAt(strings.TrimPrefix(s.url, "http://")) }

func (p *project) serveAt(address string) *server {
	s := &server{t: p.t, child: p.start("serve", "--json", "--listen", address, "--config", filepath.Join(p.shared, "config.yaml"))}
	s.url = s.await(func(l logLine) bool { return l.Msg == "serving" }).URL
	return s
}

func (s *server) log() (lines []logLine) {
	for text := range strings.Lines(s.stderr.String()) {
		var line logLine
		if json.Unmarshal([]byte(text), &line) == nil {
			lines = append(lines, line)
		}
	}
	return lines
}

// await waits for a log line, and returns the first that matches.
func (s *server) await(wanted func(logLine) bool) logLine {
	s.t.Helper()
	proctest.Eventually(s.t, "a line is logged", func() bool { return slices.ContainsFunc(s.log(), wanted) })
	return s.log()[slices.IndexFunc(s.log(), wanted)]
}

func (s *server) awaitPass(commit types.CommitID) {
	s.t.Helper()
	s.await(func(l logLine) bool { return l.Commit == commit && l.Status == "SUCCESS" })
}

func (s *server) get(path string) int {
	response, err := http.Get(s.url + path)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (s *server) stop() {
	s.t.Helper()
	assert.Equal(s.t, "signalling", s.Process.Signal(syscall.SIGTERM), nil)
	assert.Equal(s.t, "exit status", exitCodeOf(s.Wait()), 0)
}

const passesUnlessBroken = `tasks: {test: {command: '[ ! -e broken ] && if [ -e slow -a $SCHEDULER_ATTEMPT = 0 ]; then sleep 600; fi'}}`

func TestServeFollowsRepositoriesAndBranches(t *testing.T) {
	p := newProject(t)
	other := gittest.New(t)
	first, otherFirst := p.Commit("first", files{"tasks.yaml": passesUnlessBroken}), other.Commit("other", files{"tasks.yaml": passesUnlessBroken})
	config := fmt.Sprintf("repos: [{url: %q, poll_interval: 50ms}, {url: %q, poll_interval: 50ms}]", p.Dir, "file://"+other.Dir)
	s := p.serve(config)
	s.awaitPass(first)
	s.awaitPass(otherFirst)
	assert.Equal(t, "routes", []int{s.get("/healthz"), s.get("/readyz"), s.get("/other")}, []int{200, 200, 404})

	p.Count(3, 0)
	broken := p.Commit("break", files{"broken": ""})
	p.Count(3, 0)
	found := s.await(func(l logLine) bool { return l.Msg == "culprit found" })
	assert.Equal(t, "culprit", string(found.Commits), fmt.Sprintf("[%q]", broken))

	p.Git("reset", "--hard", string(first))
	s.awaitPass(p.Commit("after a force push", nil))
	p.Commit("a broken file", files{"tasks.yaml": "tasks: ["})
	s.await(func(l logLine) bool { return strings.HasPrefix(l.Error, "tasks.yaml:1: ") })

	assert.Equal(t, "losing the mirrors", os.Rename(filepath.Join(p.data, "mirrors"), filepath.Join(p.shared, "lost")), nil)
	other.Git("checkout", "-b", "feature")
	s.awaitPass(other.Commit("after the mirror was lost", nil))
	other.Git("checkout", "main")
	other.Git("branch", "-D", "feature")
	slow := other.Commit("slow", files{"slow": ""})
	s.await(func(l logLine) bool { return l.Commit == slow && l.Msg == "task started" })
	s.stop()
	s.await(func(l logLine) bool { return l.Commit == slow && l.Reason == "interrupted" })

	s = p.serve(config)
	s.awaitPass(slow)
	s.stop()
	assert.Equal(t, "tasks after the restart", len(slices.DeleteFunc(s.log(), func(l logLine) bool { return l.Msg != "task finished" })), 1)
}

func TestServeWaitsForARepositoryThatIsAway(t *testing.T) {
	p := newProject(t)
	head := p.Commit("first", files{"tasks.yaml": `tasks: {test: {command: "true"}, gpu: {command: "true", dimensions: ["gpu:big"]}}`})
	later := filepath.Join(p.shared, "later.git")
	s := p.serve(fmt.Sprintf("repos: [{url: %q, poll_interval: 50ms}]", "file://"+later))
	s.await(func(l logLine) bool { return strings.Contains(l.Error, "later.git") })
	proctest.Eventually(t, "it is ready but for that", func() bool { return s.get("/readyz?exclude=repos") == 200 })
	assert.Equal(t, "routes", []int{s.get("/healthz"), s.get("/readyz")}, []int{200, 503})
	p.Git("clone", "--bare", ".", later)
	s.awaitPass(head)
	assert.Equal(t, "the task that cannot run", s.await(func(l logLine) bool { return l.Msg == "a task cannot run" }).Task, "gpu")
	assert.Equal(t, "ready", s.get("/readyz"), 200)
	s.stop()
}
