package scaffold

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestSuggestionsAreValidAndFitTheProject(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"go test -json ./...":          {"go.mod": "", "Makefile": "test:"},
		"cargo test":                   {"Cargo.toml": ""},
		"npm ci && npm run test":       {"package.json": `{"scripts": {"test": "jest"}}`, "package-lock.json": ""},
		"npm install && npm run build": {"package.json": `{"scripts": {"test": "echo no test specified", "build": "tsc"}}`},
		"make check":                   {"Makefile": "test := 1\ncheck: all\n", "setup.py": "", "package.json": "{}"},
		"make":                         {"Makefile": "all:\n"},
		"python3 -m pytest --junitxml=report.xml":                                                                    {"pyproject.toml": "", "Makefile": "docs:"},
		"./mvnw --batch-mode --fail-at-end test":                                                                     {"pom.xml": "", "mvnw": ""},
		"gradle --no-daemon --continue test":                                                                         {"build.gradle.kts": ""},
		"cargo nextest run --profile ci --no-fail-fast":                                                              {"Cargo.toml": "", ".config/nextest.toml": "[profile.ci.junit]\npath = \"junit.xml\"\n"},
		"npm install && npm run test -- --reporters=default --reporters=jest-junit":                                  {"package.json": `{"scripts": {"test": "jest"}, "devDependencies": {"jest-junit": "16"}}`},
		"yarn install --frozen-lockfile && yarn run test --reporter=default --reporter=junit --outputFile=junit.xml": {"package.json": `{"scripts": {"test": "vitest run"}}`, "yarn.lock": ""},
		"./test.sh": {"test.sh": ""},

		"cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure --output-junit report.xml": {"CMakeLists.txt": ""},
		"echo 'Edit tasks.yaml to run your tests here.'":                                                                     {"README": ""},
	} {
		tree := fstest.MapFS{}
		for name, content := range files {
			tree[name] = &fstest.MapFile{Data: []byte(content)}
		}
		content, _ := Suggest(tree)
		result, err := tasksfile.Parse("tasks.yaml", []byte(content), "default")
		if err != nil || len(result.Warnings) > 0 {
			t.Fatalf("%v %v\n%s", err, result.Warnings, content)
		}
		if first := result.File.Tasks[0]; first.Script+strings.Join(first.Command, " ") != want {
			t.Errorf("%v: got %+v, want %q", files, first, want)
		}
	}
}

func TestTheTestsAreNeverPassedOver(t *testing.T) {
	for _, c := range []struct {
		files map[string]string
		want  []string
	}{
		{map[string]string{"Makefile": "check:\n\tlint\n\ntest:\n\tunit\n"}, []string{"make check", "make test"}},
		{map[string]string{"Makefile": "check:\r\n\tlint\r\nunit test: build\r\n"}, []string{"make check", "make test"}},
		{map[string]string{"Makefile": ".PHONY: test check\ntest ::= 1\ntests::\n"}, []string{"make tests"}},
		{map[string]string{"package.json": `{"scripts": {"build": "tsc"}}`, "Makefile": "test:"}, []string{"make test"}},
		{map[string]string{"package.json": `{"scripts": {"build": "tsc"}}`, "pyproject.toml": ""}, []string{"python3 -m pytest --junitxml=report.xml"}},
		{map[string]string{"Makefile": "check:\n\truff .\n", "pyproject.toml": ""}, []string{"make check", "python3 -m pytest --junitxml=report.xml"}},
		{map[string]string{"Makefile": "check:\n", "package.json": `{"scripts": {"build": "tsc"}}`}, []string{"make check"}},
	} {
		tree := fstest.MapFS{}
		for name, content := range c.files {
			tree[name] = &fstest.MapFile{Data: []byte(content)}
		}
		content, _ := Suggest(tree)
		var got []string
		for _, task := range assert.Must(tasksfile.Parse("tasks.yaml", []byte(content), "default")).File.Tasks {
			got = append(got, task.Script)
		}
		assert.Equal(t, fmt.Sprintf("the commands for %q", c.files), slices.Sorted(slices.Values(got)), c.want)
	}
}
