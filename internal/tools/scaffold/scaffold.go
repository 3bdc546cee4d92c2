// Package scaffold writes a first tasks file, from the build files that it finds in a repository.
package scaffold

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
)

const header = `# What scheduler runs at each commit. Check this file with "scheduler validate".
#
# A task starts in a fresh copy of the commit's files. Among its keys:
#   dependencies: [build]        run after build, with its outputs laid over the files
#   inputs: [src, go.mod]        copy only these; with idempotent: true, an earlier
#                                success is reused for as long as they stay the same
#   resources: {cpu: 1}          share the machine with other tasks
#   timeout: 10m                 the default is 1h
#   checkout: git                a real checkout, for tasks that run git
tasks:
`

const placeholder = `  test:
    # No build file was recognised. Put in the command that tests the project.
    command: echo 'Edit tasks.yaml to run your tests here.'
`

var makeTarget = regexp.MustCompile(`(?m)^(test|check)\s*:([^=]|$)`)

// Suggest returns a tasks file for the work tree, and the file that it went by, if any.
func Suggest(tree fs.FS) (content, basis string) {
	read := func(name string) string {
		data, _ := fs.ReadFile(tree, name) // a file that cannot be read tells nothing
		return string(data)
	}
	has := func(name string) bool {
		_, err := fs.Stat(tree, name)
		return err == nil
	}
	wrapped := func(wrapper, tool string) string {
		if has(wrapper) {
			return "./" + wrapper
		}
		return tool
	}
	python := task("test", "python3 -m pytest")
	for _, option := range []struct{ file, tasks string }{
		{"go.mod", task("test", "go test ./...") + task("vet", "go vet ./...")},
		{"Cargo.toml", task("test", "cargo test") + "    caches: [{name: cargo, env: CARGO_TARGET_DIR}]\n"},
		{"package.json", nodeTasks(read("package.json"), has)},
		{"Makefile", makeTasks(read("Makefile"))},
		{"pyproject.toml", python},
		{"setup.py", python},
		{"pytest.ini", python},
		{"pom.xml", task("test", wrapped("mvnw", "mvn")+" --batch-mode verify")},
		{"build.gradle", task("test", wrapped("gradlew", "gradle")+" --no-daemon check")},
		{"build.gradle.kts", task("test", wrapped("gradlew", "gradle")+" --no-daemon check")},
		{"CMakeLists.txt", task("test", "cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure")},
		{"test.sh", task("test", "[./test.sh]")},
		{"Makefile", task("build", "make")},
	} {
		if option.tasks != "" && has(option.file) {
			return header + option.tasks, option.file
		}
	}
	return header + placeholder, ""
}

func task(name, command string) string { return fmt.Sprintf("  %s:\n    command: %s\n", name, command) }

func makeTasks(makefile string) string {
	if match := makeTarget.FindStringSubmatch(makefile); match != nil {
		return task("test", "make "+match[1])
	}
	return ""
}

func nodeTasks(manifest string, has func(string) bool) string {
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
	for _, script := range []string{"test", "build"} {
		// "npm init" writes a test script that always fails.
		if command := parsed.Scripts[script]; command != "" && !strings.Contains(command, "no test specified") {
			return task(script, install+" && "+tool+" run "+script)
		}
	}
	return ""
}
