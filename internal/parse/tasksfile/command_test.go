package tasksfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestScriptsAndShells(t *testing.T) {
	for keys, want := range map[string]string{
		`script: "a\nb"`: `"a\nb" true [] ""`,
		`script: [a, [b, c]], working_directory: ./x/`:  `"a\nb\nc" true [] "x"`,
		`script: a, shell: bash, working_directory: .`:  `"a" true [bash -c] ""`,
		`script: a, shell: "bash -l {0}"`:               `"a" true [bash -l -c] ""`,
		`script: a, shell: [/bin/sh, -xc]`:              `"a" true [/bin/sh -xc] ""`,
		`script: a, shell: [env, A=1, bash]`:            `"a" true [env A=1 bash -c] ""`,
		`script: "a <(b)", shell: [python3.13, -u]`:     `"a <(b)" true [python3.13 -u -c] ""`,
		`script: a, shell: node`:                        `"a" true [node -e] ""`,
		`script: a, shell: [pwsh, -Command]`:            `"a" true [pwsh -Command] ""`,
		`command: "a | tee b", shell: bash -o pipefail`: `"a | tee b" false [bash -o pipefail -c] ""`,
	} {
		result := mustParse(t, "t.yaml", "tasks: {t: {"+keys+"}}")
		task := result.File.Tasks[0]
		assert.Equal(t, keys, fmt.Sprintf("%q %v %v %q", task.Script, task.StopOnError, task.Shell, task.WorkingDirectory), want)
		assert.Equal(t, "warnings", result.Warnings, nil)
	}
}

func TestWrongScriptsAndShells(t *testing.T) {
	for keys, want := range map[string]string{
		`script: a, command: b`:                             `task "t" has both script and command; keep one`,
		`script: []`:                                        "script is empty",
		`script: [echo a: b]`:                               "each line of script must be text; put it in quotes",
		`script: a, shell: ""`:                              "shell must name a program",
		`script: a, shell: bahs`:                            `did you mean "bash"?`,
		`script: a, shell: "Rscript {0}"`:                   `shell has no "{0}"`,
		`script: a, shell: "bash -o 'x'"`:                   "quotes in shell are not read",
		`script: "f('<(REPO)')", shell: python`:             "<(REPO) cannot be quoted safely in a script for python",
		"script: echo a\n  false":                           "YAML joins these lines",
		`script: "echo ${{ github.sha }}", shell: node`:     "${{ github.sha }} is from another CI system",
		`script: echo $GITHUB_REF_NAME`:                     "$GITHUB_REF_NAME is from another CI system",
		`script: a, environment: {A: "${{ secrets.A }}"}`:   `list the secret under "secrets"`,
		`script: a, services: {db: {image: a, ports: [1]}}`: "reaches every port",
		`script: a, working_directory: ../x`:                "must be a relative path inside the task's folder",
		`script: a, working_directory: 'a\b'`:               `must have "/" between its folders`,
		`command: [a], shell: bash`:                         "shell has no effect",
		`command: "a\nb"`:                                   `only the last command counts; use "script" in place of "command"`,
		`script: "a && b\nif"`:                              "cannot be parsed",
		`script: a, working_directory: $HOME/src`:           "$HOME in working_directory is not expanded",

		`script: a, shell: ruby, reports: r, rerun: <(TESTS)`:   "<(TESTS) cannot be quoted safely",
		`shell: python3, script: ` + strings.Repeat("a", 1<<17): "must be shorter than 128 KiB",
	} {
		expectOneProblem(t, "\ntasks: {t: {"+keys+"}}", "t.yaml:2: ", want)
	}
}

// expectOneProblem checks that a file has just one error or warning, at a place such as "t.yaml:2: ".
func expectOneProblem(t *testing.T, text, place, want string) {
	t.Helper()
	result, err := Parse("t.yaml", []byte(text), "")
	got := result.Warnings.Error()
	if err != nil {
		got += err.Error()
	}
	if !strings.HasPrefix(got, place) || !strings.Contains(got, want) || strings.Count(got, "t.yaml:") != 1 {
		t.Errorf("%.200s: got %.500s, want just %s%s", text, got, place, want)
	}
}
