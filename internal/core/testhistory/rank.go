package testhistory

import (
	"cmp"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

const (
	// TimedRuns is how many recent runs a test's mean duration is taken from.
	TimedRuns = 5
	// maxSlowTests is how many of a suite's slowest tests are ranked.
	maxSlowTests = 100
)

// RunsToTime returns the runs whose durations Slowest needs: the whole runs of the newest commits that have any, until
// there are TimedRuns commits. If shards run at different commits, it goes on until each shard has had a run.
func (s *Suite) RunsToTime() (runs []*Run) {
	commits, timed := 0, map[types.TaskName]bool{}
	complete := false
	for i := range s.Commits {
		before := len(runs)
		for j := range slices.Backward(s.Commits[i].Runs) {
			run := &s.Commits[i].Runs[j]
			repeats := slices.ContainsFunc(runs[before:], func(other *Run) bool { return other.Task == run.Task })
			if !run.IsPartial() && !repeats && (commits < TimedRuns || !complete && !timed[run.Task]) {
				runs, timed[run.Task] = append(runs, run), true
			}
		}
		if len(runs) > before {
			commits++
		}
		complete = complete || s.Commits[i].complete
	}
	return runs
}

// Timing is a test's mean duration.
type Timing struct {
	Name types.TestName
	Mean time.Duration
}

// Timer adds up the durations of some runs. Its zero value is ready for use.
type Timer struct {
	sums map[types.TestName]durationSum
}

type durationSum struct {
	total time.Duration
	runs  int
}

// Add counts a run. It must have one duration for each of the run's Tests, in their order.
func (t *Timer) Add(run *Run, durations []time.Duration) {
	if t.sums == nil {
		t.sums = make(map[types.TestName]durationSum, len(durations))
	}
	for i, test := range run.Tests.All() {
		if test.Status != testresult.Skipped {
			sum := t.sums[test.Name]
			t.sums[test.Name] = durationSum{sum.total + durations[i], sum.runs + 1}
		}
	}
}

// Slowest returns the tests with the highest means, the slowest first. A test that takes no time is not among them.
func (t *Timer) Slowest() (timings []Timing) {
	for name, sum := range t.sums {
		if sum.total > 0 {
			timings = append(timings, Timing{name, sum.total / time.Duration(sum.runs)})
		}
	}
	slices.SortFunc(timings, func(a, b Timing) int { return cmp.Or(cmp.Compare(b.Mean, a.Mean), cmp.Compare(a.Name, b.Name)) })
	return slices.Clone(timings[:min(len(timings), maxSlowTests)])
}

// Notable holds the tests of a suite that deserve attention. A test that has left the main branch is in no list.
type Notable struct{ Failing, Flaky, Slow []Stats }

// Notable returns the suite's failing and flaky tests in order of name, and sums up the slowest ones.
func (s *Suite) Notable(slowest []Timing) (n Notable) {
	for _, name := range s.Unsteady() {
		stats := s.Stats(name)
		if stats.Outcome.IsFailing() {
			n.Failing = append(n.Failing, stats)
		}
		if stats.FlakyCommits > 0 && stats.Outcome != Absent {
			n.Flaky = append(n.Flaky, stats)
		}
	}
	for _, timing := range slowest {
		stats := s.Stats(timing.Name)
		stats.Mean = timing.Mean
		if stats.Outcome != Absent {
			n.Slow = append(n.Slow, stats)
		}
	}
	return n
}
