package worker

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/podmantest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

// newContainerFixture makes the test parallel. The worker's folder has a name that is hard to put in a flag, and too
// long for a socket.
func newContainerFixture(t *testing.T) (fixture, *podmantest.Podman) {
	t.Parallel()
	podman := podmantest.New(t)
	w := assert.Must(Open(Options{
		Dir:   filepath.Join(t.TempDir(), `a,b:c "d"=`+strings.Repeat("e", 100)),
		Store: cas.New(t.TempDir()), Grace: time.Minute, Containers: podman.Engine(t),
	}))
	t.Cleanup(w.Close)
	return fixture{w, t}, podman
}

// contained is task for a script that runs in a container.
func (f fixture) contained(text string, inputs files, cachePaths ...string) *types.TaskRequest {
	request := f.task(text, inputs, cachePaths...)
	request.Image, request.NeedsContainer = podmantest.Image, true
	return request
}

func (f fixture) filesOf(outputs types.Digest) files {
	dir := f.t.TempDir()
	assert.Equal(f.t, "laying out", f.Store.Materialize(f.t.Context(), outputs, dir), nil)
	return gittest.ReadFiles(f.t, dir)
}

// expect runs a task that must end for a reason, with a detail that has each of the parts.
func (f fixture) expect(request *types.TaskRequest, reason types.Reason, parts ...string) types.TaskResult {
	f.t.Helper()
	result, log := f.run(request)
	matches := result.Reason == reason && (result.Status == types.TaskMishap) == (reason != types.ReasonExit)
	for _, part := range parts {
		matches = matches && strings.Contains(result.Detail, part)
	}
	if !matches {
		f.t.Errorf("got %+v, want %s with %q\n%s", result, reason, parts, log)
	}
	return result
}

// startTask runs a task in the background until its log has a text. The function that it returns waits for the result.
func (f fixture) startTask(ctx context.Context, request *types.TaskRequest, channel *Channel, text string) func() (types.TaskResult, string) {
	f.t.Helper()
	log, done := filepath.Join(f.t.TempDir(), "log"), make(chan types.TaskResult, 1)
	read := func() string {
		data, _ := os.ReadFile(log) // It may not exist yet.
		return string(data)
	}
	go func() { done <- f.Run(ctx, request, log, channel) }()
	proctest.Eventually(f.t, "the log has "+text, func() bool { return strings.Contains(read(), text) || len(done) > 0 })
	if len(done) > 0 {
		f.t.Fatalf("the task has ended as %+v\n%s", <-done, read())
	}
	return func() (types.TaskResult, string) { return <-done, read() }
}

func TestAContainerHasTheTasksFilesAndVariables(t *testing.T) {
	f, podman := newContainerFixture(t)
	const image = "localhost/odd:1"
	id := podman.MakeImage(t, image, files{"opt/tool": "#!/bin/sh\necho image"},
		`ENTRYPOINT ["/bin/false"]`, `CMD ["x"]`, "USER 1000", "WORKDIR /opt", "VOLUME /data", "ENV PATH=/opt:/bin", "ENV FROM_IMAGE=yes")
	request := f.contained(`exec 3>made
		test "$PWD" = "$(pwd -P)"; basename "$PWD" >&3
		tool >&3; echo "${PATH#*/task/} $FROM_IMAGE ${GOMAXPROCS-none}" >&3
		touch "$HOME/file"; echo 1 >"$CACHE/kept"; echo 2 >../moved/kept
		echo out >"$OUT/file"; echo report >../report.xml; ln -s "$PWD/input" link; cat link >&3
		seq 300000 #`+strings.Repeat("long", 40_000), files{"sub/input": "input\n"}, "moved")
	request.Image, request.WorkingDirectory = image, "sub"
	request.Environment = map[string]string{"OUT": outDirPlaceholder}
	request.EnvPrefixes = map[string][]string{"PATH": {"first"}}
	request.Caches = append(request.Caches, types.Cache{Name: "apart", Env: "CACHE"})
	request.Outputs, request.OutputPatterns, request.Reports = []string{"sub/link"}, []string{"**/made"}, []string{"*.xml"}
	result, log := f.run(request)
	if result.Status != types.TaskSuccess || strings.Count(log, "\n") != 300000 || result.CommandSeconds <= 0 {
		t.Fatalf("got %+v, and a log of %d bytes that begins %.300q", result, len(log), log)
	}
	assert.Equal(t, "the images", result.Images, types.ImageDigests{Task: id})
	outputs := f.filesOf(result.Outputs)
	assert.Equal(t, "what the task saw", outputs["sub/made"], "sub\nimage\nfirst:/opt:/bin yes none\ninput\n")
	assert.Equal(t, "the other outputs", []string{outputs["file"], outputs["sub/link"], outputs[types.ReportsFolder+"/report.xml"]}, []string{"out\n", "input\n", "report\n"})

	again := f.contained(`ls -A "$HOME"; find "$CACHE" moved -type f -exec cat {} +`, nil)
	again.Caches = request.Caches
	assert.Equal(t, "what the next task finds", f.output(again), "1\n2\n")
	again.Image, again.NeedsContainer, again.Command = "", false, script(`find "$CACHE" moved -type f`).Command
	assert.Equal(t, "what a task outside a container finds", f.output(again), "")
}

func TestACheckoutInAContainerNeedsNoMirror(t *testing.T) {
	f, _ := newContainerFixture(t)
	mirror := gittest.New(t)
	commit := mirror.Commit("first", files{"file": "text\n"})
	f.Checkout = func(_ context.Context, _ *types.TaskRequest, dir string) error {
		mirror.Git("clone", "--quiet", "--shared", mirror.Dir, dir)
		return nil
	}
	request := f.contained("cat file", nil)
	request.Checkout, request.Outputs = &types.RepoState{Commit: commit}, []string{"."}
	result := f.expect(request, types.ReasonExit)
	assert.Equal(t, "the exit code", result.ExitCode, 0)
	// The image has no git, so this machine's git reads what the container had.
	mirror.Dir, commit = t.TempDir(), mirror.Head()
	assert.Equal(t, "laying out", f.Store.Materialize(t.Context(), result.Outputs, mirror.Dir), nil)
	assert.Equal(t, "the alternates", gittest.ReadFiles(t, filepath.Join(mirror.Dir, ".git/objects"))["info/alternates"], "")
	assert.Equal(t, "the commit's file", mirror.Git("show", string(commit)+":file"), "text")
}

func TestAContainerIsKeptApartFromTheMachine(t *testing.T) {
	f, podman := newContainerFixture(t)
	gittest.WriteFiles(t, f.Dir, files{"token": "the worker's token"})
	// The last two bytes are the keys with which Podman detaches a terminal.
	const secret = "first line of it\nsecond line of it\x10\x11"
	request := f.contained(`echo "$SECRET"; printf %s "$SECRET" | wc -c
		for path in "$TOKEN" "/proc/1/root$TOKEN" /proc/1/fd/0 /proc/1/mem; do if cat "$path" 2>/dev/null; then exit 1; fi; done
		if touch /.scheduler/file 2>/dev/null; then exit 2; fi
		test "$(readlink /proc/self/ns/net)" != "$NETWORK"
		test "$(ls /sys/class/net)" = lo
		call() { wget -qO- --header "Authorization: Bearer $SCHEDULER_TASK_TOKEN" --post-data "$2" "$SCHEDULER_TASK_URL/$1"; }
		call report key=k\&value=v; echo waiting; call receive ""`, nil)
	request.NoNetwork, request.Secrets = true, map[string]string{"SECRET": secret}
	// Podman would fail with any of the first three.
	request.Environment = map[string]string{
		"CONTAINERS_CONF": "/none", "CONTAINER_HOST": "unix:///none", "STORAGE_DRIVER": "none",
		"TOKEN": filepath.Join(f.Dir, "token"), "NETWORK": assert.Must(os.Readlink("/proc/self/ns/net")),
	}
	channel := NewChannel(func() {})
	wait := f.startTask(t.Context(), request, channel, "waiting")
	seen := podman.Run(t, "container", "inspect", podman.Containers(t)[0])
	for _, path := range assert.Must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		arguments, _ := os.ReadFile(path) // The process may have just ended.
		seen += string(arguments)
	}
	if strings.Contains(seen, "second line of it") {
		t.Error("the secret is in an argument list, or in the engine's record")
	}
	channel.Deliver(0, "go on")
	result, log := wait()
	assert.Equal(t, "the status", result.Status, types.TaskSuccess)
	assert.Equal(t, "the log", log, fmt.Sprintf("***\n%d\nwaiting\ngo on", len(secret)))
	assert.Equal(t, "the value", channel.Progress().Values[0].Value, "v")
}

// checkTakenBack fails the test unless a folder has only plain files, folders and links of this user.
func checkTakenBack(t *testing.T, dir string) (count int) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		count++
		info := assert.Must(entry.Info())
		if user := info.Sys().(*syscall.Stat_t).Uid; int(user) != os.Getuid() || info.Mode()&^(fs.ModeDir|fs.ModeSymlink|fs.ModePerm) != 0 {
			t.Errorf("%s is %v, and belongs to %d", path, info.Mode(), user)
		}
		return nil
	})
	assert.Equal(t, "the walk's error", err, nil)
	return count
}

// litter is a script that leaves five entries in the folder "cache", and more that must not stay.
const litter = `(cd cache; mkdir dir; touch dir/file setuid; ln -s /etc link; ln -s none dangling; mkfifo dir/pipe; mknod null c 1 3 2>/dev/null || true
	chown -hR 1234:1234 .; chmod 6755 setuid; chmod 0 dir); `

func TestWhatAContainerLeavesDoesNotReachTheMachine(t *testing.T) {
	f, _ := newContainerFixture(t)
	private := t.TempDir()
	gittest.WriteFiles(t, private, files{"secret.xml": "private"})
	before := assert.Must(os.Stat(filepath.Join(private, "secret.xml")))
	request := f.contained(litter+`ln -s "$PRIVATE" out; ln -s "$PRIVATE/secret.xml" link.xml; ln -s "$PRIVATE" moved/sub`, nil, "cache", "moved")
	request.Environment = map[string]string{"PRIVATE": private}
	request.Reports = []string{"*.xml", "out/*.xml", "moved/sub/*.xml"}
	assert.Equal(t, "the reports", f.expect(request, types.ReasonExit).Outputs, types.Digest{})
	assert.Equal(t, "the cache's entries", checkTakenBack(t, filepath.Join(f.Dir, "caches/cache/container-0")), 1+5)

	// The next task has an input, an old report and an output behind the link that is now in a cache.
	next := f.contained(`cat moved/sub/secret.xml; rm -r moved/sub; ln -s "$PRIVATE" moved/sub`, files{"moved/sub/secret.xml": "input"}, "moved")
	next.Environment, next.Reports, next.Outputs = request.Environment, request.Reports, []string{"moved/sub/secret.xml"}
	assert.Equal(t, "the outputs", f.expect(next, types.ReasonMachineFailed, "symlink").Outputs, types.Digest{})
	assert.Equal(t, "the machine's files", gittest.ReadFiles(t, private), files{"secret.xml": "private"})
	assert.Equal(t, "their time", assert.Must(os.Stat(filepath.Join(private, "secret.xml"))).ModTime(), before.ModTime())
}

func TestTheLimitsOfAContainer(t *testing.T) {
	f, _ := newContainerFixture(t)
	limited := func(mebibytes int64, text string) *types.TaskRequest {
		request := f.contained(text, nil)
		request.Resources = types.Resources{MilliCPU: 1500, MemoryBytes: mebibytes << 20}
		return request
	}
	result, log := f.run(limited(200, `cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null | cut -d" " -f1
		exec dd if=/dev/zero of=/dev/null bs=400M count=1`))
	if result.Reason != types.ReasonOutOfMemory || result.PeakMemoryBytes < 100<<20 || log != "150000\n" {
		t.Errorf("got %+v\n%s", result, log)
	}
	// Here no process is large, so the kernel's choice falls on the supervisor.
	f.expect(limited(60, "exec cat /dev/zero >/dev/shm/file"), types.ReasonOutOfMemory)
}

func TestAnImageForAnotherCPUBlamesNoCommit(t *testing.T) {
	f, podman := newContainerFixture(t)
	archive := filepath.Join(t.TempDir(), "image.tar")
	podman.MakeImage(t, "localhost/native:1", files{"bin/foreign": "\x7fELF\x00 for no CPU that is here"})
	podman.Run(t, "export", "--output", archive, podman.Run(t, "create", "localhost/native:1", "true"))
	podman.Run(t, "rm", "--all")
	podman.Run(t, "import", "--quiet", "--arch", "s390x", archive, "localhost/foreign:1")
	for image, reason := range map[string]types.Reason{"localhost/native:1": types.ReasonExit, "localhost/foreign:1": types.ReasonSetupFailed} {
		request := f.contained("", nil)
		request.Image, request.Command = image, []string{"/bin/foreign"}
		f.expect(request, reason, "exec format error")
	}
}

func TestHowATaskInAContainerEnds(t *testing.T) {
	f, podman := newContainerFixture(t)
	// These are the codes with which the engines report their own failures.
	assert.Equal(t, "the exit code", f.expect(f.contained("exit 125", nil), types.ReasonExit).ExitCode, 125)
	missing := f.contained("", nil)
	missing.Command = []string{"no-such-program"}
	assert.Equal(t, "the exit code", f.expect(missing, types.ReasonExit, "no-such-program").ExitCode, 127)

	ctx, cancel := context.WithCancel(t.Context())
	wait := f.startTask(ctx, f.contained(`trap "echo cleaning up; exit 3" TERM; sleep 600 & echo started; wait`, nil), nil, "started")
	cancel()
	if result, log := wait(); result.Reason != types.ReasonCanceled || !strings.Contains(log, "cleaning up") {
		t.Errorf("after a cancel: %+v\n%s", result, log)
	}
	podman.CheckNothingLeft(t)

	wait = f.startTask(t.Context(), f.contained("echo started; exec sleep 600", nil), nil, "started")
	podman.Run(t, "kill", "--all")
	if result, _ := wait(); result.Status != types.TaskMishap || result.Reason != types.ReasonMachineLost {
		t.Errorf("after somebody has killed the container: %+v", result)
	}

	absent := f.contained("true", nil)
	absent.Image = podmantest.MissingImage(t)
	if result := f.expect(absent, types.ReasonImagePullFailed, absent.Image, "refused"); result.Permanent || result.Failed() {
		t.Errorf("a failed pull gave %+v", result)
	}
	// The engine cannot put the kit's folder where the image has a file.
	absent.Image = podman.MakeImage(t, "localhost/broken:1", files{".scheduler": ""})
	f.expect(absent, types.ReasonSetupFailed, "start the task's container", "podman")
	podman.Configure(t, `netns = "host"`)
	f.expect(f.contained("true", nil), types.ReasonSetupFailed, "this machine's own network")
}
