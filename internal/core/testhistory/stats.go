package testhistory

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Stats sums up the history of one test.
type Stats struct {
	Name types.TestName
	// Outcome is the newest known one on the main branch. It is empty if there is none.
	Outcome Outcome
	// FailingSince is the oldest commit of the series of failures that a failing test is in.
	FailingSince types.CommitID
	// LastFailure is the run in which the test last failed. For a failing test it is one on the main branch.
	LastFailure types.TaskID
	// Commits counts the commits with a result, and FlakyCommits the flaky ones among them.
	Commits, FlakyCommits int
	// Runs counts the test's passes and failures.
	Runs, Failures int
	// FlakeCost is the time of the attempts that were repeated at the flaky commits.
	FlakeCost time.Duration
	// Mean is the test's mean duration. Suite.Stats leaves it zero, because durations are read separately.
	Mean                time.Duration
	FirstSeen, LastSeen Sighting
}

// Sighting is a run whose report lists a test.
type Sighting struct {
	Commit types.CommitID
	Time   time.Time
}

// FlakeRate returns the share of the commits at which the test was flaky.
func (s Stats) FlakeRate() float64 { return float64(s.FlakyCommits) / float64(max(1, s.Commits)) }

// RunCost estimates the time that all runs of the test took.
func (s Stats) RunCost() time.Duration { return s.Mean * time.Duration(s.Runs) }

// Stats sums up a test's history.
func (s *Suite) Stats(name types.TestName) Stats {
	outcomes := s.Outcomes(name)
	stats := Stats{Name: name, Outcome: s.newestOnMain(outcomes)}
	for i := range slices.Backward(s.Commits) {
		stats.add(&s.Commits[i], outcomes[i])
	}
	if !stats.Outcome.IsFailing() {
		return stats
	}
	// A commit that lacks or skips the test has not passed it, and so does not end the series.
	for _, i := range s.branches[0] {
		if !outcomes[i].HasResult() {
			continue
		}
		if !outcomes[i].IsFailing() {
			break
		}
		if stats.FailingSince == "" {
			newest := Stats{Name: name}
			newest.add(&s.Commits[i], outcomes[i])
			stats.LastFailure = newest.LastFailure
		}
		stats.FailingSince = s.Commits[i].ID
	}
	return stats
}

// add counts a commit that is newer than all that were added before.
func (s *Stats) add(c *Commit, outcome Outcome) {
	if outcome.HasResult() {
		s.Commits++
	}
	if outcome == Flaky {
		s.FlakyCommits++
	}
	isRepeat := false
	for i := range c.Runs {
		run := &c.Runs[i]
		status := run.Status(s.Name)
		if status == testresult.Absent {
			continue
		}
		s.LastSeen = Sighting{c.ID, run.Created}
		if s.FirstSeen.Commit == "" {
			s.FirstSeen = s.LastSeen
		}
		if status == testresult.Skipped {
			continue
		}
		s.Runs++
		if status == testresult.Failed {
			s.Failures++
		}
		if status == testresult.Failed || status == testresult.Flaky {
			s.LastFailure = run.ID
		}
		if isRepeat && outcome == Flaky {
			s.FlakeCost += run.Took
		}
		isRepeat = true
	}
}
