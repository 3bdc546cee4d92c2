package notifications

import (
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestAShiftIsRetractedOnlyWhenAnotherTakesItsPlace(t *testing.T) {
	parse := func(text string) []planner.Shift {
		shifts := []planner.Shift{}
		for _, word := range strings.Fields(text) {
			task, commit, _ := strings.Cut(word, "@")
			shifts = append(shifts, planner.Shift{Task: types.TaskName(task), Commits: []types.CommitID{types.CommitID(commit)}})
		}
		return shifts
	}
	for name, c := range map[string]struct{ announced, current, want string }{
		"another commit":              {"a@1", "a@2", "a@1"},
		"a confidence that wavers":    {"a@1", "", ""},
		"another task":                {"a@1", "b@2", ""},
		"a second test of the task":   {"a@1", "a@1 a@2", ""},
		"one of two tests that waver": {"a@1 a@2", "a@2", ""},
	} {
		assert.Equal(t, name, replacedShifts(parse(c.announced), parse(c.current)), parse(c.want))
	}
}
