package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/kubetest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// podSite is a service with one pool on a real Kubernetes API server.
type podSite struct {
	*site
	*kubetest.Namespace
	address string
	service *program
	api     *client.Client
}

func newPodSite(t *testing.T, tasks, pool string) *podSite {
	s := &podSite{Namespace: kubetest.NewNamespace(t), site: &site{Repo: gittest.New(t), t: t, dir: t.TempDir()}}
	s.address = freeAddress(t)
	s.Commit("first", files{"tasks.yaml": strings.ReplaceAll(tasks, "$SHARED", s.dir)})
	gittest.WriteFiles(t, s.dir, files{"key": "hush-hush", "config.yaml": fmt.Sprintf(`
repos: [{url: %q}]
access: {anonymous: viewer}
executors: {cloud: {kubernetes: {kubeconfig: %q, namespace: %q, image: task, server_url: "http://%s"}}}
pools: {p: {executor: cloud, secrets: {KEY: {file: key}}, %s}}`, s.Dir, s.Kubeconfig, s.Name, s.address, pool)})
	token := s.start("token", "create", "--role", "editor", "--data", "data").expectExit(0).stdout.String()
	s.api = assert.Must(client.New(client.Options{Server: s.address, Token: strings.TrimSpace(token)}))
	return s
}

func (s *podSite) serve() {
	s.service = s.start("serve", "--config", "config.yaml", "--data", "data", "--listen", s.address)
}

func (s *podSite) tasks() []*pb.Task {
	found, _ := s.api.ListTasks(s.t.Context(), &pb.ListTasksRequest{}) // the service may still be starting
	slices.Reverse(found.GetTasks())
	return found.GetTasks()
}

// awaitTasks waits until the service has exactly these tasks, in any order. Each is written as "name MiB STATUS
// reason".
func (s *podSite) awaitTasks(want ...string) {
	t := s.t
	t.Helper()
	var got []string
	slices.Sort(want)
	defer func() { assert.Equal(t, "tasks", got, want) }()
	proctest.Eventually(t, "the tasks are as wanted", func() bool {
		got = nil
		for _, task := range s.tasks() {
			got = append(got, strings.TrimSpace(fmt.Sprint(task.Name, " ", task.MemoryBytes>>20, " ", task.Status, " ", task.Reason)))
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
}

func (s *podSite) runClient(args ...string) string {
	return s.start(append(args, "--server", s.address)...).expectExit(0).stdout.String()
}

// runRunner runs a pod's task container as a local process, and returns its exit code.
func (s *podSite) runRunner(ctx context.Context, env map[string]string) int {
	runner := exec.CommandContext(ctx, "scheduler", "runner", "--data", s.t.TempDir())
	runner.Env = []string{"PATH=" + os.Getenv("PATH"), "FROM_IMAGE=yes"}
	runner.Cancel = func() error {
		if errors.Is(context.Cause(ctx), kubetest.ErrOutOfMemory) {
			return runner.Process.Kill() // its supervisor then kills the task
		}
		return runner.Process.Signal(syscall.SIGTERM)
	}
	for name, value := range env {
		runner.Env = append(runner.Env, name+"="+value)
	}
	_ = runner.Run() // the exit code is read below
	if runner.ProcessState == nil {
		return 128 // it never started
	}
	if status := runner.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return runner.ProcessState.ExitCode()
}

func TestPodsWaitForTheQuotaAndOutliveTheService(t *testing.T) {
	t.Parallel()
	s := newPodSite(t, `
tasks:
  first:
    command: 'echo "$KEY $FROM_IMAGE [$SCHEDULER_RUNNER_TOKEN]"; echo $$ >>$SHARED/runs; until [ -e $SHARED/go ]; do sleep 0.02; done; echo made >out'
    secrets: [KEY]
    outputs: [out]
    resources: {memory: 600Mi}
  next: {command: "cat out", dependencies: [first], resources: {memory: 100Mi}}
  second: {command: "true", resources: {memory: 500Mi}}
  huge: {command: "true", resources: {memory: 16Gi}}`, "")
	s.SetQuota(`{"limits.memory": "1Gi"}`)
	s.RunNode(4, s.runRunner)
	s.serve()
	s.awaitTasks("first 600 RUNNING", "huge 16384 MISHAP setup_failed")
	proctest.PIDs(t, filepath.Join(s.dir, "runs"), 1)
	for _, command := range []string{"why second", "pools"} {
		proctest.Eventually(t, command+" tells of the quota", func() bool {
			said := s.runClient(strings.Fields(command)...)
			return strings.Contains(said, "exceeded quota: compute, requested: limits.memory=500Mi") && strings.Contains(said, "less than 500 MiB of memory")
		})
	}
	s.service.kill()
	gittest.WriteFiles(t, s.dir, files{"go": ""})
	s.serve()
	s.awaitTasks("first 600 SUCCESS exit", "huge 16384 MISHAP setup_failed", "huge 16384 MISHAP setup_failed", "next 100 SUCCESS exit", "second 500 SUCCESS exit")
	assert.Equal(t, "logs, and runs", []any{s.runClient("logs", "first"), s.runClient("logs", "next"), len(proctest.PIDs(t, filepath.Join(s.dir, "runs"), 1))}, []any{"*** yes []\n", "made\n", 1})
	proctest.Eventually(t, "no pod is left", func() bool { return len(s.Pods()) == 0 })
}

func TestARunnerThatIsKilledWithItsTaskGetsMoreMemory(t *testing.T) {
	t.Parallel()
	s := newPodSite(t, `
tasks:
  test:
    command: '[ $SCHEDULER_MEMORY_BYTES -gt 100000000 ] || { echo $$ >>$SHARED/runs; exec sleep 600; }'
    resources: {memory: 64Mi}`, "")
	s.RunNode(2, s.runRunner)
	s.serve()
	s.awaitTasks("test 64 RUNNING")
	proctest.PIDs(t, filepath.Join(s.dir, "runs"), 1)
	s.ExhaustMemory(s.Pods()[0].Name)
	s.awaitTasks("test 64 MISHAP out_of_memory", "test 128 SUCCESS exit")
}

func TestAKillWithoutAReasonGetsMoreMemoryButBlamesNoCommit(t *testing.T) {
	t.Parallel()
	s := newPodSite(t, `tasks: {test: {command: "true", resources: {memory: 64Mi}}}`, "memory_retry: {max: 128Mi}")
	s.serve()
	killNewest := func() {
		pod := "task-" + s.tasks()[len(s.tasks())-1].Id
		proctest.Eventually(t, "it has a pod", func() bool {
			return slices.ContainsFunc(s.Pods(), func(p corev1.Pod) bool { return p.Name == pod })
		})
		s.SetStatus(pod, kubetest.Ended(137, "Error"))
	}
	s.awaitTasks("test 64 PENDING")
	killNewest()
	s.awaitTasks("test 64 MISHAP out_of_memory", "test 128 PENDING")
	killNewest()
	s.awaitTasks("test 64 MISHAP out_of_memory", "test 128 MISHAP machine_failed", "test 128 PENDING")
}

func TestAPodsCredentialOpensNothingElse(t *testing.T) {
	t.Parallel()
	s := newPodSite(t, `tasks: {test: {command: "true", resources: {memory: 64Mi}}}`, "")
	s.serve()
	proctest.Eventually(t, "there is a pod", func() bool { return len(s.Pods()) == 1 })
	pod := s.Pods()[0]
	s.env = []string{"SCHEDULER_TOKEN=" + pod.Spec.Containers[0].Env[1].Value}
	for command, want := range map[string]string{"status": "has the role worker", "worker --check": "good for that task alone"} {
		if log := s.start(append(strings.Fields(command), "--server", s.address)...).expectExit(2).log(); !strings.Contains(log, want) {
			t.Errorf("%s: %s", command, log)
		}
	}
	// No runner is started, so the service learns of the end only from the pod's status.
	s.SetStatus(pod.Name, kubetest.Ended(137, "OOMKilled"))
	s.awaitTasks("test 64 MISHAP out_of_memory", "test 128 PENDING")
	if log := s.start("status", "--server", s.address).expectExit(2).log(); !strings.Contains(log, "no unfinished task") {
		t.Error(log)
	}
}
