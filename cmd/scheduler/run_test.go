package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func TestOneBreakAmong120CommitsThatSpanMonths(t *testing.T) {
	p := newProject(t)
	p.Time = time.Now().AddDate(0, -7, 0)
	commits := p.Count(120, 36*time.Hour)
	for _, broken := range []int{2, 17, 61, 104, 120} {
		script := fmt.Sprintf(`echo x >>"$SHARED/%d"; [ "$(cat n)" -lt %[1]d ]`, broken)
		r := p.run(1, "--commits", "120", "--slots", "1", "--", "sh", "-c", script)
		assert.Equal(t, "culprits", r.Culprits, []culprit{{Task: "command", Kind: "commit", Commits: commits[broken-1 : broken]}})
		if runs := len(p.lines(fmt.Sprint(broken))); runs > 14 || runs != len(r.Tasks) {
			t.Errorf("a break at commit %d took %d runs, and %d were recorded", broken, runs, len(r.Tasks))
		}
	}
}

func TestGoalsAndASecondRun(t *testing.T) {
	p := newProject(t)
	commits := p.Count(8, 0)
	p.Write(files{"tasks.yaml": `tasks: {test: {command: 'echo x >>"$SHARED/runs"; [ $(cat n) -lt 3 ]', resources: {memory: 64Mi}}}`})
	covered := p.run(1, "--until", "covered")
	assert.Equal(t, "when covered", covered.outcomes(), []string{"test FAILURE exit", "test FAILURE exit"})
	last := covered.Tasks[1]
	assert.Equal(t, "the blamelist", last.Blamelist, commits)
	assert.Equal(t, "attempt, exit code and memory", []int64{int64(last.Attempt), int64(last.ExitCode), last.MemoryBytes}, []int64{1, 1, 64 << 20})
	assert.Equal(t, "culprits", covered.Culprits, nil)

	blamed := p.run(1, "--slots", "1")
	assert.Equal(t, "culprits", blamed.Culprits, []culprit{{Task: "test", Kind: "commit", Commits: commits[2:3]}})
	assert.Equal(t, "a second run", p.run(1), blamed)
	assert.Equal(t, "tasks when done: two passes, six commits that fail twice, and three confirmations", len(p.run(1, "--until", "done", "--slots", "4").Tasks), 17)
	assert.Equal(t, "executions", len(p.lines("runs")), 17)

	assert.Equal(t, "tasks of a fresh run", len(p.run(1, "--fresh", "--until", "covered").Tasks), 2)
	assert.Equal(t, "executions", len(p.lines("runs")), 19)
}

func TestRangesMergesAndSkips(t *testing.T) {
	p := newProject(t)
	commits := p.Count(10, 0)
	below := func(n int) string { return fmt.Sprintf("[ $(cat n) -lt %d ]", n) }
	assert.Equal(t, "just after GOOD", p.run(1, "--range", "HEAD~5..HEAD~1", "--", below(6)).Culprits, []culprit{{Task: "command", Kind: "commit", Commits: commits[5:6]}})
	assert.Equal(t, "before the window", p.run(1, "--commits", "3", "--", below(2)).Culprits, []culprit{{Task: "command", Kind: "before_window", Commits: commits[7:8]}})
	assert.Equal(t, "hidden by skips", p.run(1, "--", "case $(cat n) in 4|5) exit 125;; esac; "+below(5)).Culprits, []culprit{{Task: "command", Kind: "range", Commits: commits[3:6]}})

	p.Git("checkout", "-b", "side", string(commits[1]))
	first := p.Commit("the break", files{"broken": ""})
	p.Commit("more", files{"more": ""})
	p.Git("checkout", "main")
	p.Git("merge", "-m", "merge", "side")
	assert.Equal(t, "on a branch that forked before the window", p.run(1, "--commits", "2", "--", "test", "!", "-e", "broken").Culprits,
		[]culprit{{Task: "command", Kind: "commit", Commits: []types.CommitID{first}}})
}

func TestAFlakeIsNoCulprit(t *testing.T) {
	p := newProject(t)
	commits := p.Count(6, 0)
	r := p.run(0, "--", `[ "$SCHEDULER_ATTEMPT" -gt 0 ]`)
	assert.Equal(t, "culprits", r.Culprits, nil)
	assert.Equal(t, "flakes", r.Flakes, []flake{{"command", commits[5]}})
}

const pipeline = `
tasks:
  build:
    command: echo x >>"$SHARED/builds"; echo building; mkdir out; cp src/* out; echo built >generated
    inputs: [src]
    outputs: [out, generated]
    idempotent: true
  test:
    dependencies: [build]
    command: 'out/tool && [ "$(cat generated)" = built ] && [ -L link ] && echo spoiled >out/tool'
`

func TestOutputsReuseAndLogs(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": pipeline, "src/tool": "#!/bin/sh\nprintf 'out\\377\\n'; echo err >&2", "generated": "stale", "link": "-> src"})
	p.Count(3, 0)
	p.Commit("new source", files{"src/other": ""})
	r := p.run(0, "--until", "done", "--slots", "4")
	assert.Equal(t, "builds", len(p.lines("builds")), 2)
	reused := 0
	for _, task := range r.Tasks {
		assert.Equal(t, task.Name+"'s log", string(assert.Must(os.ReadFile(task.Log))), map[string]string{"build": "building\n", "test": "out\xff\nerr\n"}[task.Name])
		if task.ReusedFrom != "" {
			reused++
		}
	}
	assert.Equal(t, "tasks, and reused ones", []int{len(r.Tasks), reused}, []int{10, 3})
}

func TestChangingATaskDiscardsItsResultsOnly(t *testing.T) {
	p := newProject(t)
	p.Count(2, 0)
	for i, step := range []struct {
		b          string
		wantStatus int
	}{{"false", 1}, {"true", 0}, {"false", 1}} {
		gittest.WriteFiles(t, p.shared, files{"t.yaml": `tasks: {a: {command: 'echo x >>"$SHARED/a"'}, b: {command: "` + step.b + `", max_attempts: 1}}`})
		r := p.run(step.wantStatus, "--until", "covered", "--tasks", filepath.Join(p.shared, "t.yaml"))
		assert.Equal(t, fmt.Sprint("tasks, and runs of a, after step ", i), []int{len(r.Tasks), len(p.lines("a"))}, []int{2, 1})
	}
}

func TestLostFilesAreMadeAgain(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": pipeline + "    dimensions: [\"later:yes\"]\n", "src/tool": "#!/bin/sh", "link": "-> src"})
	assert.Equal(t, "at first", p.run(1).outcomes(), []string{"build SUCCESS exit"})
	gittest.WriteFiles(t, p.data, files{"blobs": gittest.Deleted, "mirrors": gittest.Deleted})
	assert.Equal(t, "then", p.run(0, "--dimension", "later:yes").outcomes(),
		[]string{"build SUCCESS exit", "build SUCCESS exit", "test MISHAP inputs_missing", "test SUCCESS exit"})
}

func TestTasksThatGiveNoResult(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": `
tasks:
  a: {command: echo a >same, outputs: [same]}
  b: {command: echo b >same, outputs: [same]}
  conflict: {command: "true", dependencies: [a, b]}
  cipd: {command: "true", cipd_packages: [{name: infra/go, path: go}]}
  secret: {command: "true", secrets: [TOKEN]}
  absent: {command: [./absent], max_attempts: 1}
  slow: {command: sleep 600, timeout: 200ms, max_attempts: 1}
  silent: {command: sleep 600, io_timeout: 200ms, max_attempts: 1}
`})
	r := p.run(1, "--until", "covered", "--slots", "4")
	assert.Equal(t, "ends", r.outcomes(), []string{
		"a SUCCESS exit", "absent FAILURE exit", "b SUCCESS exit", "cipd MISHAP setup_failed", "conflict MISHAP setup_failed",
		"secret MISHAP setup_failed", "silent MISHAP io_timeout", "slow MISHAP timeout",
	})
	for _, task := range r.Tasks {
		if want := map[string]string{"cipd": "CIPD", "conflict": `"same"`, "secret": "TOKEN", "absent": "./absent"}[task.Name]; !strings.Contains(task.Detail, want) {
			t.Errorf("%s: %q does not name %s", task.Name, task.Detail, want)
		}
	}
}

func TestACheckoutHasHistoryAndHeadOnlyRunsOnce(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": `
tasks:
  build: {command: echo built >out, outputs: [out]}
  publish:
    dependencies: [build]
    command: echo "$(cat out):$(git describe --tags --abbrev=0):$(git rev-list --count HEAD)" >>"$SHARED/published"
    checkout: git
    head_only: true
`})
	p.Git("tag", "v1")
	p.Count(3, 0)
	p.run(0, "--until", "done")
	p.run(0, "--range", "v1..HEAD~2")
	p.Git("reset", "--hard", "HEAD~1")
	p.run(0, "--until", "done")
	assert.Equal(t, "published", p.lines("published"), []string{"built:v1:4"})
}

func TestSlotsAndCoresLimitWhatRunsAtOnce(t *testing.T) {
	// Each task waits until as many tasks have started as should run at once, and then counts the running tasks.
	// The 50 ms in between give a task that wrongly started the time to show up.
	const task = `{command: 'touch "$SHARED/in.$SCHEDULER_TASK_ID" "$SHARED/began.$SCHEDULER_TASK_ID"; until [ $(ls "$SHARED" | grep -c began) -ge %d ]; do sleep 0.01; done; ` +
		`sleep 0.05; ls "$SHARED" | grep -c "^in" >>"$SHARED/counts"; rm "$SHARED/in.$SCHEDULER_TASK_ID"', timeout: 1m%s}`
	for name, c := range map[string]struct {
		resources string
		args      []string
		want      int
	}{
		"three slots":             {"", []string{"--slots", "3"}, 3},
		"the machine to itself":   {"", nil, 1},
		"half of two cores, each": {", resources: {cpu: 500m}", nil, 4},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.Count(6, 0)
			p.Write(files{"tasks.yaml": "tasks: {test: " + fmt.Sprintf(task, c.want, c.resources) + "}"})
			proc := p.command("run", append(c.args, "--until", "done")...)
			proc.Env = append(proc.Env, "GOMAXPROCS=2")
			if out, err := proc.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			assert.Equal(t, "most at once", slices.Max(p.lines("counts")), fmt.Sprint(c.want))
		})
	}
}

func TestPitfallALargeTaskStartsAmongSmallOnes(t *testing.T) {
	p := newProject(t)
	// The small tasks take from 0 to 40 ms, so that they seldom end together and leave the machine free by chance.
	const small = `
  small: {command: 'echo small >>"$SHARED/order"; sleep 0.0$(($(cat n) % 5))', resources: {cpu: 250m}}`
	p.Commit("first", files{"tasks.yaml": "tasks:" + small, "n": "0"})
	p.Count(60, 0)
	p.Commit("last", files{"tasks.yaml": "tasks:" + small + `
  gate: {command: "true", resources: {cpu: 250m}}
  large: {command: 'echo large >>"$SHARED/order"', dependencies: [gate]}`})
	proc := p.command("run", "--until", "done")
	proc.Env = append(proc.Env, "GOMAXPROCS=1")
	if out, err := proc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if at := slices.Index(p.lines("order"), "large"); at < 0 || at > 45 {
		t.Errorf("the large task started after %d of 62 small ones", at)
	}
}
