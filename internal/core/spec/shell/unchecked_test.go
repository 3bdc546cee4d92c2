package shell

import (
	"os/exec"
	"strings"
	"testing"
)

func TestIgnoredFailure(t *testing.T) {
	for script, want := range map[string]int{
		"make test\necho done":                      1,
		"# build\necho start\nmake\nmake test\n":    3,
		"make && make test\nrm -r out":              1,
		"make test | tee log\ncat log":              1,
		"for t in a b; do ./$t; done\necho done":    1,
		"git checkout <(REVISION)\nmake test":       1,
		"make\nset -e\nmake test\necho done":        1,
		"set -x\nmake test\necho done":              2,
		"set -e\nmake\nmake test":                   0,
		"set -euo pipefail\nmake\nmake test":        0,
		"set -o errexit\nmake\nmake test":           0,
		"make test\n":                               0,
		"make \\\n  test":                           0,
		"make &&\nmake test":                        0,
		"make || exit 125\nmake test":               0,
		"export A=1\nB=$(date)\nserve &\nmake test": 0,
		"make test\ncode=$?\nexit $code":            0,
		"f() { make; }\nf":                          0,
		"sh <<END\nmake\nEND":                       0,
		"make\n) oops":                              0,

		"[ -e a ] && [[ -e b ]] && echo both\nmake test":      0,
		"if ! make; then\n  cat log\n  exit 1\nfi\nmake test": 0,
		"for t in a b; do ./$t || exit; done":                 0,
		"echo a | tee log":                                    0,
		"make | tee log; exit ${PIPESTATUS[0]}":               0,
		"make | grep ok":                                      0,
		"set -e\n(cd a && make)\necho done":                   0,
		"(set -e; make) || exit\nmake\necho done":             2,

		"make\n" + strings.Repeat("(", 100_000): 0,
	} {
		if got := IgnoredFailure(script).Line; got != want {
			t.Errorf("%.60q: got line %d, want %d", script, got, want)
		}
	}
}

// In each of these commands, "false" stands for a test that fails. The real shell says whether that goes unnoticed.
func TestAFailureIsWarnedOfExactlyIfTheShellIgnoresIt(t *testing.T) {
	for _, options := range []string{"-c", "-ec", "-euo pipefail -c", "--norc -o pipefail -c"} {
		for _, script := range []string{
			"false\necho done", "false 2>&1 | tee /dev/null", "true && false | tail -n 1", "false && true\necho done", "true && false\necho done",
			"if true; then\n  false\nfi\necho done", "if true; then\n  false\nfi", "if ! true; then :; else\n  false\n  true\nfi",
			"case a in\na) false ;;\nesac\necho done", "for t in false true; do $t; done", "for t in false true; do $t && true; done",
			"{\n  false\n  true\n}", "(false && true)\necho done", "time false\necho done", "false\nexit 0", "false\nexit 3", "false\nexit $?",
		} {
			argv := append(strings.Fields("bash "+options), script)
			passes := exec.Command(argv[0], argv[1:]...).Run() == nil
			if found := IgnoredFailureIn(argv); passes != (found.Line > 0) {
				t.Errorf("%q: passes is %v, and found %+v", argv, passes, found)
			}
		}
	}
}

func TestScriptIndex(t *testing.T) {
	for command, want := range map[string]int{
		"sh -c x": 2, "/bin/dash -ec x name": 2, "bash -eu -o pipefail -c x": 5, "bash --norc -c -e x": 4,
		"bash x -c y": 0, "bash --norc x": 0, "python -c x": 0, "sh -c": 0, "": 0,
	} {
		if got := ScriptIndex(strings.Fields(command)); got != want {
			t.Errorf("%q: got %d, want %d", command, got, want)
		}
	}
}
