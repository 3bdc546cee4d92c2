package tasksfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestDefaultsMeanTheSameAsKeysInEachTask(t *testing.T) {
	short := mustParse(t, "t.yaml", `
defaults:
  timeout: 20m
  image: alpine
  checkout: git
  shell: bash
  dependencies: [build]
  environment: {A: "1", B: "2"}
  resources: {cpu: 2, memory: 1Gi}
tasks:
  build: {script: x}
  own: {command: [x], execution_timeout_ns: 1000000000, inputs: [src], environment: {B: "3"}, resources: {cpu: 1}}
  bare: {script: x, image: null, environment: null, dependencies: [], timeout: }
`)
	long := mustParse(t, "t.yaml", `
tasks:
  build: {script: x, shell: bash, timeout: 20m, image: alpine, checkout: git, environment: {A: "1", B: "2"}, resources: {cpu: 2, memory: 1Gi}}
  own: {command: [x], timeout: 1s, image: alpine, inputs: [src], dependencies: [build], environment: {A: "1", B: "3"}, resources: {cpu: 1, memory: 1Gi}}
  bare: {script: x, shell: bash, checkout: git, resources: {cpu: 2, memory: 1Gi}}
`)
	expectTasks(t, short.File.Tasks, long.File.Tasks)
	assert.Equal(t, "warnings", short.Warnings, nil)
}

func TestAMistakeInDefaultsIsListedOnce(t *testing.T) {
	for defaults, want := range map[string]string{
		`[a]`:                         "defaults must be a map",
		`{timout: 1m}`:                `unknown key "timout" in defaults; did you mean "timeout"?`,
		`{variables: {}}`:             `unknown key "variables" in defaults; did you mean "environment"?`,
		`{timeout: 1}`:                "timeout must be a time",
		`{script: x}`:                 `unknown key "script" in defaults; it belongs to one task`,
		`{inputs: [], checkout: git}`: "defaults has both inputs and checkout",
		`{dependencies: [bild]}`:      `unknown task "bild" in the dependencies of defaults`,
		`{image: "go:<(matrix.go)"}`:  `task "a" has no axis "go"`,
		`{environment: {A: $HOME}}`:   "$HOME in the value of A is not expanded",

		`{service_account: ` + strings.Repeat("x", 1<<20) + `}`: "the defaults of all tasks stand for more than the limit",
	} {
		text := "\ndefaults: " + defaults + "\ntasks:\n  a: {command: x}\n"
		for i := range 70 {
			text += fmt.Sprintf("  t%d: {command: x}\n", i)
		}
		expectOneProblem(t, text, "t.yaml:2: ", want)
	}
}

const matrixWithInclude = `
defaults: {timeout: 1m, image: "golang:<(matrix.go)"}
tasks:
  test:
    matrix:
      os: [Linux, Mac]
      go: [1.25, 1.26]
      exclude: [{os: Mac}]
      include:
        - {flags: -v}
        - {go: 1.26, flags: -race -v}
        - {os: Mac, go: 1.26, slow: 1h}
        - {os: Windows, go: tip, unstable: true}
    script: go test <(matrix.flags) <(matrix.slow)
    timeout: <(matrix.slow)
    allow_failure: <(matrix.unstable)
  listed:
    matrix: {include: [{go: 1.25, flags: a b}, {go: 1.26, flags: c}]}
    script: <(matrix.flags)
    dependencies: ["test[os=Linux]"]
  axis:
    matrix: {include: [a], go: [1]}
    script: <(matrix.include)
`

func TestIncludeAddsCombinationsAndDetailsToAMatrix(t *testing.T) {
	result := mustParse(t, "t.yaml", matrixWithInclude)
	var got []string
	for _, task := range result.File.Tasks {
		got = append(got, fmt.Sprintf("%s %q %s %v %v %v", task.Name, task.Script, task.Image, task.Timeout, task.AllowFailure, task.Dependencies))
	}
	assert.Equal(t, "tasks", got, []string{
		`axis[go=1,include=a] "a" golang:1 1m0s false []`,
		`listed[go=1.25] "a b" golang:1.25 1m0s false [test[go=1.25,os=Linux]]`,
		`listed[go=1.26] "c" golang:1.26 1m0s false [test[go=1.26,os=Linux]]`,
		`test[go=1.25,os=Linux] "go test -v " golang:1.25 1m0s false []`,
		`test[go=1.26,os=Linux] "go test -race -v " golang:1.26 1m0s false []`,
		`test[go=1.26,os=Mac] "go test -race -v 1h" golang:1.26 1h0m0s false []`,
		`test[go=tip,os=Windows] "go test -v " golang:tip 1m0s true []`,
	})
	assert.Equal(t, "warnings", result.Warnings, nil)

	for matrix, want := range map[string]string{
		`os: [a], go: [1], include: [{os: b}]`: `needs a value for the axis "go" too`,
		`os: [a], include: [{os: b c}]`:        `the value "b c" goes into a name`,
		`os: [a], include: [{oss: b}]`:         `"oss" is no axis, and task "t" has no <(matrix.oss), so it has no effect; did you mean "os"?`,
		`os: [a], include: [{os: b}, c]`:       "each of include must be a map",
		`include: [{os: a}, {go: 1}]`:          "needs a key that has a word as its value in every entry",
		`include: [{os: a}, {os: a}]`:          "include has the combination [os=a] twice",
	} {
		expectOneProblem(t, "\ntasks: {t: {command: x, matrix: {"+matrix+"}}}", "t.yaml:2: ", want)
	}
}

func TestKeysOfOtherSystemsGetAdvice(t *testing.T) {
	for text, want := range map[string]string{
		"tasks: {t: {command: x, needs: }}":                 `unknown key "needs" in task "t"; did you mean "dependencies"?`,
		"tasks: {t: {command: x, continue-on-error: true}}": `did you mean "allow_failure"?`,
		"{on: push, tasks: {t: {command: x}}}":              `give each job a "trigger"`,
	} {
		expectOneProblem(t, text, "t.yaml:1: ", want)
	}
	assert.Equal(t, "the schema has them", strings.Contains(Schema(), "continue-on-error"), false)
}
