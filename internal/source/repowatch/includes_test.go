package repowatch

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

func TestEachCommitHasItsOwnIncludesAndAgreesWithTheDisk(t *testing.T) {
	f := newFixture(t, Options{Window: Window{Commits: 20}})
	describe := func(file *TasksFile) string {
		if file.Err != nil {
			place, _, _ := strings.Cut(strings.TrimPrefix(file.Err.Error(), f.Dir+"/"), ": ")
			return "broken at " + place
		}
		var scripts []string
		for _, task := range file.File.Tasks {
			scripts = append(scripts, task.Script)
		}
		return strings.Join(scripts, " ")
	}
	commit := func(files gittest.Files, want string) *TasksFile {
		t.Helper()
		head := f.Commit("change", files)
		file := f.poll().Files[head]
		assert.Equal(t, "the commit", describe(file), want)
		assert.Equal(t, "the working copy", describe(assert.Must(ReadWorkingCopy(f.Dir, ""))), want)
		return file
	}
	task := func(name, script string) string { return fmt.Sprintf("tasks: {%s: {script: %s}}", name, script) }
	link := func(name, target string) {
		if err := os.Symlink(target, filepath.Join(f.Dir, name)); err != nil {
			t.Fatal(err)
		}
	}

	commit(gittest.Files{"tasks.yaml": "include: [a.yaml, 'ci/**/*.yaml', 'linked/*.yaml']"}, "broken at tasks.yaml:1")
	first := commit(gittest.Files{"a.yaml": task("a", "a1")}, "a1")
	assert.Equal(t, "an unrelated change shares the file", commit(gittest.Files{"ci/notes": ""}, "a1") == first, true)
	commit(gittest.Files{"a.yaml": task("a", "a2")}, "a2")
	assert.Equal(t, "a revert shares the file", commit(gittest.Files{"a.yaml": task("a", "a1")}, "a1") == first, true)
	commit(gittest.Files{"ci/x y/b.yaml": task("b", "b1")}, "a1 b1")
	commit(gittest.Files{"ci/x y/b.yaml": "\n\nwrong: key"}, "broken at ci/x y/b.yaml:3")

	link("linked", "real")
	link("ci/d.yaml", "../d.txt")
	link("ci/loop", "..")
	commit(gittest.Files{"ci/x y/b.yaml": "", "real/c.yaml": task("c", "c1"), "d.txt": task("d", "d1")}, "a1 c1 d1")
	commit(gittest.Files{"d.txt": task("d", "d2")}, "a1 c1 d2")

	outside := t.TempDir()
	gittest.WriteFiles(t, outside, gittest.Files{"e.yaml": task("e", "e1")})
	link("ci/e.yaml", filepath.Join(outside, "e.yaml"))
	commit(gittest.Files{"other": ""}, "broken at tasks.yaml:1")
}
