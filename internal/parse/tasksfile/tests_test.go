package tasksfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestShardsMakeTasksThatADependantNeedsAllOf(t *testing.T) {
	file := mustParse(t, "tasks.yaml", `tasks:
  unit: {command: "x <(matrix.shard)", matrix: {os: [a, b]}, shards: 2, reports: [stdout, ./out//r.xml], rerun: [y, <(TESTS)]}
  e2e: {command: x, matrix: {os: [a]}, shards: 3, dependencies: [unit]}`).File
	unit := file.Task("unit[os=b,shard=2]")
	assert.Equal(t, "a shard", fmt.Sprint(unit.Script, unit.Shard, unit.Shards, unit.Reports, unit.ReportOnStdout, unit.Rerun.Command), "x 22 2 [out/r.xml] true [y <(TESTS)]")
	assert.Equal(t, "the tasks of its suite", len(file.Suite("unit[os=b]")), 2)
	for _, name := range []types.TaskName{"e2e[os=a,shard=1]", "e2e[os=a,shard=3]"} {
		assert.Equal(t, string(name), file.Task(name).Dependencies, []types.TaskName{"unit[os=a,shard=1]", "unit[os=a,shard=2]"})
	}
}

func TestMistakesInTheKeysAboutTests(t *testing.T) {
	for keys, want := range map[string]string{
		"reports: [../r.xml]":                   "tasks.yaml:4: a report must be",
		"reports: [/r.xml]":                     "tasks.yaml:4: a report must be",
		"reports: [out/]":                       "tasks.yaml:4: a report must be",
		`reports: ["r.{xml,tap}"]`:              "no brackets, braces or backslashes",
		"reports: [$OUT/r.xml]":                 "has a variable",
		"reports: {a: b}":                       "tasks.yaml:4: reports must be a list",
		"rerun: y":                              "tasks.yaml:4: task \"test\" has rerun but no reports",
		"reports: stdout\n    rerun: ''":        "tasks.yaml:5: rerun is empty",
		"shards: 0":                             "tasks.yaml:4: shards must be",
		"shards: many":                          "tasks.yaml:4: shards must be",
		"shards: 2\n    matrix: {shard: [1]}":   "which the matrix has already",
		"shards: 200\n    matrix: {os: [a, b]}": "limit of 256",
	} {
		_, err := Parse("tasks.yaml", []byte("tasks:\n  test:\n    command: x\n    "+keys+"\n"), "p")
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestACommandThatCouldHideFailuresBehindAMutedTestGivesAWarning(t *testing.T) {
	for command, want := range map[string]string{
		"pytest -q -x --junitxml=r.xml":              "because of -x",
		"[pytest, --maxfail=2]":                      "because of --maxfail",
		"go test -json -failfast ./...":              "because of -failfast",
		"pytest --junitxml=r.xml && ./lint":          `skips what follows "&&"`,
		"pytest <(TESTS)":                            "replaced only in rerun",
		"make && pytest --junitxml=r.xml":            "",
		"cargo nextest run --no-fail-fast":           "",
		"sh -x ./setup; gradle check -x lint --info": "",
	} {
		warnings := mustParse(t, "tasks.yaml", "tasks:\n  test:\n    reports: r.xml\n    command: "+command+"\n").Warnings
		if got := fmt.Sprint(warnings); !strings.Contains(got, want) || want == "" && len(warnings) > 0 {
			t.Errorf("%s: got %v, want %q", command, got, want)
		}
	}
}
