package testhistory

import (
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// rule needs 12 passes in a row to lift a mute.
var rule = Rule{Above: 0.25, MinCommits: 4}

func TestTheRuleMutes(t *testing.T) {
	for name, c := range map[string]struct {
		history string
		want    bool
	}{
		"above the rate":              {"FP P R P", true},
		"at the rate":                 {"FP P R P P P P P", false},
		"too few commits":             {"FP R P", false},
		"commits without the test":    {"- S FP R P", false},
		"fails only in the suite":     {"FpF FpF FpF FpF P", false},
		"broken and fixed":            {"P Ff Ff P", false},
		"failing at the head":         {"FP R R Ff", false},
		"failed with all other tests": {"MP MP MP P", false},
		"gone":                        {"R R R R -", false},
		"steady again":                {strings.Repeat("R ", 12) + strings.Repeat("P ", 12), false},
	} {
		assert.Equal(t, name, rule.Decide(suiteOf(c.history), cart, Standing{}).Muted, c.want)
	}
	assert.Equal(t, "a single flake", Rule{Above: 0.01, MinCommits: 2}.Decide(suiteOf("R P P"), cart, Standing{}).Muted, false)
	assert.Equal(t, "the reason", rule.Decide(suiteOf("FP P R P"), cart, Standing{}).Reason, "it was flaky at 2 of 4 commits, which is above 25%")
}

func TestTheRuleLiftsAMute(t *testing.T) {
	passes := func(n int) string { return strings.Repeat(" P", n) }
	for history, want := range map[string]string{
		"R" + passes(11):                 "",
		"R" + passes(12):                 "it has passed 12 times in a row",
		"R" + passes(11) + " p S ?":      "",
		"R" + strings.Repeat(" P F", 30): "",
		"R F F F F":                      "",
		"R F F F F f":                    "",
		"F F F F R F":                    "",
		"R F F F F F":                    "it has failed 5 times in a row, so it is broken and not flaky",
		"R F F ? Fp S F F":               "it has failed 5 times in a row, so it is broken and not flaky",
		"R P -":                          "the suite does not have it any more",
		"":                               "the suite does not have it any more",
	} {
		assert.Equal(t, history, rule.Decide(suiteOf(history), cart, Standing{Muted: true}), Decision{Muted: want == "", Reason: want})
	}
}

func TestPassesOnOneBranchDoNotHideABreakOnAnother(t *testing.T) {
	runs, layout := runsOf("R R R R FF P FF P F P")
	layout.Branches = [][]types.CommitID{{"c9", "c7", "c5", "c3", "c2", "c1", "c0"}, {"c8", "c6", "c4", "c3", "c2", "c1", "c0"}}
	for _, muted := range []bool{true, false} {
		assert.Equal(t, "muted", rule.Decide(NewSuite(runs, layout), cart, Standing{Muted: muted}).Muted, false)
	}
}

func TestAfterALiftOnlyNewCommitsCount(t *testing.T) {
	lifted := Standing{CountFrom: start.Add(3*time.Hour + 30*time.Minute)}
	assert.Equal(t, "at once", rule.Decide(suiteOf("R R R R P"), cart, lifted).Muted, false)
	assert.Equal(t, "after new flakes", rule.Decide(suiteOf("R R R R P R R P"), cart, lifted).Muted, true)
}

func TestSteadyRuns(t *testing.T) {
	for above, want := range map[float64]int{0.001: 100, 0.05: 60, 0.5: 20} {
		assert.Equal(t, "runs", Rule{Above: above, MinCommits: 20}.SteadyRuns(), want)
	}
}
