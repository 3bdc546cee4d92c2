package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/emulator"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// group is instances that share a Firestore, each with a data folder of its own. Tasks get $SHARED.
type group struct{ *site }

func newGroup(t testing.TB, firestore, settings, tasks string) group {
	s := &site{Repo: gittest.New(t), t: t, dir: t.TempDir()}
	s.env = []string{"SHARED=" + s.dir}
	s.Commit("first", files{"tasks.yaml": tasks})
	gittest.WriteFiles(t, s.dir, files{"config.yaml": fmt.Sprintf("repos: [{url: %q, poll_interval: 100ms}]\nstore: {firestore: {project: p, instance: i%d, endpoint: %q}}\n%s",
		s.Dir, time.Now().UnixNano(), firestore, settings)})
	return group{s}
}

func (g group) instance(name string) *program {
	p := g.start("serve", "--json", "--listen", "127.0.0.1:0", "--config", "config.yaml", "--data", name, "--pass-env", "SHARED")
	p.url = p.await("serving", 1)[0].URL
	return p
}

func (g group) worker(server *program) {
	g.start("worker", "--json", "--server", server.url, "--name", "w", "--data", "w", "--min-free-disk", "0")
}

func (g group) ask(p *program, args ...string) string {
	g.t.Helper()
	return g.start(append(args, "--server", p.url)...).exits(0).stdout.String()
}

func (g group) tasks(p *program) (r results) {
	assert.Equal(g.t, "parsing", json.Unmarshal([]byte(g.ask(p, "tasks", "--json", "--limit", "1000")), &r), nil)
	return r
}

// runs lists the IDs of the tasks that have started.
func (g group) runs() []string {
	data, _ := os.ReadFile(filepath.Join(g.dir, "runs")) // no file, no runs
	return strings.Fields(string(data))
}

func (g group) awaitRuns(count int) {
	g.t.Helper()
	proctest.Eventually(g.t, "tasks run", func() bool { return len(g.runs()) >= count })
}

func (p *program) status(path string) int {
	response, err := http.Get(p.url + path)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

const (
	noteRun = `echo $SCHEDULER_TASK_ID >>"$SHARED/runs"`
	chain   = `
tasks:
  build: {command: 'echo built >app', outputs: [app]}
  long: {command: 'echo before; ` + noteRun + `; until [ -e "$SHARED/go" ]; do sleep 0.05; done; echo after', dependencies: [build]}
  test: {command: 'cat app', dependencies: [build, long]}`
	remoteAndShared = "shared_data: shared\npools: {default: {embedded: false}}"
)

var chainPasses = []string{"build SUCCESS exit", "long SUCCESS exit", "test SUCCESS exit"}

func TestInstancesThatShareFirestore(t *testing.T) {
	t.Parallel()
	firestore := emulator.Firestore(t)
	tests := map[string]func(*testing.T, string){
		"a standby takes over from a leader that is killed": testTakeover,
		"a leader that was paused starts no ID twice":       func(t *testing.T, at string) { testPause(t, at, "") },
		"nor with a shared folder":                          func(t *testing.T, at string) { testPause(t, at, "shared_data: shared") },
		"the store is away for a minute":                    testOutage,
	}
	// They mostly wait, and so are not held to the number of cores.
	var all sync.WaitGroup
	for name, test := range tests {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, firestore) }) })
	}
	all.Wait()
}

func testTakeover(t *testing.T, firestore string) {
	g := newGroup(t, firestore, remoteAndShared, chain)
	first := g.instance("first")
	second := g.instance("second")
	assert.Equal(t, "who leads", []float64{first.metric("scheduler_leader"), second.metric("scheduler_leader")}, []float64{1, 0})
	assert.Equal(t, "the standby's readiness", second.status("/readyz"), http.StatusOK)
	assert.Equal(t, "signalling", second.Process.Signal(syscall.SIGHUP), nil)
	second.await("the configuration was reloaded", 1)
	g.worker(second)
	g.awaitRuns(1)
	proctest.Eventually(t, "the standby shows the running task", func() bool {
		return slices.Equal(g.tasks(second).ends(), []string{"build SUCCESS exit", "long RUNNING "})
	})
	first.kill()
	gittest.WriteFiles(t, g.dir, files{"go": ""})
	second.await("task finished", 2)
	assert.Equal(t, "tasks", g.tasks(second).ends(), chainPasses)
	assert.Equal(t, "logs", g.ask(second, "logs", "long")+g.ask(second, "logs", "test"), "before\nafter\nbuilt\n")

	first = g.instance("first")
	first.await("standing by", 1)
	second.stop()
	first.await("leading", 1)
	assert.Equal(t, "a log that another leader took", g.ask(first, "logs", "test"), "built\n")
}

func testPause(t *testing.T, firestore, settings string) {
	const tasks = 40
	file := "tasks:\n"
	for i := range tasks {
		file += fmt.Sprintf("  t%d: {command: '%s', inputs: []}\n", i, noteRun)
	}
	g := newGroup(t, firestore, settings+"\nworker: {slots: 4}", "tasks: {}")
	first := g.instance("first")
	second := g.instance("second")
	g.Commit("tasks", files{"tasks.yaml": file})
	g.awaitRuns(2)
	assert.Equal(t, "pausing", first.Process.Signal(syscall.SIGSTOP), nil)
	second.await("task finished", 2)
	assert.Equal(t, "waking", first.Process.Signal(syscall.SIGCONT), nil)
	first.await("another instance has taken the lease", 1)
	first.await("serving", 2)
	var recorded []string
	proctest.Eventually(t, "all have passed", func() bool {
		r := g.tasks(first)
		recorded = nil
		for _, task := range r.Tasks {
			recorded = append(recorded, task.ID)
		}
		return len(slices.DeleteFunc(r.ends(), func(end string) bool { return !strings.Contains(end, "SUCCESS") })) == tasks
	})
	for i, id := range g.runs() {
		if !slices.Contains(recorded, id) || slices.Index(g.runs(), id) != i {
			t.Errorf("%s ran unrecorded, or twice", id)
		}
	}
	for _, end := range g.tasks(second).ends() {
		if !strings.HasSuffix(end, "SUCCESS exit") && !strings.HasSuffix(end, "MISHAP interrupted") {
			t.Error(end)
		}
	}
	assert.Equal(t, "who leads", []float64{first.metric("scheduler_leader"), second.metric("scheduler_leader")}, []float64{0, 1})
}

// cable leads to an address, unless it is pulled.
type cable struct {
	net.Listener
	mutex  sync.Mutex
	pulled bool
	open   []net.Conn
}

func newCable(t *testing.T, to string) *cable {
	c := &cable{Listener: assert.Must(net.Listen("tcp", "127.0.0.1:0"))}
	t.Cleanup(func() { _ = c.Close(); c.pull(true) })
	go func() {
		for near, err := c.Accept(); err == nil; near, err = c.Accept() {
			c.mutex.Lock()
			if far, err := net.Dial("tcp", to); err == nil {
				c.open = append(c.open, near, far)
				go func() { _, _ = io.Copy(near, far) }()
				go func() { _, _ = io.Copy(far, near) }()
			}
			pulled := c.pulled
			c.mutex.Unlock()
			if pulled {
				c.pull(true)
			}
		}
	}()
	return c
}

func (c *cable) pull(out bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, conn := range c.open {
		_ = conn.Close()
	}
	c.pulled, c.open = out, nil
}

func testOutage(t *testing.T, firestore string) {
	outage := time.Minute
	if testing.Short() {
		outage = 0
	}
	cable := newCable(t, firestore)
	g := newGroup(t, cable.Addr().String(), "pools: {default: {embedded: false, worker_timeout: 20s}}", chain)
	only := g.instance("only")
	g.worker(only)
	g.awaitRuns(1)
	cable.pull(true)
	over := time.After(outage)
	only.await("cannot renew the lease", 1)
	gittest.WriteFiles(t, g.dir, files{"go": ""})
	assert.Equal(t, "the probes", []int{only.status("/healthz"), only.status("/readyz")}, []int{http.StatusOK, http.StatusServiceUnavailable})
	<-over
	cable.pull(false)
	only.await("the lease is renewed again", 1)
	only.await("task finished", 3)
	assert.Equal(t, "tasks", g.tasks(only).ends(), chainPasses)
}

// BenchmarkTakeover times from a signal to the leader until the standby has started a task of a new commit.
func BenchmarkTakeover(b *testing.B) {
	firestore := emulator.Firestore(b)
	for name, signal := range map[string]syscall.Signal{"kill": syscall.SIGKILL, "pause": syscall.SIGSTOP, "stop": syscall.SIGTERM} {
		b.Run(name, func(b *testing.B) {
			var times []float64
			for b.Loop() {
				g := newGroup(b, firestore, "shared_data: shared", `tasks: {test: {command: "true"}}`)
				first := g.instance("first")
				second := g.instance("second")
				first.await("task finished", 1)
				time.Sleep(time.Duration(len(times)) * 450 * time.Millisecond) // to meet the renewals at each phase
				began := time.Now()
				assert.Equal(b, "signalling", first.Process.Signal(signal), nil)
				g.Commit("second", nil)
				second.await("task started", 1)
				times = append(times, time.Since(began).Seconds())
				first.kill()
				second.stop()
			}
			b.ReportMetric(slices.Min(times), "s-least")
			b.ReportMetric(slices.Max(times), "s-most")
		})
	}
}
