package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

// bisected holds the documented fields of "bisect --json".
type bisected struct {
	Found      bool             `json:"found"`
	Change     string           `json:"change"`
	Commits    []types.CommitID `json:"commits"`
	Confidence float64          `json:"confidence"`
	Runs       int              `json:"runs"`
	Before     float64          `json:"before"`
	After      float64          `json:"after"`
	Outcome    string           `json:"outcome"`
	Candidates []struct {
		Commit types.CommitID `json:"commit"`
		Weight float64        `json:"weight"`
	} `json:"candidates"`
}

// runBisect runs "scheduler bisect" to its end, and checks its exit status.
func (p *project) runBisect(wantStatus int, args ...string) *child {
	p.t.Helper()
	proc := p.start("bisect", args...)
	if status := exitCodeOf(proc.Wait()); status != wantStatus {
		p.t.Fatalf("%q: exit status %d, want %d\n%s", args, status, wantStatus, proc.stdout.String())
	}
	return proc
}

func (p *project) bisect(wantStatus int, args ...string) (b bisected) {
	p.t.Helper()
	proc := p.runBisect(wantStatus, append([]string{"--json"}, args...)...)
	if err := json.Unmarshal([]byte(proc.stdout.String()), &b); err != nil {
		p.t.Fatal(err)
	}
	return b
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in\n%s", part, text)
		}
	}
}

func TestBisectFindsABreakAFixAndARate(t *testing.T) {
	p := newProject(t)
	commits := p.Count(40, 0)
	b := p.bisect(0, "--", `echo x >>"$SHARED/runs"; [ $(cat n) -lt 17 ]`)
	assert.Equal(t, "a break", []any{b.Found, b.Change, b.Commits, b.Before, b.After}, []any{true, "rose", commits[16:17], 0.0, 1.0})
	if b.Confidence < 0.99 || b.Runs != len(p.lines("runs")) {
		t.Errorf("the confidence is %v after %d runs, and the command ran %d times", b.Confidence, b.Runs, len(p.lines("runs")))
	}
	b = p.bisect(0, "HEAD~20..HEAD~2", "--slots", "4", "--", "[ $(cat n) -ge 21 ]")
	assert.Equal(t, "a fix just after GOOD", []any{b.Change, b.Commits, b.Before, b.After}, []any{"fell", commits[20:21], 1.0, 0.0})

	text := p.runBisect(0, "--commits", "8", "--", `[ $(cat n) -lt 33 ] || [ $((SCHEDULER_ATTEMPT % 2)) = 1 ]`).stdout.String()
	expectText(t, text, "The change is at "+commits[32].Short(), "Commit 33", "by Test Author <author@example.com>", "% of the time from this commit on", "before it, 0 of ")
}

func TestBisectWithMergesAndSkips(t *testing.T) {
	p := newProject(t)
	commits := p.Count(10, 0)
	assert.Equal(t, "hidden by skips", p.bisect(0, "--", "case $(cat n) in 4|5) exit 125;; esac; [ $(cat n) -lt 5 ]").Commits, commits[3:6])
	assert.Equal(t, "nothing to test", p.bisect(1, "--", "exit 125").Outcome, "untestable")

	p.Git("checkout", "-b", "side", string(commits[1]))
	first := p.Commit("the break", files{"broken": ""})
	p.Commit("more", files{"more": ""})
	p.Git("checkout", "main")
	p.Git("merge", "-m", "merge", "side")
	assert.Equal(t, "on a branch that forked before the range", p.bisect(0, "HEAD~3..", "--", "test", "!", "-e", "broken").Commits, []types.CommitID{first})
	assert.Equal(t, "before the range", p.bisect(1, "HEAD~3..", "--", "[ $(cat n) -lt 5 ]").Outcome, "earlier")
}

func TestBisectEndsWithoutACommit(t *testing.T) {
	p := newProject(t)
	p.Count(12, 0)
	b := p.bisect(1, "--confidence", "0.6", "--", "false")
	assert.Equal(t, "no change", []any{b.Found, b.Outcome, b.Commits, b.After}, []any{false, "unchanged", []types.CommitID{}, 1.0})

	outage := []string{"--", `echo x >>"$SHARED/runs"; echo the disk is full; [ $(wc -l <"$SHARED/runs") -lt 4 ]`}
	expectText(t, p.runBisect(1, outage...).stdout.String(), "The cause is not a commit", "> the disk is full")

	const script = "[ $(cat n) -lt 5 ]"
	b = p.bisect(1, "--max-runs", "6", "--", script)
	assert.Equal(t, "giving up", []any{b.Found, b.Outcome, b.Runs, len(b.Candidates)}, []any{false, "gave_up", 6, 5})
	expectText(t, p.runBisect(1, "--max-runs", "6", "--", script).stdout.String(), "Gave up after 6 runs", "%  "+b.Candidates[0].Commit.Short()+"  Commit ")
}

func TestBisectCarriesOnAndKeepsItsResultsApartFromRun(t *testing.T) {
	p := newProject(t)
	commits := p.Count(30, 0)
	const script = `echo x >>"$SHARED/runs"; case $(($(wc -l <"$SHARED/runs"))) in 4|8) sleep 600;; esac; [ $(cat n) -lt 12 ]`
	for i, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		proc := p.start("bisect", "--", script)
		proctest.Eventually(t, "a run hangs", func() bool { return len(p.lines("runs")) == 4*(i+1) })
		assert.Equal(t, "the signal's error", proc.Process.Signal(signal), nil)
		if status := exitCodeOf(proc.Wait()); signal == syscall.SIGINT {
			assert.Equal(t, "the exit status", status, 130)
			expectText(t, proc.stdout.String(), "Interrupted after 3 runs", "The best candidates")
		}
	}
	b := p.bisect(0, "--", script)
	assert.Equal(t, "the answer", b.Commits, commits[11:12])
	assert.Equal(t, "executions, of which two were stopped", len(p.lines("runs")), b.Runs+2)

	assert.Equal(t, "the tasks of run", p.run(1, "--until", "covered", "--", script).outcomes(), []string{"command FAILURE exit", "command FAILURE exit"})
	assert.Equal(t, "a repeat", p.bisect(0, "--", script), b)
	assert.Equal(t, "executions", len(p.lines("runs")), b.Runs+4)
	assert.Equal(t, "a fresh bisection", p.bisect(0, "--fresh", "--", script), b)
	assert.Equal(t, "executions", len(p.lines("runs")), 2*b.Runs+4)
}

func TestBisectStopsWhatStillRuns(t *testing.T) {
	p := newProject(t)
	commits := p.Count(8, 0)
	b := p.bisect(0, "HEAD~7..HEAD", "--slots", "4", "--", `mkdir "$SHARED/first" && sleep 600; [ $(cat n) -lt 5 ]`)
	assert.Equal(t, "the answer", b.Commits, commits[4:5])
}

func TestBisectFollowsOneTest(t *testing.T) {
	p := newProject(t)
	commits := p.Count(20, 0)
	p.Write(files{"suite.sh": `
report() { printf '{"Action":"run","Package":"%s","Test":"%s"}\n{"Action":"%s","Package":"%s","Test":"%s"}\n' $1 $2 $3 $1 $2; }
[ $(cat n) -lt 13 ] && report a TestOne pass || report a TestOne fail
echo "${1:-whole}" >>"$SHARED/runs"
[ -n "$1" ] && exit
[ $(cat n) -lt 5 ] && report a TestTwo pass || report a TestTwo fail
report b TestTwo pass`})
	call := func(test string) []string {
		return []string{"--overlay", "suite.sh", "--report", "stdout", "--rerun", "sh suite.sh <(TESTS)", "--test", test, "--", "sh suite.sh"}
	}
	assert.Equal(t, "TestOne", p.bisect(0, call("TestOne")...).Commits, commits[12:13])
	expectText(t, strings.Join(p.lines("runs"), " "), "whole", "TestOne")
	expectText(t, p.runBisect(2, call("TestTwo")...).stderr.String(), "selects 2 tests", `"a::TestTwo" "b::TestTwo"`)
	expectText(t, p.runBisect(2, call("TestThree")...).stderr.String(), `--test "TestThree" selects no test`)
}

func TestAnOverlayReachesEveryCommit(t *testing.T) {
	p := newProject(t)
	commits := p.Count(10, 0)
	p.Write(files{"tests/check.sh": `[ $(cat n) -lt $(cat tests/data/limit) ]`, "tests/data/limit": "4"})
	assert.Equal(t, "bisect", p.bisect(0, "--overlay", "tests/", "--", "sh tests/check.sh").Commits, commits[3:4])
	p.Write(files{"tests/data/limit": "7"})
	assert.Equal(t, "with a changed overlay", p.bisect(0, "--overlay", "tests/check.sh", "--overlay", "tests/data", "--", "sh tests/check.sh").Commits, commits[6:7])

	p.Commit("add tasks", files{"tests/data/limit": "99", "tasks.yaml": `tasks:
  narrow: {inputs: [n, tests], command: 'sh tests/check.sh && [ ! -e extra ]'}
  checkout: {checkout: git, command: 'git log -1 && sh tests/check.sh'}
  deploy: {head_only: true, command: 'echo x >>"$SHARED/deployed"'}`})
	covered := func(status int, args ...string) []string {
		return p.run(status, append([]string{"--commits", "1", "--until", "covered"}, args...)...).outcomes()
	}
	p.Write(files{"extra": ""})
	assert.Equal(t, "run", covered(0, "--overlay", "extra"), []string{"checkout SUCCESS exit", "narrow SUCCESS exit"})
	p.Write(files{"tests/data/limit": "1"})
	assert.Equal(t, "with a committed file replaced", covered(1, "--overlay", "tests/data/limit"),
		[]string{"checkout FAILURE exit", "checkout FAILURE exit", "narrow FAILURE exit", "narrow FAILURE exit"})
	assert.Equal(t, "deployments", len(p.lines("deployed")), 0)
	assert.Equal(t, "without the overlay", covered(0), []string{"checkout SUCCESS exit", "deploy SUCCESS exit", "narrow SUCCESS exit"})
}

func TestBisectRefusesAWrongCall(t *testing.T) {
	p := newProject(t)
	p.Count(3, 0)
	p.Write(files{"large": ""})
	gittest.WriteFiles(t, p.shared, files{"outside": ""})
	assert.Equal(t, "errors", []error{os.Truncate(filepath.Join(p.Dir, "large"), 257<<20), os.Symlink(p.shared, filepath.Join(p.Dir, "link"))}, []error{nil, nil})
	for args, want := range map[string]string{
		"true":                           "needs a command after --",
		"HEAD -- true":                   "must read GOOD..BAD",
		"a..b c -- true":                 `unexpected argument "c"`,
		"a..b --commits 2 -- true":       "only one of",
		"nothing..HEAD -- true":          `"nothing" is not a commit`,
		"HEAD..HEAD~1 -- true":           "the older commit comes first",
		"--confidence 1 -- true":         "--confidence must be",
		"--confidence NaN -- true":       "--confidence must be",
		"--max-runs 0 -- true":           "--max-runs must be",
		"--test A -- true":               "--test needs",
		"--tasks x -- true":              "takes no --tasks",
		"--report x --rerun y -- true":   "--rerun needs --test",
		"--report x --test A -- true":    "no run gave a report",
		"--overlay missing -- true":      "there is no file or folder",
		"--overlay . -- true":            "the whole working copy",
		"--overlay .git/config -- true":  "belongs to git",
		"--overlay .. -- true":           "outside the repository",
		"--overlay link/outside -- true": "outside the repository",
		"--overlay large -- true":        "at most 256 MiB",
	} {
		expectText(t, p.runBisect(2, strings.Fields(args)...).stderr.String(), want)
	}
}

func TestBisectDrawsTheWeightsOnATerminal(t *testing.T) {
	p := newProject(t)
	p.Count(30, 0)
	proc := p.command("bisect", "HEAD~29..HEAD", "--",
		`echo x >>"$SHARED/runs"; until [ $(wc -l <"$SHARED/runs") -lt 6 ] || [ -e "$SHARED/go" ]; do sleep 0.01; done; [ $(cat n) -lt 12 ]`)
	proc.Env = append(proc.Env, "TERM=xterm")
	copied := startOnTerminal(t, proc)
	proctest.Eventually(t, "the sixth run shows", func() bool { return strings.Contains(proc.stdout.String(), "1 running, 5 finished") })
	gittest.WriteFiles(t, p.shared, files{"go": ""})
	assert.Equal(t, "exit status", exitCodeOf(proc.Wait()), 0)
	<-copied
	expectText(t, proc.stdout.String(), "█", "29 commits back", "runs left", "The change is at")
}
