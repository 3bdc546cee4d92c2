// Package samples finds, for tests, real tasks files and commit graphs that
// belong to other projects and so are not kept in this repository.
package samples

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Path returns the path of a sample, or skips the test if the samples are absent.
// They are looked for in $SCHEDULER_SAMPLES, or else beside the checkout.
func Path(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("SCHEDULER_SAMPLES")
	if dir == "" {
		_, here, _, _ := runtime.Caller(0)
		dir = filepath.Join(filepath.Dir(here), "..", "..", "..", "..", "shared", "data")
	}
	if _, err := os.Stat(dir); err != nil {
		t.Skip("no third-party samples here; set SCHEDULER_SAMPLES to their folder")
	}
	return filepath.Join(dir, name)
}
