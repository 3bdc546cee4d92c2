package spec

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec/shell"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// awkwardValue is what <(REPO) stands for in these tests.
const awkwardValue = "it's $(exit 9) && `x` | \"y\"\n!"

// runTask runs a task's command with some folders as its PATH. It returns the output, followed by "failed" if it did.
func runTask(task *Task, path string) string {
	r := task.Request(attemptAt(awkwardValue, types.Patch{}), Limits{})
	cmd := exec.Command("env", slices.Concat([]string{"PATH=" + path}, r.Command, r.ExtraArgs)...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return string(output) + "failed"
	}
	return string(output)
}

func TestAScriptStopsAtTheFirstLineOrPipeThatFails(t *testing.T) {
	for script, want := range map[string]string{
		"echo a\nfalse\necho b":                          "a\nfailed",
		"# comment\necho a # comment":                    "a\n",
		"false | cat\necho b":                            "failed",
		"x=$(false | cat)\necho b":                       "failed",
		"eval 'false | cat'\necho b":                     "failed",
		"yes 2>/dev/null | head -n 1\necho b":            "y\nfailed",
		"false | cat || echo a\necho b":                  "a\nb\n",
		"false && echo a\necho b":                        "failed",
		"true && echo a; echo b":                         "a\nb\n",
		"false || false && echo a # why\necho b":         "failed",
		"true &&\n  false &&\n  true\necho b":            "failed",
		"false && cat <<END\na\nEND\necho b":             "failed",
		"true && cat <<END >&2\na\nEND\necho b":          "a\nb\n",
		"! true\necho b":                                 "failed",
		"! echo a | grep -q a\necho b":                   "failed",
		"! false\necho b":                                "b\n",
		"for c in false true; do $c && true; done":       "failed",
		"if true; then false && true; fi; echo b":        "failed",
		"case a in a) false && true;; esac; echo b":      "failed",
		"f() { false && true; echo a; }\nf":              "failed",
		"true && { false && true; echo a; }\necho b":     "failed",
		"[ -d / ] && false && true\necho b":              "failed",
		"[ -f / ] && false && true\necho b":              "b\n",
		"[ -f / ] && echo a\necho b":                     "b\n",
		"false && true &\necho b":                        "b\n",
		"false && exit 1\necho b":                        "b\n",
		"for c in false true; do $c && break; done":      "",
		"test -f /no/a && test -f /no/b\necho b":         "failed",
		"false || ! true\necho b":                        "failed",
		"true || ! true\necho b":                         "b\n",
		"if false && true; then :; fi\necho b":           "b\n",
		"set +e\n(exit 3) && true\necho $?":              "3\n",
		"f() { false && true; }\nf || echo b":            "b\n",
		"echo é `true && echo \\`echo a\\`` && echo b\n": "é a\nb\n",

		"true && printf %s <(REPO)\nprintf %s '<(REPO)' && false && echo <(REPO)\necho b": awkwardValue + awkwardValue + "failed",
	} {
		for _, program := range [][]string{nil, {"sh", "-c"}} {
			got := runTask(&Task{Script: script, StopOnError: true, Shell: program}, os.Getenv("PATH"))
			assert.Equal(t, script+" in "+strings.Join(program, " "), got, want)
		}
	}
}

func TestWithoutBashAPipeIsCheckedOrRefused(t *testing.T) {
	path := t.TempDir()
	for _, program := range []string{"sh", "cat"} {
		if err := os.Symlink(assert.Must(exec.LookPath(program)), filepath.Join(path, program)); err != nil {
			t.Fatal(err)
		}
	}
	want := "a\nfailed"
	if exec.Command("sh", "-c", "set -o pipefail").Run() != nil {
		want = "scheduler: this shell has no pipefail"
	}
	got := runTask(&Task{Script: "echo a\nfalse | cat", StopOnError: true}, path)
	assert.Equal(t, "a pipe gave "+got, strings.HasPrefix(got, want) && strings.HasSuffix(got, "failed"), true)
	got = runTask(&Task{Script: "case a in a|b) echo 'a|b';; esac\nfalse && true\necho b", StopOnError: true}, path)
	assert.Equal(t, "no pipe", got, "a|b\nfailed")
}

func TestShellsAndTheirArguments(t *testing.T) {
	args := []string{"-x", "<(REPO)"}
	want := "[-x][" + awkwardValue + "]"
	for name, task := range map[string]*Task{
		"the last command": {StopOnError: true, Script: "true && printf '[%s]' # comment\n"},
		"a loop":           {StopOnError: true, Script: `for a; do printf '[%s]' "$a"; done`},
		"a command":        {Shell: []string{"bash", "-c"}, Script: "false\n[[ a ]] && printf '[%s]'"},
		"another language": {StopOnError: true, Shell: []string{"perl", "-e"}, Script: `print "[$_]" for @ARGV`},
	} {
		task.ExtraArgs = args
		assert.Equal(t, name, runTask(task, os.Getenv("PATH")), want)
	}
	got := runTask(&Task{Shell: []string{"perl", "-e"}, Script: `print "<(REPO)"`}, os.Getenv("PATH"))
	assert.Equal(t, "a value in another language", got, "scheduler: values can be substituted only into a script for a POSIX shell\nfailed")
}

func TestARerunIsAsStrictAsItsScriptAndAWorkerFindsIt(t *testing.T) {
	task := &Task{Script: "x", StopOnError: true, WorkingDirectory: "sub", Rerun: &Rerun{Script: "echo <(TESTS) && false && true\necho b"}}
	attempt := attemptAt("repo", types.Patch{})
	attempt.OnlyTests = []types.SelectedTest{{Selector: "a b"}, {Selector: "c;"}}
	r := task.Request(attempt, Limits{})
	output, err := exec.Command(r.Command[0], r.Command[1:]...).Output()
	assert.Error(t, "the rerun", err, "exit status 1")
	assert.Equal(t, "output and folder", []string{string(output), r.WorkingDirectory}, []string{"a b c;\n", "sub"})
	assert.Equal(t, "the script is found", strings.HasSuffix(r.Command[shell.ScriptIndex(r.Command)], "echo b"), true)
}
