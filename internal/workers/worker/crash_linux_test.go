package worker

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/podmantest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/internal/workers/container"
	"github.com/scheduler/scheduler/types"
)

// doomedWorkerVariable makes the test binary a worker in the folder that it names, which runs one task until it is killed.
const doomedWorkerVariable = "DOOMED_WORKER"

func TestMain(m *testing.M) {
	dir := os.Getenv(doomedWorkerVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	engine := assert.Must(container.Open(context.Background(), container.Podman))
	request := script(litter + "echo started; exec sleep 600")
	request.Image, request.Caches = podmantest.Image, []types.Cache{{Name: "cache", Path: "cache"}}
	request.Services = []types.Service{service("db", "exec sleep 600")}
	w := assert.Must(Open(Options{Dir: dir, Store: cas.New(filepath.Join(dir, "blobs")), Containers: engine}))
	panic(w.Run(context.Background(), request, filepath.Join(dir, "log"), nil).Detail)
}

// startDoomedWorker returns once the worker's task runs.
func startDoomedWorker(t *testing.T, podman *podmantest.Podman, dir string) *exec.Cmd {
	worker := exec.Command(assert.Must(os.Executable()))
	worker.Env, worker.Stderr = append(podman.Env(), doomedWorkerVariable+"="+dir), os.Stderr
	assert.Equal(t, "starting the worker", worker.Start(), nil)
	t.Cleanup(func() { kill(worker) })
	proctest.Eventually(t, "the task runs", func() bool {
		log, _ := os.ReadFile(filepath.Join(dir, "log")) // It may not exist yet.
		return strings.Contains(string(log), "started")
	})
	return worker
}

func kill(process *exec.Cmd) {
	// Both fail for a process that is gone, and Wait also for one that was killed.
	_ = process.Process.Kill()
	_ = process.Wait()
}

// killReaper kills the child of a worker that would remove its containers.
func killReaper(t *testing.T, worker *exec.Cmd) {
	for _, dir := range assert.Must(filepath.Glob("/proc/[0-9]*")) {
		// The process may have just ended.
		status, _ := os.ReadFile(dir + "/status")
		arguments, _ := os.ReadFile(dir + "/cmdline")
		if strings.Contains(string(status), "\nPPid:\t"+strconv.Itoa(worker.Process.Pid)+"\n") && strings.Contains(string(arguments), "scheduler-reaper") {
			assert.Equal(t, "killing the reaper", syscall.Kill(assert.Must(strconv.Atoi(filepath.Base(dir))), syscall.SIGKILL), nil)
			return
		}
	}
	t.Fatal("the worker has no reaper")
}

func TestNoContainerOutlivesAKilledWorker(t *testing.T) {
	t.Parallel()
	podman := podmantest.New(t)
	dir := t.TempDir()
	first, second := startDoomedWorker(t, podman, dir), startDoomedWorker(t, podman, t.TempDir())

	// Without its reaper, the first worker's containers stay until the next start in its folder.
	killReaper(t, first)
	kill(first)
	next := assert.Must(Open(Options{Dir: dir, Containers: podman.Engine(t)}))
	defer next.Close()
	assert.Equal(t, "the strays", next.Strays, 2)
	assert.Equal(t, "the cache's entries", checkTakenBack(t, filepath.Join(dir, "caches/cache/container-0")), 1+5)
	assert.Equal(t, "the other worker's containers", len(strings.Fields(podman.Run(t, "ps", "--quiet"))), 2)

	kill(second)
	proctest.Eventually(t, "the containers are gone", func() bool { return len(podman.Containers(t)) == 0 })
}
