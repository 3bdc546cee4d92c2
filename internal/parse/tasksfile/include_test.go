package tasksfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

// parseFolder writes some files, and reads tasks.yaml. It returns all errors and warnings as text.
func parseFolder(t *testing.T, files gittest.Files) (Result, string) {
	dir := t.TempDir()
	gittest.WriteFiles(t, dir, files)
	name := filepath.Join(dir, YAMLPath)
	result, err := ParseFrom(OnDisk(name), assert.Must(os.ReadFile(name)), "")
	problems := result.Warnings.Error()
	if err != nil {
		problems += err.Error()
	}
	return result, strings.ReplaceAll(problems, dir+"/", "")
}

func TestIncludedFilesMakeOneFile(t *testing.T) {
	result, problems := parseFolder(t, gittest.Files{
		"tasks.yaml": `include: ["*.yaml", "**/ci/*.{yaml,json}", "!ci/old.yaml", /ci/a.yaml]
defaults: {timeout: 1m, environment: {A: main, B: main}}
tasks: {main: {command: x, dependencies: [deep]}}`,
		"ci/a.yaml": "\uFEFFinclude: more/b.yaml\r\ndefaults: {timeout: 2m, environment: {B: a}}\r\n" +
			"tasks: {a: {script: x, dependencies: [main]}}\r\njobs: {all: {tasks: [a, b]}}\r\n",
		"more/b.yaml":      "tasks: {b: {command: x}}",
		"x/y/ci/deep.json": `{"tasks": {"deep": {"command": ["x"]}}}`,
		"ci/old.yaml":      "not: valid",
		"ci/c.yaml/d":      "in a folder that matches",
		"sub/.git":         "gitdir: elsewhere",
		"sub/ci/e.yaml":    "in a submodule",
	})
	assert.Equal(t, "problems", problems, "")
	var got []string
	for _, task := range result.File.Job("all").Tasks {
		got = append(got, fmt.Sprint(task.Name, " ", task.Timeout, task.Environment))
	}
	assert.Equal(t, "tasks", got, []string{
		"deep 1m0s map[A:main B:main]", "main 1m0s map[A:main B:main]", "a 2m0s map[A:main B:a]", "b 1m0s map[A:main B:main]",
	})
}

func TestProblemsWithIncludesNameTheirFileAndLine(t *testing.T) {
	nested := gittest.Files{"a.yaml": "include: n0.yaml"}
	for i := range maxIncludeDepth {
		nested[fmt.Sprintf("n%d.yaml", i)] = fmt.Sprintf("include: n%d.yaml", i+1)
	}
	half := "#" + strings.Repeat("x", MaxIncludedBytes/2)
	for want, files := range map[string]gittest.Files{
		`tasks.yaml:1: cannot include "a.yaml": there is no such file`:         {},
		`a.yaml:3: unknown key "comand" in task "a"; did you mean "command"?`:  {"a.yaml": "tasks:\n  a: {command: x,\n    comand: y}"},
		`a.yaml:2: timeout must be a time`:                                     {"a.yaml": "\nx-a: &a {command: x, timeout: 1}\ntasks: {a: *a, b: {<<: *a}}"},
		`a.yaml:2: not valid YAML`:                                             {"a.yaml": "\ntasks: {a"},
		`a.yaml:2: "tasks" is already given on line 1`:                         {"a.yaml": "tasks:\ntasks:"},
		`a.yaml:2: the task "main" is already defined at tasks.yaml:3`:         {"a.yaml": "tasks:\n  main: {command: y}"},
		`b.yaml:2: the job "j" is already defined at a.yaml:1`:                 {"a.yaml": "jobs: {j: {tasks: [main]}}\ninclude: b.yaml", "b.yaml": "\njobs: {j: }"},
		`b.yaml:1: files include each other in a cycle: a.yaml -> b.yaml -> a`: {"a.yaml": "include: b.yaml", "b.yaml": "include: ./a.yaml"},
		`a.yaml:1: the pattern "ci/*.yml" in include matches no file`:          {"a.yaml": "include: [ci/*.yml]"},
		`a.yaml:1: defaults in an included file apply only to`:                 {"a.yaml": "defaults: {timeout: 1m}"},
		`a.yaml:1: include needs the path of a file inside the repository`:     {"a.yaml": "include: ../x"},
		`a.yaml:1: include takes only files of the same commit`:                {"a.yaml": "include: https://example.com/x.yaml"},
		`a.yaml:1: include takes paths and patterns`:                           {"a.yaml": "include: [{local: x}]"},
		`a.yaml:1: include has only exclusions`:                                {"a.yaml": "include: ['!x']"},
		`a.yaml:1: the pattern "[a" in include is malformed`:                   {"a.yaml": "include: ['[a']"},
		`a.yaml:1: cannot include "ci": there is no such file; for the files`:  {"a.yaml": "include: ci", "ci/b.yaml": ""},
		`ci/b.yaml:1: cannot include "c.yaml": there is no such file; paths`:   {"a.yaml": "include: ci/b.yaml", "ci/b.yaml": "include: c.yaml"},
		`a.yaml:1: with "c" the included files are larger than the limit`:      {"a.yaml": "include: [b, c, d]", "b": half, "c": half},
		`n8.yaml:1: includes are nested more than the limit of 10 deep`:        nested,
	} {
		files["tasks.yaml"] = "include: [a.yaml]\ntasks:\n  main: {command: x}\n"
		if _, got := parseFolder(t, files); !strings.HasPrefix(got, want) || strings.Contains(got, "\n") {
			t.Errorf("got %s, want just %s", got, want)
		}
	}
	expectOneProblem(t, "include: a.yaml", "t.yaml:1: ", "include cannot be used here")
}

func TestIncludesOnDiskStartAtTheWorkTree(t *testing.T) {
	for name, want := range map[string]string{
		"tasks.yaml": "a.yaml", "app/tasks.yaml": "app/a.yaml", "../other.yaml": "../a.yaml",
		"infra/bots/tasks.json": "a.yaml", "/app/infra/bots/tasks.json": "/app/a.yaml",
	} {
		assert.Equal(t, name, OnDisk(name).nameOf("a.yaml"), want)
	}
}
