// Package slow keeps the longest tests out of a plain "go test". CI runs them too.
package slow

import (
	"os"
	"testing"
)

// Test skips a test that takes long, unless SCHEDULER_SLOW_TESTS is set and the flag -short is not.
func Test(t testing.TB) {
	t.Helper()
	if os.Getenv("SCHEDULER_SLOW_TESTS") == "" || testing.Short() {
		t.Skip("it is slow; set SCHEDULER_SLOW_TESTS=1 to run it")
	}
}
