package search

import (
	"fmt"
	"math"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Evidence says how sure the search is of a place, and which results lie on either side of it.
type Evidence struct {
	// Confidence is the probability that the change is at that place.
	Confidence float64            `json:"confidence"`
	Before     changepoint.Counts `json:"before"`
	After      changepoint.Counts `json:"after"`
}

// evidenceOf rounds the confidence down, so that it never claims more than is known, or certainty.
func evidenceOf(answer changepoint.Answer, confidence float64) Evidence {
	const steps = 10_000
	return Evidence{Confidence: min(math.Floor(confidence*steps), steps-1) / steps, Before: answer.Before, After: answer.After}
}

// Results gives the results in words, as in "it failed 5 of 5 runs from there on, and 0 of 61 before".
func (e Evidence) Results() string {
	return fmt.Sprintf("it failed %d of %d runs from there on, and %d of %d before", e.After.Failures, e.After.Runs(), e.Before.Failures, e.Before.Runs())
}

// Percent gives the confidence as in "99.6%". It rounds down, and so never says 100%.
func (e Evidence) Percent() string {
	return fmt.Sprintf("%.1f%%", math.Floor(e.Confidence*1000+1e-9)/10)
}

// Sentence gives the confidence and the results.
func (e Evidence) Sentence() string {
	return fmt.Sprintf("This is %s sure: %s.", e.Percent(), e.Results())
}

// Suspect is the state of a search that has not named a commit yet.
type Suspect struct {
	Repo types.Repo     `json:"repo"`
	Task types.TaskName `json:"task"`
	// Tests is as in a Culprit.
	Tests []types.TestName `json:"tests,omitempty"`
	// Commit is the oldest commit that is known to fail.
	Commit types.CommitID `json:"commit"`
	// Range counts that commit and the ones before it that may still be the cause.
	Range int `json:"range"`
	// Evidence is for the whole range.
	Evidence
	// Stalled is set if the commits before the range have come to fail too, so that the cause is not a commit.
	Stalled bool `json:"stalled,omitempty"`
}

// Sentence says how far the search has come, in words that blame nobody.
func (s Suspect) Sentence() string {
	switch {
	case s.Stalled:
		return "Commits that passed before now fail too, so the cause is not a commit."
	case s.Range > 1:
		return fmt.Sprintf("The search has %d commits left, up to %s: %s.", s.Range, s.Commit.Short(), s.Results())
	case s.Confidence >= Confidence:
		return fmt.Sprintf("%s is a suspect, and is being run again with its parent: %s.", s.Commit.Short(), s.Results())
	}
	return fmt.Sprintf("%s is a suspect, at %s: %s.", s.Commit.Short(), s.Percent(), s.Results())
}

// DescribeSubject names a task for people, or some of its tests if there are any.
func DescribeSubject(task types.TaskName, tests []types.TestName) string {
	if len(tests) == 0 {
		return string(task)
	}
	return testresult.Describe(tests) + " in " + string(task)
}
