package scaffold

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/scheduler/scheduler/internal/parse/tasksfile"
)

func TestSuggestionsAreValidAndFitTheProject(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"go test ./...":                {"go.mod": "", "Makefile": "test:"},
		"cargo test":                   {"Cargo.toml": ""},
		"npm ci && npm run test":       {"package.json": `{"scripts": {"test": "jest"}}`, "package-lock.json": ""},
		"npm install && npm run build": {"package.json": `{"scripts": {"test": "echo no test specified", "build": "tsc"}}`},
		"make check":                   {"Makefile": "test := 1\ncheck: all\n", "setup.py": "", "package.json": "{}"},
		"make":                         {"Makefile": "all:\n"},
		"python3 -m pytest":            {"pyproject.toml": "", "Makefile": "docs:"},
		"./mvnw --batch-mode verify":   {"pom.xml": "", "mvnw": ""},
		"gradle --no-daemon check":     {"build.gradle.kts": ""},
		"./test.sh":                    {"test.sh": ""},

		"cmake -S . -B build && cmake --build build && ctest --test-dir build --output-on-failure": {"CMakeLists.txt": ""},
		"echo 'Edit tasks.yaml to run your tests here.'":                                           {"README": ""},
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
