package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/testing/slow"
	"github.com/scheduler/scheduler/types"
)

// lineOf returns the text of a scenario with the tasks a and b, and commits c0, c1 and so on that all arrive in the first round.
func lineOf(commits, rounds int, fields string) []byte {
	var listed, ids []string
	for i := range commits {
		parents := strings.Join(ids[max(0, i-1):], "")
		ids = append(ids, fmt.Sprintf("%q", commitID(i)))
		listed = append(listed, fmt.Sprintf(`{"id": %s, "time": "2025-01-15T11:00:00Z", "parents": [%s]}`, ids[i], parents))
	}
	return fmt.Appendf(nil, `{%s, "now": "2025-01-15T12:00:00Z", "machines": [{"id": "m1"}, {"id": "m2"}], "commits": [%s],
		"tasks_json": {"tasks": {"a": {"command": ["true"]}, "b": {"command": ["true"]}}},
		"rounds": [{"new_commits": [%s], "branches": {"main": %s}}%s]}`,
		fields, strings.Join(listed, ","), strings.Join(ids, ","), ids[commits-1], strings.Repeat(",{}", rounds-1))
}

func mustParse(t *testing.T, data []byte) *Scenario {
	t.Helper()
	s, err := Parse("scenario.json", data)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestRunsFailAtTheirFlakeRate(t *testing.T) {
	withSeed := func(seed int) *Outcome {
		return mustReplay(t, mustParse(t, lineOf(250, 300, fmt.Sprintf(`"flake_rates": {"a": 0.25}, "seed": %d`, seed))))
	}
	outcome := withSeed(1)
	runs, failures := map[types.TaskName]float64{}, map[types.TaskName]float64{}
	for _, task := range outcome.Tasks {
		runs[task.Name]++
		if task.Status == types.TaskFailure {
			failures[task.Name]++
		}
	}
	if rate := failures["a"] / runs["a"]; rate < 0.17 || rate > 0.33 || failures["b"] > 0 {
		t.Errorf("failures %v in runs %v, want a quarter of a's and none of b's", failures, runs)
	}
	if !cmp.Equal(outcome, withSeed(1)) || cmp.Equal(outcome, withSeed(2)) {
		t.Error("want the same outcome for the same seed, and another for another")
	}
}

func TestBadFlakeRatesAndSeedsAreRefused(t *testing.T) {
	for fields, want := range map[string]string{
		`"flake_rates": {"a": 1.5}`:  "the flake rate of a must be from 0 to 1",
		`"flake_rates": {"a": -0.1}`: "the flake rate of a must be from 0 to 1",
		`"flake_rates": {"x": 0.5}`:  `flake_rates names the task "x", which no commit has`,
		`"seed": 0.5`:                "seed must be a whole number",
	} {
		if _, err := Parse("scenario.json", lineOf(1, 1, fields)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}

func TestCulpritIsAnnouncedOnceAndStaysSoWhenRetracted(t *testing.T) {
	s := mustParse(t, lineOf(2, 30, `"culprit_search": true`))
	for i := range s.Rounds[:29] {
		s.Rounds[i].Results = Results{"a@c1": types.TaskFailure}
	}
	s.Rounds[29].Jobs = []*types.Job{{ID: "again", Name: "a", Kind: types.JobForced, Isolated: true, Status: types.JobInProgress}}
	s.Rounds[29].Jobs[0].Commit = "c1"
	outcome := mustReplay(t, s)
	lastRun := slices.IndexFunc(outcome.Rounds, func(round []Triggered) bool {
		return !slices.ContainsFunc(round, func(t Triggered) bool { return t.Name == "a" })
	})
	want := []Announcement{{Round: lastRun, Task: "a", Kind: planner.CulpritCommit, Commits: []types.CommitID{"c1"}}}
	if diff := cmp.Diff(want, outcome.Announced); diff != "" || len(outcome.Culprits) > 0 {
		t.Errorf("culprits at the end: %v; announced (-want +got):\n%s", outcome.Culprits, diff)
	}
}

func TestFewAnnouncedCommitsAreInnocentInAFlakyWeek(t *testing.T) {
	slow.Test(t)
	var announced, innocent, breaks, named int
	for seed := 1; seed <= 10; seed++ {
		w := generatedWeek(t, "flaky", seed)
		outcome := mustReplay(t, w.Scenario)
		found := map[planted]bool{}
		for _, a := range outcome.Announced {
			if a.Kind == planner.CulpritBeforeWindow {
				continue // It names nobody.
			}
			for _, commit := range a.Commits {
				announced++
				if i := slices.IndexFunc(w.Planted, func(b planted) bool { return b.Name == a.Task && b.Commit == commit }); i >= 0 {
					found[w.Planted[i]] = true
				} else {
					innocent++
					t.Logf("seed %d, round %d: %s is innocent of breaking %s", seed, a.Round, commit, a.Task)
				}
			}
		}
		for _, b := range w.Planted {
			if !found[b] {
				t.Logf("seed %d: %s broke %s until %s, and was not named", seed, b.Commit, b.Name, b.FixedBy)
			}
		}
		breaks += len(w.Planted)
		named += len(found)
	}
	t.Logf("%d of %d announced commits are innocent; %d of %d breaks are named", innocent, announced, named, breaks)
	if innocent*50 >= announced || named*20 < breaks*19 {
		t.Error("want under 2% of the announced commits innocent, and at least 95% of the breaks named")
	}
}
