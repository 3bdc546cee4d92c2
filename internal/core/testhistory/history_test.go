package testhistory

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const cart types.TestName = "shop::cart"

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// runsOf turns words into the runs of the commits c0, c1 and so on, which ran an hour apart. Each letter is a run of a
// minute, in which the test cart has this result:
//
//	P, F, S  it passed, failed or was skipped in a whole run; in lower case, in a partial run
//	R        the runner repeated it until it passed
//	U        one of its subtests failed
//	M        it failed together with too many others
//	e        it passed in a partial run that made the task pass
//	x        it failed in a partial run that was asked for another test
//	-        a whole run lacks it
//	?        an incomplete run lacks it
func runsOf(history string) (runs []Run, layout Layout) {
	statuses := map[rune]testresult.Status{
		'P': testresult.Passed, 'F': testresult.Failed, 'S': testresult.Skipped, 'R': testresult.Flaky, 'U': testresult.SubtestFailed,
		'M': testresult.Failed, 'p': testresult.Passed, 'f': testresult.Failed, 'e': testresult.Passed, 'x': testresult.Failed,
	}
	for i, word := range strings.Fields(history) {
		commit := types.CommitID(fmt.Sprint("c", i))
		layout.Commits = append(layout.Commits, commit)
		for j, letter := range word {
			tests := []testresult.Test{{Name: "shop::other", Status: testresult.Passed}}
			if status, has := statuses[letter]; has {
				tests = append(tests, testresult.Test{Name: cart, Status: status})
			}
			for k := 0; letter == 'M' && k < scope.MaxFailedTests; k++ {
				tests = append(tests, testresult.Test{Name: types.TestName(fmt.Sprint("z", k)), Status: testresult.Failed})
			}
			runs = append(runs, Run{
				ID: types.TaskID(fmt.Sprint(commit, ".", j)), Task: "test", Commit: commit, Took: time.Minute, Tests: testresult.SetOf(tests...),
				Created: start.Add(time.Duration(i)*time.Hour + time.Duration(j)*time.Minute), ListsAll: letter != '?', Completes: letter == 'e',
				Only: map[rune][]types.TestName{'p': {cart}, 'f': {cart}, 'e': {cart}, 'x': {"shop::other"}}[letter],
			})
		}
	}
	main := slices.Clone(layout.Commits)
	slices.Reverse(main)
	layout.Branches = [][]types.CommitID{main}
	return runs, layout
}

func suiteOf(history string) *Suite { return NewSuite(runsOf(history)) }

func TestTheOutcomeAtACommit(t *testing.T) {
	for want, words := range map[Outcome]string{
		Passed:        "P PP p U Px MP",
		Failed:        "F Ff f M",
		Flaky:         "FP PF FpP R Fe fp Ffp",
		FailedInSuite: "Fp FpF",
		FailedAlone:   "Pf",
		Skipped:       "S",
		Absent:        "- ?- -x",
		Unknown:       "? x",
	} {
		for word := range strings.FieldsSeq(words) {
			assert.Equal(t, word, suiteOf(word).Commits[0].Outcome(cart), want)
		}
	}
}

func TestStats(t *testing.T) {
	assert.Equal(t, "the sums", suiteOf("- P FpP P Ff - S FpF ?").Stats(cart), Stats{
		Name: cart, Outcome: FailedInSuite, FailingSince: "c4", LastFailure: "c7.2", Commits: 5, FlakyCommits: 1, Runs: 10, Failures: 5,
		FlakeCost: 2 * time.Minute, FirstSeen: Sighting{"c1", start.Add(time.Hour)}, LastSeen: Sighting{"c7", start.Add(7*time.Hour + 2*time.Minute)},
	})
}

func TestCommitsAreInTheOrderOfTheRepositoryAndNotOfTheirRuns(t *testing.T) {
	runs, layout := runsOf("F F P")
	runs[1].Created = start.Add(time.Hour * 24) // It was backfilled.
	assert.Equal(t, "after a fix", NewSuite(runs, layout).Stats(cart).Outcome, Passed)

	runs, layout = runsOf("P F P")
	layout.Branches = [][]types.CommitID{{"c1", "c0"}, {"c2", "c0"}}
	assert.Equal(t, "with a pass on another branch", NewSuite(runs, layout).Stats(cart).Outcome, Failed)
}

func TestATestIsFollowedAcrossShards(t *testing.T) {
	runs, layout := runsOf("F- -F -")
	for i, shard := range []int{1, 2, 1, 2, 1} {
		runs[i].Task = types.TaskName(fmt.Sprintf("test[shard=%d]", shard))
	}
	s := NewSuite(runs, layout)
	assert.Equal(t, "while its shard has not run", s.Outcomes(cart), []Outcome{Unknown, Failed, Failed})
	assert.Equal(t, "failing since", s.Stats(cart).FailingSince, "c0")
	layout.Shards = map[types.CommitID]int{"c2": 1}
	assert.Equal(t, "if the newest commit has one shard", NewSuite(runs, layout).Stats(cart).Outcome, Absent)
}

func TestWhichAttemptsCount(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*types.Task)
		want   bool
	}{
		"a failure":   {func(*types.Task) {}, true},
		"a time-out":  {func(a *types.Task) { a.Status, a.Reason = types.TaskMishap, types.ReasonTimeout }, true},
		"bad machine": {func(a *types.Task) { a.Status, a.Reason = types.TaskMishap, types.ReasonBadMachine }, false},
		"discarded":   {func(a *types.Task) { a.Discarded = true }, false},
		"reused":      {func(a *types.Task) { a.ReusedFrom = "other" }, false},
		"a try job":   {func(a *types.Task) { a.Patch.Ref = "refs/pull/1/head" }, false},
		"no report":   {func(a *types.Task) { a.Tests.Results = "" }, false},
	} {
		attempt := &types.Task{Tests: &types.TestSummary{Results: "set"}, TaskResult: types.TaskResult{Status: types.TaskFailure}}
		c.change(attempt)
		assert.Equal(t, name, Counts(attempt), c.want)
	}
}

func TestNotableTests(t *testing.T) {
	lists := func(history string) [3]int {
		n := suiteOf(history).Notable([]Timing{{cart, time.Second}})
		return [3]int{len(n.Failing), len(n.Flaky), len(n.Slow)}
	}
	assert.Equal(t, "flaky, and then broken", lists("FP F"), [3]int{1, 1, 1})
	assert.Equal(t, "fixed", lists("F P"), [3]int{0, 0, 1})
	assert.Equal(t, "removed", lists("FP F -"), [3]int{0, 0, 0})
}

func TestTheSlowestTestsComeFromRecentWholeRuns(t *testing.T) {
	s := suiteOf("P P P P S FP p")
	var timer Timer
	var timed []types.TaskID
	for i, run := range s.RunsToTime() {
		timed = append(timed, run.ID)
		timer.Add(run, []time.Duration{time.Duration(i) * time.Second, 0})
	}
	assert.Equal(t, "the runs", timed, []types.TaskID{"c5.1", "c4.0", "c3.0", "c2.0", "c1.0"})
	assert.Equal(t, "the means", timer.Slowest(), []Timing{{cart, (0 + 2 + 3 + 4) * time.Second / 4}})
}

func TestSelect(t *testing.T) {
	assert.Equal(t, "a test that has gone", suiteOf("P -").Select("cart"), []types.TestName{cart})
	assert.Equal(t, "a test that only ran unasked", suiteOf("x").Select("cart"), nil)
}
