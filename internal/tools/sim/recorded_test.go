package sim

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/scheduler/scheduler/types"
)

// recording is the part of a scenario file that records the decisions of Skia's scheduler.
// Where they varied from run to run, a OneOf field lists each outcome.
type recording struct {
	Rounds []struct {
		Triggered []Triggered   `json:"expect_triggered"`
		OneOf     [][]Triggered `json:"expect_triggered_one_of"`
	} `json:"rounds"`
	Tasks      []Task                     `json:"expect_tasks"`
	TasksOneOf [][]Task                   `json:"expect_tasks_one_of"`
	Jobs       map[string]types.JobStatus `json:"expect_jobs"`
}

func mustReplay(t testing.TB, s *Scenario) *Outcome {
	t.Helper()
	outcome, err := Replay(s, true)
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

// expectOneOf checks that a list equals one of oneOf, in any order. If oneOf is nil, it must equal only.
func expectOneOf[T any](t *testing.T, what string, got, only []T, oneOf [][]T) {
	t.Helper()
	options := cmp.Options{
		cmpopts.SortSlices(func(a, b Triggered) bool { return fmt.Sprint(a.Key) < fmt.Sprint(b.Key) }),
		cmpopts.SortSlices(func(a, b Task) bool { return fmt.Sprint(a.Key) < fmt.Sprint(b.Key) }),
		cmpopts.EquateApprox(0, 1e-6), cmpopts.IgnoreFields(Triggered{}, "Purpose"),
	}
	if oneOf == nil {
		oneOf = [][]T{only}
	}
	if !slices.ContainsFunc(oneOf, func(want []T) bool { return cmp.Equal(want, got, options) }) {
		t.Errorf("%s (-Skia +ours):\n%s", what, cmp.Diff(oneOf[0], got, options))
	}
}

func TestDecidesAsSkiaDid(t *testing.T) {
	paths, err := filepath.Glob("testdata/skia/*.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var want recording
			if err := json.Unmarshal(data, &want); err != nil {
				t.Fatal(err)
			}
			scenario, err := Parse(path, data)
			if err != nil {
				t.Fatal(err)
			}
			got := mustReplay(t, scenario)
			for i, round := range want.Rounds {
				expectOneOf(t, fmt.Sprintf("round %d", i+1), got.Rounds[i], round.Triggered, round.OneOf)
			}
			expectOneOf(t, "tasks", got.Tasks, want.Tasks, want.TasksOneOf)
			if diff := cmp.Diff(want.Jobs, got.Jobs); diff != "" {
				t.Errorf("jobs (-Skia +ours):\n%s", diff)
			}
		})
	}
}
