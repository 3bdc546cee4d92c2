package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// runForText runs "scheduler run", and returns all that it has printed.
func (p *project) runForText(wantStatus int, args ...string) string {
	p.t.Helper()
	proc := p.start("run", args...)
	status := exitCodeOf(proc.Wait())
	text := proc.stderr.String() + proc.stdout.String()
	assert.Equal(p.t, "the exit status after "+text, status, wantStatus)
	return text
}

func TestRunTestsTheWorkingCopy(t *testing.T) {
	p := newProject(t)
	p.Write(files{
		"tasks.yaml":   "include: ci/*.yaml\ndefaults: {max_attempts: 1}",
		"ci/test.yaml": "tasks: {test: {script: ['cat src/state | grep -q good && true', echo done]}, deploy: {script: exit 1, head_only: true}}",
		"src/state":    "good",
	})
	expectText(t, p.runForText(0, "--working-copy"), "Uncommitted changes in the working copy", "1 job with a head_only task did not run")

	p.Commit("good", nil)
	p.Write(files{"src/state": "bad"})
	expectText(t, p.runForText(1, "--working-copy"), "test was broken by the uncommitted changes in the working copy")

	culprit := p.Commit("bad", nil)
	p.Write(files{"ci/new.yaml": "tasks: {new: {script: 'true'}}"})
	r := p.run(1, "--working-copy")
	assert.Equal(t, "the culprit", r.Culprits[0].Commits, []types.CommitID{culprit})
	assert.Equal(t, "an untracked include has run", slices.Contains(r.outcomes(), "new SUCCESS exit"), true)

	// A pass of the working copy says nothing about HEAD.
	p.Write(files{"src/state": "good again"})
	p.run(0, "--working-copy")
	p.run(1, "--only", "test")
}

func TestTheWorkingCopyGetsTheJobsOfItsBranch(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"state": "good", "tasks.yaml": `
defaults: {max_attempts: 1}
tasks:
  test: {script: ['test "$SCHEDULER_BRANCH" = main', grep -q good state]}
  docs: {script: grep -q good state}
  pack: {script: 'false'}
jobs:
  test: {tasks: [test], trigger: {branches: main}}
  docs: {tasks: [docs], trigger: main}
  pack: {tasks: [pack], trigger: {branches: "release/*"}}
`})
	p.Write(files{"state": "bad"})
	expectText(t, p.runForText(1, "--working-copy"),
		"test was broken by the uncommitted changes", "docs was broken by the uncommitted changes", "Not run, because of their triggers: pack.")
}

func TestPathsThatMatchNoFileGetAWarning(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"src/a.go": "", "tasks.yaml": "tasks:\n  test:\n    script: 'true'\n    paths: [src, '**/*.go', '!gone',\n      'scr/**']"})
	validate := exec.Command("scheduler", "validate")
	validate.Dir = p.Dir
	for _, text := range []string{string(assert.Must(validate.CombinedOutput())), p.runForText(0)} {
		expectText(t, text, "tasks.yaml:5: ", "scr/**")
		assert.Equal(t, "warnings in "+text, strings.Count(text, "matches no file"), 1)
	}
}

func TestRunOnlySomeTasks(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": `
defaults: {max_attempts: 1}
tasks:
  build: {script: 'true'}
  test: {script: 'true', dependencies: [build], matrix: {os: [a, b]}}
  lint: {script: 'false'}
  soak: {script: 'true'}
  deploy: {script: 'true', head_only: true}
jobs:
  build: {tasks: [test, lint]}
  nightly: {tasks: [soak, deploy], trigger: nightly}
`})
	r := p.run(0, "--only", "test[os=b]", "--only", "soak", "--only", "build", "--only", "deploy")
	assert.Equal(t, "the tasks", r.outcomes(), []string{"build SUCCESS exit", "soak SUCCESS exit", "test[os=b] SUCCESS exit"})
	// The whole job has the name of a task that has passed, and must not take over that verdict.
	assert.Equal(t, "the tasks of a whole run", slices.Compact(p.run(1).outcomes()), []string{
		"build SUCCESS exit", "lint FAILURE exit", "soak SUCCESS exit", "test[os=a] SUCCESS exit", "test[os=b] SUCCESS exit",
	})
	assert.Equal(t, "the results of other tasks are left out", p.run(0, "--only", "soak").outcomes(), []string{"soak SUCCESS exit"})
	for name, want := range map[string]string{"tset": `did you mean "test"?`, "test[os=c]": "there are test[os=a], test[os=b]", "nightly": "that is a job"} {
		expectText(t, p.runForText(2, "--only", name), want)
	}
}

func TestTheClientTakesItsRepositoryFromTheFolder(t *testing.T) {
	p := newProject(t)
	other := gittest.New(t)
	const tasks = "tasks: {test: {script: test ! -e broken, max_attempts: 1}}"
	first, otherFirst := p.Commit("first", files{"tasks.yaml": tasks}), other.Commit("other", files{"tasks.yaml": tasks})
	p.Git("checkout", "-q", "-b", "feature")
	broken := p.Commit("broken", files{"broken": ""})
	s := p.serve(fmt.Sprintf("repos: [{url: %q}, {url: %q}]", other.Dir, p.Dir))
	s.awaitPass(first)
	s.awaitPass(otherFirst)
	s.await(func(l logLine) bool { return l.Commit == broken && l.Status == "FAILURE" })

	assert.Equal(t, "the other is shown", strings.Contains(s.runClient(0, "status", "--check"), other.Dir), false)
	s.expect(0, "status --repo=", other.Dir, p.Dir)
	s.expect(0, "why test", first.Short())
	s.expect(0, "why test --commit "+otherFirst.Short(), otherFirst.Short())
	assert.Equal(t, "main is shown", strings.Contains(s.runClient(1, "status", "--branch", "feature", "--check"), first.Short()), false)
	s.expect(2, "status --branch featur", `no branch "featur" with recent commits; it has feature, main`)
}
