package format

import (
	"fmt"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// weighed is a message that has a confidence, and the results on both sides of a change.
type weighed interface {
	GetConfidence() float64
	GetBefore() *pb.RunCounts
	GetAfter() *pb.RunCounts
}

func evidenceOf(w weighed) planner.Weighing {
	counts := func(c *pb.RunCounts) changepoint.Counts {
		return changepoint.Counts{Passes: c.GetPasses(), Failures: c.GetFailures()}
	}
	return planner.Weighing{Confidence: w.GetConfidence(), Before: counts(w.GetBefore()), After: counts(w.GetAfter())}
}

// Evidence gives the confidence of a culprit or a shift, and the results behind it, in one sentence.
func Evidence(w weighed) string { return evidenceOf(w).Sentence() }

// Confidence gives the confidence of a culprit or a shift as a percentage.
func Confidence(w weighed) string { return evidenceOf(w).Percent() }

// Suspicion says how far a search has come.
func Suspicion(s *pb.Suspect) string {
	return planner.Suspect{Commit: types.CommitID(s.Commit), Range: int(s.Range), Evidence: evidenceOf(s), Stalled: s.Stalled}.Sentence()
}

// Shift says in a few words what has become flaky, and with which commit.
func Shift(s *pb.Shift) string {
	cause := types.CommitID(s.Commits[len(s.Commits)-1]).Short()
	if len(s.Commits) > 1 {
		cause = fmt.Sprintf("one of %d commits up to %s", len(s.Commits), cause)
	}
	return Failing(&pb.Failure{Task: s.Task, Tests: s.Tests}) + " became flaky with " + cause
}
