package testhistory

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

const (
	// minFlakyCommits keeps a single accident from muting a test, however low the rule's rate is.
	minFlakyCommits = 2
	// brokenRuns is how many whole runs in a row a test must fail, on one branch, to count as broken.
	brokenRuns = 5
	// maxSteadyRuns keeps the passes that lift a mute within what a history holds.
	maxSteadyRuns = 100
)

// Rule mutes the flaky tests of a repository.
//
// A muted failure is not retried, so a muted test has few flaky commits and its flake rate would fall by itself. The rule
// therefore mutes by the flake rate, but lifts a mute by the results of the test's recent whole runs.
type Rule struct {
	// Above is the flake rate that a test must exceed, between 0 and 1.
	Above float64
	// MinCommits is how many commits must have a result of the test.
	MinCommits int
}

// Standing is what has been done about a test before.
type Standing struct {
	// Muted is set if the rule has muted the test.
	Muted bool
	// CountFrom is when its last mute was lifted or, after a person has deleted that, when the rule may look again. Only
	// the commits that first ran afterwards can get it muted anew. It is zero for a test that was never muted.
	CountFrom time.Time
}

// Decision says whether a test should be muted.
type Decision struct {
	Muted bool
	// Reason is for people. It is set only if Muted differs from the test's standing.
	Reason string
}

// Decide applies the rule to one test.
func (r Rule) Decide(s *Suite, name types.TestName, standing Standing) Decision {
	outcomes := s.Outcomes(name)
	objection := r.objection(s, name, outcomes)
	switch {
	case standing.Muted:
		return Decision{Muted: objection == "", Reason: objection}
	case objection != "" || s.newestOnMain(outcomes).IsFailing():
		// A test that fails at the moment may have been broken, and a mute would turn the branch green at once.
		return Decision{}
	}
	var recent Stats
	for i, outcome := range outcomes {
		if outcome.HasResult() && s.Commits[i].Runs[0].Created.After(standing.CountFrom) {
			recent.Commits++
			if outcome == Flaky {
				recent.FlakyCommits++
			}
		}
	}
	if recent.Commits < r.MinCommits || recent.FlakyCommits < minFlakyCommits || recent.FlakeRate() <= r.Above {
		return Decision{}
	}
	return Decision{Muted: true, Reason: fmt.Sprintf("it was flaky at %d of %d commits, which is above %.4g%%", recent.FlakyCommits, recent.Commits, 100*r.Above)}
}

// objection says why a test should not be muted, whatever its flake rate is. It is empty if there is no such reason.
func (r Rule) objection(s *Suite, name types.TestName, outcomes []Outcome) string {
	if !slices.ContainsFunc(outcomes, Outcome.HasResult) || s.newestOnMain(outcomes) == Absent {
		return "the suite does not have it any more"
	}
	// Each branch is judged by itself, or the passes on one would hide that the test is broken on another.
	for _, branch := range s.branches {
		if s.streak(name, branch, true) >= brokenRuns {
			return fmt.Sprintf("it has failed %d times in a row, so it is broken and not flaky", brokenRuns)
		}
	}
	all := make([]int, len(s.Commits))
	for i := range all {
		all[i] = i
	}
	if s.streak(name, all, false) >= r.SteadyRuns() {
		return fmt.Sprintf("it has passed %d times in a row", r.SteadyRuns())
	}
	return ""
}

// SteadyRuns returns how many whole runs in a row a test must pass to count as steady. A test that fails at the rate p
// passes 3/p runs in a row only one time in twenty.
func (r Rule) SteadyRuns() int {
	return min(max(int(math.Round(3/r.Above)), r.MinCommits), maxSteadyRuns)
}

// streak counts how many of a test's newest whole runs at some commits have failed, or have passed at the first try.
func (s *Suite) streak(name types.TestName, commits []int, ofFailures bool) (length int) {
	for _, i := range commits {
		for j := range slices.Backward(s.Commits[i].Runs) {
			run := &s.Commits[i].Runs[j]
			status := run.Status(name)
			if run.IsPartial() || status <= testresult.Skipped || status == testresult.Failed && run.failedAsAWhole() {
				continue
			}
			if status == testresult.Flaky || (status == testresult.Failed) != ofFailures {
				return length
			}
			length++
		}
	}
	return length
}
