package cas_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

func TestOutputsByPattern(t *testing.T) {
	store, outside, dir := cas.New(t.TempDir()), t.TempDir(), t.TempDir()
	gittest.WriteFiles(t, outside, gittest.Files{"other.png": "not the task's"})
	gittest.WriteFiles(t, dir, gittest.Files{"a.png": "a", "out/b.png": "b", "out/tmp/c.o": "c", "out/app": "app", "!odd": "odd", "odd": "even"})
	for link, target := range map[string]string{"away": outside, "latest": "out", "loop": ".", "out/object": "tmp/c.o"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	task := cas.TaskFolder{Dir: dir, IsInput: func(string) bool { return false }, Confined: true}
	collect := func(outputs cas.Outputs) gittest.Files {
		to := t.TempDir()
		if err := store.Materialize(t.Context(), assert.Must(store.CollectMatching(t.Context(), task, outputs)), to); err != nil {
			t.Fatal(err)
		}
		return gittest.ReadFiles(t, to)
	}
	for patterns, want := range map[string]string{
		"**/*.png":           "a.png out/b.png",
		"away/* */other.png": "",
		"latest/*.png":       "latest/b.png",
		"**/loop/a.*":        "loop/a.png",
		"nothing/*":          "",
	} {
		found := collect(cas.Outputs{Patterns: strings.Fields(patterns)})
		assert.Equal(t, patterns, strings.Join(slices.Sorted(maps.Keys(found)), " "), want)
	}
	// The link to an excluded file would dangle, so it becomes a copy.
	found := collect(cas.Outputs{Paths: []string{"out", "odd", "absent"}, Excludes: []string{"**/*.o", "out/*.png", "odd"}})
	assert.Equal(t, "with exclusions", found, gittest.Files{"out/app": "app", "out/object": "c", "odd": "even", "!odd": "odd"})

	_, err := store.CollectMatching(t.Context(), task, cas.Outputs{Paths: []string{"away/other.png"}})
	assert.Error(t, "a confined task's path through a link", err, "leads out of the task's folder")
}

// The link outside is where another task could switch the way between the check and the copy.
func TestAConfinedTasksOutputsNeverPassThroughAnotherFolder(t *testing.T) {
	store, dir, other := cas.New(t.TempDir()), t.TempDir(), t.TempDir()
	gittest.WriteFiles(t, dir, gittest.Files{"own/token": "harmless"})
	assert.Equal(t, "linking back", os.Symlink(filepath.Join(dir, "own"), filepath.Join(other, "hop")), nil)
	assert.Equal(t, "linking out", os.Symlink(assert.Must(filepath.Rel(dir, filepath.Join(other, "hop"))), filepath.Join(dir, "out")), nil)
	task := cas.TaskFolder{Dir: dir, IsInput: func(string) bool { return false }, Confined: true}
	_, err := store.CollectMatching(t.Context(), task, cas.Outputs{Paths: []string{"out/token"}})
	assert.Error(t, "a path", err, "leads out of the task's folder")
	assert.Equal(t, "a pattern finds nothing", assert.Must(store.CollectMatching(t.Context(), task, cas.Outputs{Patterns: []string{"out/*"}})).IsEmpty(), true)
}
