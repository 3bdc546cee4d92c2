package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/pflag"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/internal/workers/process"
)

// testFleet is a service that has no embedded worker, with a proxy through which remote workers reach it.
// The service and the workers are real processes.
type testFleet struct {
	*server
	p     *project
	api   *client.Client
	proxy *proxy
}

// These are parts of tasks' commands.
const (
	// waitForGate blocks until the test calls openGate.
	waitForGate = `until [ -e "$SHARED/go" ]; do sleep 0.02; done`
	// recordRun adds a line to the file that awaitRuns counts.
	recordRun = `echo $SCHEDULER_TASK >>"$SHARED/runs"`
)

func newTestFleet(t *testing.T, tasks, pool string) *testFleet {
	return newProject(t).startFleet(tasks, pool)
}

// startFleet commits a tasks file and starts the service. pool holds further YAML keys for the default pool.
func (p *project) startFleet(tasks, pool string) *testFleet {
	p.Commit("first", files{"tasks.yaml": tasks})
	f := &testFleet{p: p, server: p.serve(fmt.Sprintf("repos: [{url: %q}]\npools: {default: {embedded: false, %s}, other: {embedded: false}}", p.Dir, pool))}
	f.api = assert.Must(client.New(client.Options{Server: f.url}))
	f.proxy = f.startProxy()
	return f
}

// worker starts "scheduler worker". The name also names its data folder. setup is a shell command that runs first.
func (f *testFleet) worker(name, setup string, args ...string) *server {
	return f.startWorker(setup+"\nexec scheduler worker", name, args)
}

// fastWorker starts a worker that retries calls, and follows TERM with KILL, within milliseconds instead of seconds.
func (f *testFleet) fastWorker(name string, args ...string) *server {
	return f.startWorker("exec "+fastWorkerProgram, name, args)
}

func (f *testFleet) startWorker(script, name string, args []string) *server {
	args = append([]string{"--json", "--server", f.proxy.url, "--name", name, "--data", filepath.Join(f.p.shared, name), "--min-free-disk", "0"}, args...)
	w := &child{Cmd: exec.Command("sh", append([]string{"-c", script + ` "$@"`, "sh"}, args...)...)}
	w.Env = append(os.Environ(), "SHARED="+f.p.shared)
	return &server{child: f.p.launch(w), t: f.t}
}

const fastWorkerProgram = "scheduler-fast-worker"

// fastWorkerMain is "scheduler worker" with short values for two options that have no flag.
func fastWorkerMain() {
	flags := addWorkerFlags(pflag.CommandLine)
	pflag.Parse()
	o := assert.Must(flags.agentOptions())
	o.MemoryLimiter = process.FindMemory(flags.cgroups)
	o.Retry = retry.Policy{First: 10 * time.Millisecond, Max: 100 * time.Millisecond, Attempts: 30}
	o.Grace = 50 * time.Millisecond
	if err := runWorker(context.Background(), o); err != nil {
		log.Fatal(err)
	}
}

func (f *testFleet) openGate() { gittest.WriteFiles(f.t, f.p.shared, files{"go": ""}) }

func (f *testFleet) tasks() []*pb.Task {
	all := assert.Must(f.api.ListTasks(f.t.Context(), &pb.ListTasksRequest{PageSize: 1000})).Tasks
	slices.Reverse(all)
	return all
}

// awaitTasks waits until the service has exactly these tasks, oldest first. Each is written as "name STATUS reason
// machine".
func (f *testFleet) awaitTasks(want ...string) []*pb.Task {
	f.t.Helper()
	var got []string
	defer func() { assert.Equal(f.t, "tasks", got, want) }()
	proctest.Eventually(f.t, "the tasks are as wanted", func() bool {
		got = mapToStrings(f.tasks(), func(t *pb.Task) string {
			return strings.Join(strings.Fields(fmt.Sprintln(t.Name, t.Status, t.Reason, t.Machine)), " ")
		})
		return slices.Equal(got, want)
	})
	return f.tasks()
}

func (f *testFleet) awaitRuns(count int) {
	f.t.Helper()
	proctest.Eventually(f.t, "the task runs", func() bool { return len(f.p.lines("runs")) == count })
}

func (f *testFleet) awaitMachine(name, state string) {
	f.t.Helper()
	proctest.Eventually(f.t, name+" is "+state, func() bool {
		return slices.Contains(mapToStrings(assert.Must(f.api.ListMachines(f.t.Context(), &pb.ListMachinesRequest{State: state})).Machines, (*pb.Machine).GetId), name)
	})
}

func (s *server) awaitMessage(message string) {
	s.t.Helper()
	s.await(func(l logLine) bool { return strings.HasPrefix(l.Msg, message) })
}

func (s *server) kill() { _, _ = s.Process.Kill(), s.Wait() }

func (s *server) signal(signal syscall.Signal) {
	assert.Equal(s.t, "signalling", s.Process.Signal(signal), nil)
}
