package report

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestTheFirstFailureIsShownUnlessTheTailHasIt(t *testing.T) {
	passes := func(count int) []string { return slices.Repeat([]string{"ok"}, count) }
	excerptOf := func(lines ...[]string) []string {
		path := filepath.Join(t.TempDir(), "log")
		assert.Equal(t, "writing", os.WriteFile(path, []byte(strings.Join(slices.Concat(lines...), "\r\n")+"\r\n"), 0o600), nil)
		return firstFailure(path)
	}
	for _, line := range []string{
		"--- FAIL: TestTotal (0.00s)", "cart/cart.go:12:3: undefined: total", "_____ test_total _____", "not ok 7 - total", "  ● cart › adds up",
		"---- cart::total stdout ----", "CartTest.total -- Time elapsed: 0.01 s <<< FAILURE!", "CartTest > total() FAILED", "cart.c:3:1: error: expected",
	} {
		failure := []string{line, "want 900"}
		assert.Equal(t, line, excerptOf(passes(50), failure, passes(50)), slices.Concat(passes(3), failure, passes(8)))
	}
	failure := []string{"--- FAIL: TestTotal"}
	assert.Equal(t, "in colour", excerptOf([]string{"\x1b[31m" + failure[0] + "\x1b[0m"}, passes(15)), failure)
	assert.Equal(t, "after a very long line", len(excerptOf([]string{strings.Repeat("x", 1<<20)}, failure, passes(15))), 2)
	assert.Equal(t, "before a very long line", excerptOf(failure, []string{strings.Repeat("x", tailBytes)})[0], failure[0])
	assert.Equal(t, "in the tail", excerptOf(passes(50), failure, passes(14)), nil)
	assert.Equal(t, "without a failure", excerptOf([]string{"0 errors, none FAILED here"}, passes(50)), nil)
}

func TestAnExcerptHasTheLastVersionOfALine(t *testing.T) {
	for _, line := range []string{"10%\rdone\r\n", "10%\x1b[2K\x1b[1Gdone\n", "\x1b[31mdone\r\x1b[0m\n"} {
		assert.Equal(t, "the line", printableLine(line), "done")
	}
}
