package tasksfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const matrixTasks = `
tasks:
  build:
    matrix:
      os: [Linux, Mac]
      mode: {debug: {flags: "-O0 -g", memory: 1Gi}, release: {flags: , memory: 2Gi}}
      exclude: [{os: Mac, mode: debug}]
    command: make FLAGS='<(matrix.mode.flags)' <(matrix.mode) <(REVISION)
    dimensions: ["os:<(matrix.os)"]
    resources: {memory: <(matrix.mode.memory)}
  test:
    matrix: {os: [Linux, Mac], shard: [0, 1.10]}
    command: [test, <(matrix.shard)]
    dependencies: ["build[mode=release]"]
  cross:
    matrix: {os: [Mac]}
    command: x
    dependencies: ["build[os=Linux, mode=debug]", lint]
  lint: {command: x}
  all: {command: x, dependencies: [build]}
jobs:
  mac: {tasks: ["test[os=Mac]", cross]}
  rest: {tasks: [all, test]}`

func TestAMatrixMakesATaskOfEachCombination(t *testing.T) {
	file := assert.Must(Parse("t.yaml", []byte(matrixTasks), "p")).File
	needs := map[types.TaskName]string{}
	for _, task := range file.Tasks {
		needs[task.Name] = fmt.Sprint(task.Dependencies)
	}
	assert.Equal(t, "tasks", needs, map[types.TaskName]string{
		"build[mode=debug,os=Linux]": "[]", "build[mode=release,os=Linux]": "[]", "build[mode=release,os=Mac]": "[]", "lint": "[]",
		"test[os=Linux,shard=0]": "[build[mode=release,os=Linux]]", "test[os=Linux,shard=1.10]": "[build[mode=release,os=Linux]]",
		"test[os=Mac,shard=0]": "[build[mode=release,os=Mac]]", "test[os=Mac,shard=1.10]": "[build[mode=release,os=Mac]]",
		"cross[os=Mac]": "[build[mode=debug,os=Linux] lint]",
		"all":           "[build[mode=debug,os=Linux] build[mode=release,os=Linux] build[mode=release,os=Mac]]",
	})
	describe := func(task *spec.Task) string {
		return fmt.Sprint(task.Script, task.Command, task.Dimensions, " ", task.Resources.MemoryBytes>>30)
	}
	assert.Equal(t, "debug", describe(file.Task("build[mode=debug,os=Linux]")), "make FLAGS='-O0 -g' debug <(REVISION)[] os:Linux, pool:p 1")
	assert.Equal(t, "release", describe(file.Task("build[mode=release,os=Mac]")), "make FLAGS='' release <(REVISION)[] os:Mac, pool:p 2")
	assert.Equal(t, "a list", file.Task("test[os=Mac,shard=1.10]").Command, []string{"test", "1.10"})
	assert.Equal(t, "a job", file.Job("mac").TaskNames, []types.TaskName{"test[os=Mac,shard=0]", "test[os=Mac,shard=1.10]", "cross[os=Mac]"})
}

func TestWrongMatrices(t *testing.T) {
	sixteen := "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, a, b, c, d, e, f]"
	full := "matrix: {a: " + sixteen + ", b: " + sixteen + "}"
	var many strings.Builder
	for i := range 200 {
		fmt.Fprintf(&many, "t%d: *full, ", i)
	}
	for task, want := range map[string]string{
		`t: {matrix: [a], command: x}`:                                                                 "matrix must be a map of keys and values",
		`t: {matrix: {}, command: x}`:                                                                  "a matrix needs an axis with its values, such as os: [Linux, Mac]",
		`t: {matrix: {os: Linux}, command: x}`:                                                         `the axis "os" needs a list of values, such as [a, b]`,
		`t: {matrix: {os: [a, a]}, command: x}`:                                                        `the axis "os" has the value "a" twice`,
		`t: {matrix: {"o s": [a]}, command: x}`:                                                        `the name of an axis must be letters, digits, "_" and "-", not "o s"`,
		`t: {matrix: {os: ["a,b"]}, command: x}`:                                                       `the value "a,b" goes into a name`,
		`t: {matrix: {os: [a, b]}, command: <(matrix.oss)}`:                                            `task "t" has no axis "oss"; did you mean "os"?`,
		`t: {command: <(matrix.os)}`:                                                                   `task "t" has no axis "os"`,
		`t: {matrix: {os: [a, b]}, command: x <(matrix.os}`:                                            `<(matrix. lacks its ")"`,
		`t: {matrix: {os: {a: {x: 1}, b: {}}}, command: x <(matrix.os.x)}`:                             `the value "b" of the axis "os" has no detail "x"`,
		`t: {matrix: {os: [a, b]}, comand: x, command: x}`:                                             `unknown key "comand" in task "t"; did you mean "command"?`,
		`t: {matrix: {os: [mac], exclude: [{os: Mac}]}, command: x}`:                                   `the axis "os" of task "t" has no value "Mac"; did you mean "mac"?`,
		`t: {matrix: {os: [a], exclude: [{os: a}]}, command: x}`:                                       "exclude leaves nothing of the matrix",
		`t: {matrix: {os: [a], includes: [{os: b}]}, command: x}`:                                      `"includes" is taken for an axis`,
		`t: {matrix: {os: [a, b], exclude: {os: b}}, command: x}`:                                      "exclude must be a list, such as [{os: Mac}]",
		`t: {matrix: {os: [a, b]}, command: "${{ matrix.os }}"}`:                                       "write <(matrix.AXIS) in place of",
		`t: {matrix: {os: [a, b]}, command: x, extra_tags: {"<(matrix.os)": y}}`:                       "is replaced in values, and not in a name or a key",
		`"t-<(matrix.os)": {matrix: {os: [a, b]}, command: x}`:                                         "is replaced in values, and not in a name or a key",
		`t: {` + full + `, command: x, environment: {? ` + strings.Repeat("X", 300_000) + ` : y}}`:     "the matrices stand for more than the limit of 64 MiB",
		`t: {command: x}, u: {command: x, dependencies: ["t[os=a]"]}`:                                  `task "t" has no axis "os"`,
		`t: {matrix: {os: [a]}, command: x}, u: {matrix: {os: [a, b]}, command: x, dependencies: [t]}`: `the dependencies of task "u" need t[os=b], which its matrix does not have`,
		`t: {matrix: {os: [` + strings.Repeat("a", 256) + `]}, command: x}`:                            "has more than 256 bytes",
		`t: {` + strings.TrimSuffix(full, "}") + `, c: [0, 1]}, command: x}`:                           "the matrix has more than the limit of 256 combinations",
		`t: {` + full + `, command: ` + strings.Repeat("x", 300_000) + `}`:                             "the matrices stand for more than the limit of 64 MiB",
		`t: &full {` + full + `, command: x}, ` + many.String():                                        "with this task the file has more than the limit of 50000",
	} {
		_, err := Parse("t.yaml", []byte("\ntasks: {"+task+"}"), "")
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "t.yaml:2: ") || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%.100s: got %.500s, want just %s", task, got, want)
		}
	}
}
