package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

// finishedTasks reads the finished tasks straight from the store. No service may be running.
func (p *project) finishedTasks() (tasks []*types.Task) {
	if _, err := os.Stat(filepath.Join(p.data, "scheduler.db")); err != nil {
		return nil
	}
	store := assert.Must(sqlite.Open(p.t.Context(), filepath.Join(p.data, "scheduler.db")))
	defer store.Close()
	return slices.DeleteFunc(assert.Must(store.Tasks(p.t.Context(), db.TaskQuery{})), func(t *types.Task) bool { return !t.Status.Done() })
}

func TestKillAtAnyMomentLosesAndRepeatsNothing(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"n": "0", "tasks.yaml": `
x-note: &note echo "$SCHEDULER_TASK@$SCHEDULER_REVISION/$SCHEDULER_TASK_ID" >>"$SHARED/runs"; sleep 0.02; eval "$THEN"
tasks:
  build: {command: *note, environment: {THEN: cp n out}, outputs: [out]}
  test: {command: *note, environment: {THEN: "[ $(cat out) -lt 25 ]"}, dependencies: [build]}`})
	commits := p.Count(30, 0)
	args := []string{"--until", "done", "--slots", "3"}
	random := rand.New(rand.NewPCG(1, 6))
	recorded := map[types.TaskID]types.TaskStatus{}
	// passedBy maps each "task@commit" that was stored as passed to the number of runs up to then. A later run of it
	// would be a repeat.
	passedBy := map[string]int{}
	for kill := range 20 {
		proc, before := p.start("run", args...), len(p.lines("runs"))
		// The first kills fall in the start-up, and the others among the tasks.
		if kill >= 6 {
			proctest.Eventually(t, "a task starts", func() bool {
				return len(p.lines("runs")) > before || proc.stdout.String() != ""
			})
		}
		// This waits for nothing. It picks the random moment of the kill, within 90 ms.
		time.Sleep(time.Duration(random.IntN(15*min(kill+1, 6))) * time.Millisecond)
		_, _ = proc.Process.Kill(), proc.Wait()
		for _, task := range p.finishedTasks() {
			if _, known := recorded[task.ID]; !known && task.Status == types.TaskSuccess {
				passedBy[fmt.Sprintf("%s@%s", task.Name, task.Commit)] = len(p.lines("runs"))
			}
			recorded[task.ID] = task.Status
		}
	}
	r := p.run(1, args...)
	assert.Equal(t, "culprits", r.Culprits, []culprit{{Task: "test", Kind: "commit", Commits: commits[24:25]}})
	final, counts := map[types.TaskID]types.TaskStatus{}, map[string]int{}
	// The search repeats runs on purpose, so each commit counts only with the attempts that its job needs.
	purposes, ends := map[string]string{}, map[string]int{}
	for _, task := range r.Tasks {
		final[types.TaskID(task.ID)] = types.TaskStatus(task.Status)
		end := task.Status + " " + task.Reason
		key := fmt.Sprintf("%s@%s %s", task.Name, task.Commit, end)
		ends[key]++
		purposes[task.ID] = task.Purpose
		isRepeat := end == "SUCCESS exit" && ends[key] > 1 || end == "FAILURE exit" && ends[key] > 2
		if !isRepeat || task.Purpose != "search" {
			counts[end]++
		}
	}
	for id, status := range recorded {
		assert.Equal(t, "a status that was recorded", final[id], status)
	}
	ran := map[string]bool{}
	for i, run := range p.lines("runs") {
		key, id, _ := strings.Cut(run, "/")
		if by, passed := passedBy[key]; ran[id] || final[types.TaskID(id)] == "" || passed && i >= by && purposes[id] != "search" {
			t.Errorf("%s ran twice, unrecorded, or after its success was recorded", run)
		}
		ran[id] = true
	}
	if counts["MISHAP interrupted"] == 0 || len(recorded) == 0 {
		t.Error("no kill fell among the tasks")
	}
	delete(counts, "MISHAP interrupted")
	assert.Equal(t, "ends", counts, map[string]int{"SUCCESS exit": 31 + 25, "FAILURE exit": 2 * 6})
}

// commitProcessTree commits a task whose first attempt starts a tree of processes and hangs, and whose second passes.
// It returns the path of a file that gets five process IDs: three of the tree, the task's own, and its supervisor's.
func commitProcessTree(p *project) (pidFile string) {
	p.Commit("first", files{"stay.sh": proctest.StubbornTree + `echo $$ >>"$PIDS"; echo $PPID >>"$PIDS"; exec sleep 600`, "tasks.yaml": `
tasks:
  test:
    command: '[ $SCHEDULER_ATTEMPT = 1 ] || PIDS="$SHARED/pids" exec sh stay.sh'
    max_attempts: 1`})
	return filepath.Join(p.shared, "pids")
}

func TestPitfallNoProcessIsLeftAfterAKill(t *testing.T) {
	proctest.NeedLinux(t)
	for _, victims := range []string{"the service", "its supervisor too"} {
		t.Run(victims, func(t *testing.T) {
			p := newProject(t)
			file := commitProcessTree(p)
			proc := p.start("run")
			pids := proctest.PIDs(t, file, 5)
			t.Cleanup(func() {
				for _, pid := range proctest.Alive(pids) {
					_ = syscall.Kill(pid, syscall.SIGKILL)
				}
			})
			supervisor := pids[4]
			if victims == "the service" {
				_, _ = proc.Process.Kill(), proc.Wait()
				proctest.Eventually(t, "the processes are gone", func() bool { return len(proctest.Alive(pids)) == 0 })
			} else {
				// The supervisor is stopped first, so that it cannot clean up when it sees the service die.
				assert.Equal(t, "stopping", syscall.Kill(supervisor, syscall.SIGSTOP), nil)
				_, _ = proc.Process.Kill(), proc.Wait()
				assert.Equal(t, "killing", syscall.Kill(supervisor, syscall.SIGKILL), nil)
				assert.Equal(t, "strays", len(proctest.Alive(pids[:4])), 4)
			}
			assert.Equal(t, "ends", p.run(0).outcomes(), []string{"test MISHAP interrupted", "test SUCCESS exit"})
			assert.Equal(t, "processes left", proctest.Alive(pids), nil)
		})
	}
}

func TestAnInterruptedRunEndsItsTasksAndShowsWhatItHas(t *testing.T) {
	proctest.NeedLinux(t)
	p := newProject(t)
	file := commitProcessTree(p)
	proc := p.start("run", "--json")
	pids := proctest.PIDs(t, file, 5)
	second := p.start("run")
	if status := exitCodeOf(second.Wait()); status != 2 || !strings.Contains(second.stderr.String(), "in use by another scheduler") {
		t.Errorf("a second service on the data folder exited with %d", status)
	}
	assert.Equal(t, "signalling", proc.Process.Signal(os.Interrupt), nil)
	assert.Equal(t, "ends", p.finish(proc, 130).outcomes(), []string{"test MISHAP interrupted"})
	assert.Equal(t, "processes left", proctest.Alive(pids), nil)
	p.run(0)
}

func TestNoGitIsLeftAfterAKill(t *testing.T) {
	proctest.NeedLinux(t)
	p := newProject(t)
	// This stand-in for ssh never answers, and exits when git does.
	proc := p.command("run", "--repo", "localhost:app.git")
	proc.Env = append(proc.Env, "GIT_SSH_VARIANT=simple", `GIT_SSH_COMMAND=echo $PPID >"$SHARED/pids"; cat >/dev/null; true`)
	if err := proc.Start(); err != nil {
		t.Fatal(err)
	}
	pids := proctest.PIDs(t, filepath.Join(p.shared, "pids"), 1)
	assert.Equal(t, "git runs", proctest.Alive(pids), pids)
	_, _ = proc.Process.Kill(), proc.Wait()
	proctest.Eventually(t, "git is gone", func() bool { return len(proctest.Alive(pids)) == 0 })
}
