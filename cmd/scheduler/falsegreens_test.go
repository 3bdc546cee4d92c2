package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

// These tests cover ways in which a broken commit could look green, or an innocent one broken.

// runIn runs the program in a folder, and returns everything that it printed.
func runIn(t *testing.T, dir string, args ...string) string {
	command := exec.Command("scheduler", append([]string{"run", "--data", filepath.Join(t.TempDir(), "data")}, args...)...)
	command.Dir = dir
	output, _ := command.CombinedOutput() // The callers check the output, which gives the outcome too.
	return string(output)
}

func TestAnUncommittedScriptTestsEachCommitsFiles(t *testing.T) {
	p := newProject(t)
	p.Commit("good", files{"state": "good", "sub/file": "", ".gitignore": "/tools/\n/ignored.sh\n"})
	culprit := p.Commit("bad", files{"state": "bad"})
	p.Commit("later", files{"more": "files"})
	check := func(root string) string {
		return "#!/bin/sh\ncd \"$(dirname \"$0\")/" + root + "\" && grep -q good state\n"
	}
	p.Write(files{
		"check.sh": check("."), "ignored.sh": check("."), "new folder/-check.sh": check(".."), "sub/check.sh": check(".."),
		// This one needs the file beside it, and tests the folder that it is started in.
		"tools/check.sh": "#!/bin/sh\ngrep -q \"$(cat \"$(dirname \"$0\")/word\")\" state\n", "tools/word": "good",
	})
	for _, c := range []struct {
		folder string
		argv   []string
	}{
		{".", []string{"./check.sh"}}, {".", []string{filepath.Join(p.Dir, "check.sh")}}, {".", []string{"sh", "ignored.sh"}},
		{".", []string{"new folder/-check.sh"}}, {"sub", []string{"./check.sh"}}, {".", []string{"tools/check.sh"}},
		{".", []string{"sh", "-eu", "-o", "nounset", filepath.Join(p.Dir, "check.sh")}},
	} {
		output := runIn(t, filepath.Join(p.Dir, c.folder), append([]string{"--"}, c.argv...)...)
		if !strings.Contains(output, "broken by commit "+culprit.Short()) {
			t.Errorf("%q in %s:\n%s", c.argv, c.folder, output)
		}
		// Only the script in the ignored folder runs in the working tree.
		assert.Equal(t, "a warning in "+output, strings.Contains(output, "this uses your working tree"), c.argv[0] == "tools/check.sh")
	}
}

func TestACommandThatHidesAFailureIsWarnedOf(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{"state": "bad"})
	for command, want := range map[string]string{
		"grep good state | tee log":  "only the last command of a pipeline counts",
		"cd " + p.Dir + " && true":   "this uses your working tree",
		"echo " + p.Dir + "-other/a": "",
	} {
		output := runIn(t, p.Dir, "--", command)
		if !strings.Contains(output, want) || strings.Contains(output, "warning") != (want != "") {
			t.Errorf("%q:\n%s", command, output)
		}
	}
}

func TestKeysThatHideAFailureAreWarnedOf(t *testing.T) {
	const tasks = "tasks:\n  test:\n    image: example.invalid/tools:1\n    command: |\n      false\n      true\n"
	p := newProject(t)
	p.Commit("first", files{"tasks.yaml": tasks})
	gittest.WriteFiles(t, p.shared, files{"tasks.yaml": tasks})
	for _, args := range [][]string{nil, {"--tasks", filepath.Join(p.shared, "tasks.yaml")}} {
		output := runIn(t, p.Dir, args...)
		counts := []int{
			strings.Count(output, `tasks.yaml:3: image has no effect in pool "default"`),
			strings.Count(output, `tasks.yaml:4: task "test" passes even if line 1 of its command fails`),
		}
		assert.Equal(t, "the warnings in "+output, counts, []int{1, 1})
	}
}
