// Package samples finds the real tasks files and commit graphs that some tests read.
// They belong to other projects, and so are not kept in this repository.
package samples

import (
	"os"
	"path/filepath"
	"testing"
)

// Path returns the path of a sample.
//
// The samples are in the folder that $SCHEDULER_SAMPLES names, or else in a folder beside the checkout. If the
// variable is unset and there is no such folder, the test is skipped. Otherwise a missing sample fails the test.
func Path(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("SCHEDULER_SAMPLES")
	if dir == "" {
		dir = filepath.Join(filepath.Dir(moduleRoot(t)), "shared", "data")
		if _, err := os.Stat(dir); err != nil {
			t.Skip("no third-party samples here; set SCHEDULER_SAMPLES to their folder")
		}
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("find the sample %s: %v", name, err)
	}
	return path
}

// moduleRoot returns the nearest folder with a go.mod, at or above the one in which the test runs.
// The path of this source file cannot tell, because -trimpath replaces it with the import path.
func moduleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}
