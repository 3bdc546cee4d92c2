// Package scaffold writes a first tasks file for "scheduler init", from the build files that it finds in
// a repository.
package scaffold

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

const header = `# What scheduler runs at each commit. Check this file with "scheduler validate".
#
# A task starts in a fresh copy of the commit's files. Among its keys:
#   dependencies: [build]        run after build, with its outputs laid over the files
#   inputs: [src, go.mod]        copy only these; with idempotent: true, an earlier
#                                success is reused for as long as they stay the same
#   resources: {cpu: 1}          share the machine with other tasks
#   reports: [report.xml]        tell its tests apart, for a culprit for each
#   timeout: 10m                 the default is 1h
#   checkout: git                a real checkout, for tasks that run git
tasks:
`

// fallbackTasks is the placeholder task that is written if a repository has no known build file.
const fallbackTasks = `  test:
    # No build file was recognised. Put in the command that tests the project.
    command: echo 'Edit tasks.yaml to run your tests here.'
`

// makeRule matches the targets of a rule in a Makefile, but not an assignment such as "test := 1".
var makeRule = regexp.MustCompile(`(?m)^(\w[^:=#\n]*):(?::?(?:[^:=]|$))`)

// Suggest returns a tasks file for a work tree, and the name of the build file that it is based on. That
// name is empty if no build file was recognised.
func Suggest(tree fs.FS) (content, buildFile string) {
	read := func(name string) string {
		data, _ := fs.ReadFile(tree, name) // A file that cannot be read counts as empty.
		return string(data)
	}
	has := func(name string) bool {
		_, err := fs.Stat(tree, name)
		return err == nil
	}
	wrapperOr := func(wrapper, tool string) string {
		if has(wrapper) {
			return "./" + wrapper
		}
		return tool
	}
	python := pytestTask()
	targets := makeTargets(read("Makefile"))
	makeTask := func(name, target string) string {
		if !slices.Contains(targets, target) {
			return ""
		}
		return task(name, "make "+target)
	}
	// Some projects run their tests with "make check", and others only their linters. So that target never takes the
	// place of other tests, and gets a task beside them.
	withCheck := func(tasks string) string {
		if tasks == "" {
			return ""
		}
		return tasks + makeTask("check", "check")
	}
	// The first option whose file exists, and which has tasks to offer, is used.
	for _, option := range []struct{ file, tasks string }{
		{"go.mod", goTasks()},
		{"Cargo.toml", cargoTask(read(".config/nextest.toml"))},
		{"package.json", nodeTask(read("package.json"), "test", has)},
		{"Makefile", withCheck(cmp.Or(makeTask("test", "test"), makeTask("test", "tests")))},
		{"pyproject.toml", withCheck(python)},
		{"setup.py", withCheck(python)},
		{"pytest.ini", withCheck(python)},
		{"pom.xml", withCheck(mavenTasks(wrapperOr("mvnw", "mvn"), read("pom.xml")))},
		{"build.gradle", withCheck(gradleTasks(wrapperOr("gradlew", "gradle")))},
		{"build.gradle.kts", withCheck(gradleTasks(wrapperOr("gradlew", "gradle")))},
		{"CMakeLists.txt", withCheck(ctestTask())},
		{"test.sh", withCheck(task("test", "[./test.sh]"))},
		{"Makefile", makeTask("test", "check")},
		// A build alone tests little, so it is chosen only if no file above offers tests.
		{"package.json", nodeTask(read("package.json"), "build", has)},
		{"Makefile", task("build", "make")},
	} {
		if option.tasks != "" && has(option.file) {
			return header + option.tasks, option.file
		}
	}
	return header + fallbackTasks, ""
}

func task(name, command string) string { return fmt.Sprintf("  %s:\n    command: %s\n", name, command) }

func makeTargets(makefile string) (targets []string) {
	for _, rule := range makeRule.FindAllStringSubmatch(makefile, -1) {
		targets = append(targets, strings.Fields(rule[1])...)
	}
	return targets
}

// nodeTask returns the task that runs a script of package.json, or "" if there is no such script.
func nodeTask(manifest, script string, has func(string) bool) string {
	var parsed struct {
		Scripts map[string]string `json:"scripts"`
	}
	if json.Unmarshal([]byte(strings.TrimPrefix(manifest, "\ufeff")), &parsed) != nil {
		return ""
	}
	tool, install := "npm", "npm install"
	switch {
	case has("pnpm-lock.yaml"):
		tool, install = "pnpm", "pnpm install --frozen-lockfile"
	case has("yarn.lock"):
		tool, install = "yarn", "yarn install --frozen-lockfile"
	case has("package-lock.json"):
		install = "npm ci"
	}
	// "npm init" writes a test script that always fails.
	if command := parsed.Scripts[script]; command != "" && !strings.Contains(command, "no test specified") {
		run := install + " && " + tool + " run " + script
		// Only npm needs "--" before the script's own arguments.
		withArguments := run
		if tool == "npm" {
			withArguments += " --"
		}
		return cmp.Or(nodeTestTask(withArguments, command, strings.Contains(manifest, `"jest-junit"`)), task(script, run))
	}
	return ""
}
