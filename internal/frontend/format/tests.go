package format

import (
	"fmt"
	"strings"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/types"
)

// PassedByMute reports whether a whole run is a success only because its failed tests were muted.
func PassedByMute(t *pb.Task) bool {
	return t.Status == string(types.TaskSuccess) && !t.Partial && len(t.Tests.GetMuted()) > 0
}

// TestCounts says how many of an attempt's tests passed, failed and were skipped.
func TestCounts(s *pb.TestSummary) string {
	parts := []string{fmt.Sprintf("%d passed", s.Passed)}
	if s.Flaky > 0 {
		parts[0] += fmt.Sprintf(" (%d on a repeat)", s.Flaky)
	}
	if len(s.Muted) > 0 {
		parts = append(parts, fmt.Sprintf("%d failed (%d muted)", s.Failed, len(s.Muted)))
	} else if s.Failed > 0 {
		parts = append(parts, fmt.Sprintf("%d failed", s.Failed))
	}
	if s.Skipped > 0 {
		parts = append(parts, fmt.Sprintf("%d skipped", s.Skipped))
	}
	return strings.Join(parts, ", ")
}

// FlakeRate writes a test's flake rate with the numbers that it comes from.
func FlakeRate(t *pb.Test) string {
	return fmt.Sprintf("%.3g%% (%d of %s)", 100*t.FlakeRate, t.FlakyCommits, Count(int(t.Commits), "commit"))
}

// TestSeconds writes the duration of a test, which is often less than a second.
func TestSeconds(seconds float64) string {
	return PreciseElapsed(time.Duration(seconds * float64(time.Second)))
}

// TestRun describes one run of a test, as in "passed alone in 20ms".
func TestRun(run *pb.TestRun) string {
	text := run.Status
	switch run.Status {
	case "flaky":
		text = "passed on a repeat"
	case "subtest_failed":
		text = "a subtest failed"
	}
	if run.Partial {
		text += " alone"
	}
	if run.Muted {
		text += " (muted)"
	}
	if run.Seconds != nil {
		text += " in " + TestSeconds(*run.Seconds)
	}
	return text
}

// MuteExpiry says when a mute ends.
func MuteExpiry(m *pb.Mute) string {
	if m.Expires == nil {
		return "when it is steady"
	}
	return Ago(m.Expires.AsTime())
}
