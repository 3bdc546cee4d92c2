package testhistory

import (
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Outcome sums up the results of one test at one commit. The values are those of the API.
type Outcome string

const (
	// Passed means that the test passed, and never failed.
	Passed Outcome = "passed"
	// Failed means that it failed, and never passed.
	Failed Outcome = "failed"
	// Flaky means that it both passed and failed under the same conditions.
	Flaky Outcome = "flaky"
	// FailedInSuite means that it failed in whole runs, and passed in partial ones.
	FailedInSuite Outcome = "failed_in_suite"
	// FailedAlone means that it passed in whole runs, and failed in partial ones.
	FailedAlone Outcome = "failed_alone"
	// Skipped means that a report lists it, but it did not run.
	Skipped Outcome = "skipped"
	// Absent means that the whole suite ran, and does not have it.
	Absent Outcome = "absent"
	// Unknown means that the runs do not tell, as when the test's shard has not run.
	Unknown Outcome = "unknown"
)

// IsFailing reports whether the test makes its suite fail, unless it is muted.
func (o Outcome) IsFailing() bool { return o == Failed || o == FailedInSuite }

// HasResult reports whether the test has passed or failed.
func (o Outcome) HasResult() bool { return o != Skipped && o != Absent && o != Unknown }

// counts holds a test's results under one set of conditions.
type counts struct {
	passes, failures int
	// ownFailures leaves out the failures in runs that failed as a whole, which say nothing about one test.
	ownFailures int
}

func (c counts) mixed() bool { return c.passes > 0 && c.ownFailures > 0 }

// Outcome returns how a test has done at the commit. It agrees with the planner's package evidence on what is flaky.
func (c *Commit) Outcome(name types.TestName) Outcome {
	var inSuite, alone counts
	var flaked, skipped bool
	for i := range c.Runs {
		run, into := &c.Runs[i], &inSuite
		if run.IsPartial() {
			into = &alone
		}
		switch status := run.Status(name); status {
		case testresult.Skipped:
			skipped = true
		case testresult.Failed:
			into.failures++
			if !run.failedAsAWhole() {
				into.ownFailures++
			}
		case testresult.Passed, testresult.Flaky, testresult.SubtestFailed:
			// A test that fails only through its subtests has no fault of its own.
			into.passes++
			flaked = flaked || status == testresult.Flaky || run.Completes
		}
	}
	switch {
	case flaked || inSuite.mixed() || alone.mixed():
		return Flaky
	case inSuite.passes > 0 && alone.passes == 0 && alone.failures > 0:
		return FailedAlone
	case inSuite.passes == 0 && inSuite.failures > 0 && alone.passes > 0:
		return FailedInSuite
	case inSuite.passes+alone.passes > 0:
		return Passed
	case inSuite.failures+alone.failures > 0:
		return Failed
	case skipped:
		return Skipped
	case c.complete:
		return Absent
	}
	return Unknown
}

// Outcomes returns a test's outcome at each of the suite's Commits.
func (s *Suite) Outcomes(name types.TestName) []Outcome {
	outcomes := make([]Outcome, len(s.Commits))
	for i := range s.Commits {
		outcomes[i] = s.Commits[i].Outcome(name)
	}
	return outcomes
}

// newestOnMain returns the newest known outcome on the main branch, or "" if there is none.
func (s *Suite) newestOnMain(outcomes []Outcome) Outcome {
	for _, i := range s.branches[0] {
		if outcomes[i] != Unknown {
			return outcomes[i]
		}
	}
	return ""
}
