package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

func TestAWorkerRunsAChainWithFilesSecretsAndGit(t *testing.T) {
	p := newProject(t)
	gittest.WriteFiles(t, p.shared, files{"key": "hush-hush"})
	p.Commit("zero", nil)
	p.Git("tag", "v1")
	// dd takes more memory than the task's supervisor, so that even a brief task has a known peak.
	f := p.startFleet(`
tasks:
  build: {command: 'git describe --tags | cut -c1-4 >app; git log --format=%s >>app; dd if=/dev/zero of=/dev/null bs=200M count=1', outputs: [app], checkout: git}
  test: {command: 'cat app; echo "$KEY ${#KEY} [$SCHEDULER_TOKEN]"', dependencies: [build], secrets: [KEY], dimensions: ["site:lab", "gpu:big"]}`,
		`dimensions: ["site:lab"], secrets: {KEY: {file: key}}, pass_env: ["SCHEDULER_*"]`)
	token := strings.Fields(f.runClient(0, "token", "create", "--role", "worker", "--pool", "default", "--data", p.data))[0]
	w := f.worker("w", "export SCHEDULER_TOKEN="+token, "--dimension", "gpu:big")
	tasks := f.awaitTasks("build SUCCESS exit w", "test SUCCESS exit w")
	assert.Equal(t, "it has a peak", tasks[0].PeakMemoryBytes > 0, true)
	f.expect(0, "logs test", `^v1-1\nfirst\nzero\n\*\*\* 9 \[\]\n$`)
	f.expect(0, "watch test", `(?s)^initializing.*queued.*matched.*created.*started.*exited .*: process ended\n$`)
	second := p.Commit("second", nil)
	f.expect(0, "fetch")
	f.awaitTasks("build SUCCESS exit w", "test SUCCESS exit w", "build SUCCESS exit w", "test SUCCESS exit w")
	f.expect(0, "outputs build app --commit "+second.Short(), `^v1-2\nsecond\n`)
	out, _ := exec.Command("grep", "-r", "hush-hush", filepath.Join(p.shared, "w"), p.data).Output()
	assert.Equal(t, "files with the secret", string(out), "")

	for args, want := range map[string]string{"--pool other": "is bound to the pools", "--dimension id:x": "use --pool or --name", "--cache-size lots": "must be a size"} {
		refused := f.worker("refused", "export SCHEDULER_TOKEN="+token, strings.Fields(args)...)
		if status := exitCodeOf(refused.Wait()); status != 2 || !strings.Contains(refused.stderr.String(), want) {
			t.Errorf("%s: exit status %d", args, status)
		}
	}
	f.expect(2, "worker --check --pool none", `no pool "none"`)
	f.expect(0, "worker --check", "would take")
	w.stop()
	f.expect(0, "machines", "no such machines")
}

func TestPitfallAnAssignmentIsLost(t *testing.T) {
	f := newTestFleet(t, `tasks: {test: {command: '`+recordRun+`'}}`, "")
	left := f.proxy.inject(dropResponse, 2, func(c call) bool { return c.method == "Poll" && bytes.Contains(c.response, []byte("SCHEDULER_TASK")) })
	f.fastWorker("w")
	f.awaitTasks("test SUCCESS exit w")
	assert.Equal(t, "faults left, and runs", []int{left(), len(f.p.lines("runs"))}, []int{0, 1})
}

func TestPitfallALogIsCutThreeTimes(t *testing.T) {
	f := newTestFleet(t, `tasks: {test: {command: 'for i in 0 1 2 3 4; do seq $((i*20000+1)) $((i*20000+20000)); [ $i -gt 2 ] || until [ -e $SHARED/go$i ]; do sleep 0.01; done; done'}}`, "")
	// The service stores a piece of the log, but the worker never gets the answer. The task prints more after each loss.
	left := f.proxy.inject(dropResponse, 3, func(c call) bool { return c.method == "UpdateTask" && len(c.request) > 1000 })
	f.fastWorker("w")
	for i := range 3 {
		proctest.Eventually(t, "an answer is lost", func() bool { return left() < 3-i })
		gittest.WriteFiles(t, f.p.shared, files{fmt.Sprint("go", i): ""})
	}
	f.awaitTasks("test SUCCESS exit w")
	assert.Equal(t, "faults left, and the log is whole", []any{left(), f.runClient(0, "logs", "test") == string(assert.Must(exec.Command("seq", "100000").Output()))}, []any{0, true})
}

func TestPitfallAnAppendFailsJustBeforeTheExit(t *testing.T) {
	for _, repaired := range []bool{true, false} {
		t.Run(fmt.Sprint("repaired=", repaired), func(t *testing.T) {
			f := newTestFleet(t, `tasks: {test: {command: 'echo one; `+waitForGate+`; echo two'}}`, "")
			// A fast worker would use up the service's attempts before the file could be repaired.
			var w *server
			if repaired {
				w = f.worker("w", "")
			} else {
				w = f.fastWorker("w")
			}
			path := f.awaitTasks("test RUNNING w")[0].Log
			proctest.Eventually(t, "the log begins", func() bool { return f.runClient(0, "logs", "test") == "one\n" })
			assert.Equal(t, "spoiling the file", cmp.Or(os.Rename(path, path+"~"), os.Mkdir(path, 0o700)), nil)
			f.openGate()
			w.awaitMessage("the service does not answer")
			if !repaired {
				assert.Equal(t, "the mark", f.awaitTasks("test SUCCESS exit w")[0].Detail, "the last 4 bytes of the log could not be stored")
				return
			}
			assert.Equal(t, "mending the file", cmp.Or(os.Remove(path), os.Rename(path+"~", path)), nil)
			f.awaitTasks("test SUCCESS exit w")
			f.expect(0, "logs test", "^one\ntwo\n$")
		})
	}
}

func TestPitfallTheServiceGoesInMidTask(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			f := newTestFleet(t, `
tasks:
  first: {command: 'echo before; `+recordRun+`; `+waitForGate+`; echo meanwhile; echo made >out', outputs: [out]}
  next: {command: '`+recordRun+`; cat out', dependencies: [first]}`, "")
			busy, idle := f.fastWorker("w"), f.fastWorker("idle", "--pool", "other")
			f.awaitRuns(1)
			f.awaitMachine("idle", "unused")
			f.signal(signal)
			assert.Equal(t, "exit status", exitCodeOf(f.Wait()), map[syscall.Signal]int{syscall.SIGKILL: -1}[signal])
			f.openGate()
			busy.awaitMessage("task finished")
			idle.await(func(l logLine) bool { return l.Error != "" })
			f.server = f.restart(f.p)
			f.awaitTasks("first SUCCESS exit w", "next SUCCESS exit w")
			assert.Equal(t, "runs and logs", []any{f.p.lines("runs"), f.runClient(0, "logs", "first"), f.runClient(0, "logs", "next")}, []any{[]string{"first", "next"}, "before\nmeanwhile\n", "made\n"})
		})
	}
}

func TestPitfallLongPollsAreCut(t *testing.T) {
	f := newTestFleet(t, `tasks: {test: {command: '`+recordRun+`; `+waitForGate+`'}}`, "worker_timeout: 6s")
	f.fastWorker("w")
	f.awaitRuns(1)
	for range 2 {
		polls := f.proxy.polls.Load()
		f.proxy.server.CloseClientConnections()
		proctest.Eventually(t, "the worker polls again", func() bool { return f.proxy.polls.Load() > polls })
	}
	f.openGate()
	f.awaitTasks("test SUCCESS exit w")
}

// stubbornTasks has a first attempt that leaves processes which ignore TERM and keep its output open. The %s takes
// further keys.
const stubbornTasks = `tasks: {test: {command: '[ $SCHEDULER_ATTEMPT = 1 ] || PIDS="$SHARED/pids" exec sh stay.sh'%s}}`

func TestPitfallNoProcessIsLeftOnAWorker(t *testing.T) {
	proctest.NeedLinux(t)
	for _, cause := range []string{"cancel", "timeout", "restart"} {
		t.Run(cause, func(t *testing.T) {
			p := newProject(t)
			p.Write(files{"stay.sh": proctest.StubbornTree + `echo $$ >>"$PIDS"; echo $PPID >>"$PIDS"; exec sleep 600`})
			f := p.startFleet(fmt.Sprintf(stubbornTasks, map[string]string{"timeout": ", timeout: 1s"}[cause]), "")
			w := f.fastWorker("w")
			pids := proctest.PIDs(t, filepath.Join(p.shared, "pids"), 5)
			supervisor := pids[4]
			switch cause {
			case "timeout":
				f.awaitTasks("test MISHAP timeout w", "test SUCCESS exit w")
			case "restart":
				// The supervisor is stopped first, so that it cannot clean up when it sees the worker die.
				assert.Equal(t, "stopping", syscall.Kill(supervisor, syscall.SIGSTOP), nil)
				w.kill()
				assert.Equal(t, "strays", []any{syscall.Kill(supervisor, syscall.SIGKILL), len(proctest.Alive(pids[:4]))}, []any{nil, 4})
				f.expect(0, "cancel test")
				f.worker("w", "")
				f.expect(0, "watch "+f.awaitTasks("test MISHAP machine_lost w")[0].Id, "status lost")
			default:
				f.expect(0, "cancel test")
				f.awaitTasks("test MISHAP canceled w")
			}
			assert.Equal(t, "processes left", proctest.Alive(pids[:4]), nil)
		})
	}
}

// Only a real timeout can make a service in another process give a worker up. With a shorter one, a busy machine could
// lose the healthy worker too.
func TestALostWorkersTaskIsRetriedAndItsLateResultIgnored(t *testing.T) {
	f := newTestFleet(t, `tasks: {test: {command: '`+recordRun+`; [ $SCHEDULER_ATTEMPT = 1 ] || { `+waitForGate+`; false; }'}}`, "worker_timeout: 3s")
	frozen := f.worker("frozen", "")
	f.awaitRuns(1)
	frozen.signal(syscall.SIGSTOP)
	f.openGate()
	f.worker("spare", "")
	f.expect(0, "watch test", "status lost")
	f.awaitMachine("frozen", "offline")
	frozen.signal(syscall.SIGCONT)
	f.awaitMachine("frozen", "idle")
	frozen.stop()
	f.awaitTasks("test MISHAP machine_lost frozen", "test SUCCESS exit spare")
}

func TestTermDrainsAndASecondHandsBack(t *testing.T) {
	f := newTestFleet(t, `tasks: {a: {command: '`+recordRun+`; `+waitForGate+`'}, b: {command: "true", dependencies: [a]}}`, "")
	for i, name := range []string{"hasty", "patient"} {
		w := f.worker(name, "", "--slots", "2")
		f.awaitRuns(i + 1)
		w.signal(syscall.SIGTERM)
		f.awaitMachine(name, "draining")
		if name == "hasty" {
			w.signal(syscall.SIGTERM)
		} else {
			f.openGate()
		}
		assert.Equal(t, "exit status", exitCodeOf(w.Wait()), 0)
	}
	f.awaitTasks("a MISHAP interrupted hasty", "a SUCCESS exit patient")
	f.expect(0, "machines", "no such machines")
}

func TestPitfallAWorkersDiskIsFull(t *testing.T) {
	f := newTestFleet(t, `tasks: {test: {command: '`+recordRun+`; `+waitForGate+`; seq 100000'}}`, "")
	f.worker("low", "", "--min-free-disk", "1Ei")
	f.awaitMachine("low", "quarantined")
	f.expect(0, "machines", `low .* its disk has less than 1.0 EiB free`)
	// The file size limit makes larger writes fail, like a disk that fills up during the task.
	f.worker("full", "ulimit -f 16")
	f.awaitRuns(1)
	f.worker("roomy", "")
	f.awaitMachine("roomy", "idle")
	f.openGate()
	if detail := f.awaitTasks("test MISHAP machine_failed full", "test SUCCESS exit roomy")[0].Detail; !strings.Contains(detail, "file too large") {
		t.Errorf("got %q", detail)
	}
}

func TestPitfallOneOfFourWorkersFailsEveryTask(t *testing.T) {
	tasks := "tasks:\n"
	for i := range 100 {
		tasks += fmt.Sprintf("  t%d: {command: '[ -z \"$BAD\" ] && %s'}\n", i, waitForGate)
	}
	f := newTestFleet(t, tasks, "pass_env: [BAD]")
	f.expect(0, "pause default")
	for _, name := range []string{"a", "b", "c", "bad"} {
		f.worker(name, map[string]string{"bad": "export BAD=1"}[name])
		f.awaitMachine(name, "idle")
	}
	f.expect(0, "resume default")
	// The good workers are held until the bad one has failed enough tasks for a quarantine.
	proctest.Eventually(t, "the bad worker has failed five tasks", func() bool {
		return len(slices.DeleteFunc(f.tasks(), func(t *pb.Task) bool { return t.Status != string(types.TaskFailure) })) >= 5
	})
	f.openGate()
	proctest.Eventually(t, "all jobs pass", func() bool { return f.client("status", "--check").Run() == nil })
	f.awaitMachine("bad", "quarantined")
	var ends []string
	proctest.Eventually(t, "its attempts are refunded", func() bool {
		ends = mapToStrings(slices.DeleteFunc(f.tasks(), func(t *pb.Task) bool { return t.Machine != "bad" }), (*pb.Task).GetReason)
		return !slices.Contains(ends, "exit")
	})
	if len(ends) > 10 || !slices.Contains(ends, string(types.ReasonBadMachine)) {
		t.Errorf("its tasks ended as %q", ends)
	}
	f.expect(0, "flakes", "no flakes")
}

func TestMachinesAreManaged(t *testing.T) {
	f := newTestFleet(t, `{tasks: {test: {command: "true"}}, jobs: {j: {tasks: [test], trigger: on demand}}}`, "")
	w := f.worker("w", "")
	w.awaitMessage("joined")
	f.expect(0, "machines quarantine w --reason smoking")
	f.expect(0, "machines", `w +default +quarantined .* by local:\S+: smoking`)
	f.expect(0, "machines release w")
	f.expect(0, "machines restart w")
	proctest.Eventually(t, "it joins again", func() bool { return strings.Count(w.stderr.String(), `"joined"`) == 2 })
	f.expect(0, "trigger j --wait")
	f.expect(0, "machines terminate w")
	assert.Equal(t, "exit status", exitCodeOf(w.Wait()), 0)
	f.expect(2, "machines release w", "none of the service's own workers")
	f.expect(0, "changes", `quarantine +w: smoking`)
}

func TestATaskAndItsClientsTalk(t *testing.T) {
	const tasks = `
tasks:
  soak:
    command: |
      scheduler receive --timeout 0 && exit 1
      SCHEDULER_TASK_TOKEN=guess scheduler report progress stolen 2>/dev/null && exit 1
      scheduler report progress 40%
      scheduler report other -1
      while command=$(scheduler receive) && [ "$command" != stop ]; do echo "[$command]"; scheduler report progress "$command"; done`
	for _, kind := range []string{"embedded", "remote"} {
		t.Run(kind, func(t *testing.T) {
			var s *server
			p := newProject(t)
			if kind == "remote" {
				f := p.startFleet(tasks, "")
				f.worker("w", "")
				s = f.server
			} else {
				p.Commit("first", files{"tasks.yaml": tasks})
				s = p.serve("repos: [{url: " + p.Dir + "}]")
			}
			s.awaitMessage("task started")
			watching := s.client("watch", "soak", "progress")
			assert.Equal(t, "starting", watching.Start(), nil)
			proctest.Eventually(t, "the value comes", func() bool { return watching.stdout.String() == "40%\n" })
			for _, command := range []string{"one", "$(two)", "one", "stop"} {
				s.expect(0, "send soak "+command, "is sent")
			}
			assert.Equal(t, "the watch", []any{watching.Wait(), strings.HasSuffix(watching.stdout.String(), "one\n")}, []any{nil, true})
			s.expect(0, "logs soak", `^\[one\]\n\[\$\(two\)\]\n\[one\]\n$`)
			var last struct{ Values []struct{ Key, Value string } }
			assert.Equal(t, "JSON", json.Unmarshal([]byte(s.runClient(0, "watch", "soak", "--json")), &last), nil)
			assert.Equal(t, "values", fmt.Sprint(last.Values), "[{other -1} {progress one}]")
			s.expect(2, "report a b", "is for a task")
			s.await(func(l logLine) bool { return l.Status == "SUCCESS" })
			s.expect(2, "send soak late", "has ended")
		})
	}
}

func TestAWorkerUpdatesItselfOnlyToAProgramThatCanJoin(t *testing.T) {
	for _, canJoin := range []bool{true, false} {
		t.Run(fmt.Sprint("canJoin=", canJoin), func(t *testing.T) {
			f := newTestFleet(t, `tasks: {test: {command: "true"}}`, "update_workers: true")
			current, bin := assert.Must(os.ReadFile(assert.Must(exec.LookPath("scheduler")))), t.TempDir()
			path := filepath.Join(bin, "scheduler")
			// Another process makes the copy. If this one wrote it, a parallel test's fork could inherit the open file,
			// and running the copy would fail with "text file busy".
			assert.Must(exec.Command("sh", "-c", `cp "$(command -v scheduler)" "$0" && printf older >>"$0"`, path).Output())
			if !canJoin {
				f.proxy.inject(forbid, 100, func(c call) bool { return c.method == "Handshake" && c.n > 1 })
			}
			w := f.worker("w", "PATH="+bin+":$PATH")
			f.awaitTasks("test SUCCESS exit w")
			assert.Equal(t, "it is the service's program, and alone", []any{bytes.Equal(assert.Must(os.ReadFile(path)), current), len(assert.Must(os.ReadDir(bin)))}, []any{canJoin, 1})
			if !canJoin {
				f.expect(0, "machines", "its update failed")
				f.await(func(l logLine) bool { return strings.Contains(l.Error, "cannot shake hands") })
			}
			w.stop()
		})
	}
}
