package request

import (
	"github.com/scheduler/scheduler/internal/core/planner/evidence"
	"github.com/scheduler/scheduler/types"
)

// FailedMerge is a failed try job of a change that was merged into its target. It keeps what has gone wrong, because
// the job's request is dropped before the target may have a result to compare that with.
type FailedMerge struct {
	Job      *types.Job
	Failures []evidence.Failure
}

func (r *Request) noteFailedMerge(job *types.Job) {
	if job.Patch.Merge.Commit == "" {
		return
	}
	failed := FailedMerge{Job: job}
	for _, t := range r.Definition(job).Tasks {
		if !t.AllowFailure {
			failed.Failures = append(failed.Failures, evidence.FailuresIn(t, r.Runs(t))...)
		}
	}
	r.set.failedMerges = append(r.set.failedMerges, failed)
}

// TakeFailedMerges returns those that have failed since the last call.
func (s *Set) TakeFailedMerges() []FailedMerge {
	taken := s.failedMerges
	s.failedMerges = nil
	return taken
}
