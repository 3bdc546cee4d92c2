package planner

import (
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/request"
	"github.com/scheduler/scheduler/types"
)

// A change that is tried merged into its target inherits the target's failures. This file marks the jobs that have
// failed only in such ways. They stay failed, because the change may have a fault of its own behind the target's.

const (
	// maxUnmarked and maxUnmarkedAge bound the failed jobs that are compared with their targets' later results.
	maxUnmarked    = 1000
	maxUnmarkedAge = 6 * time.Hour
)

// CompareNewFailures marks the try jobs that have just failed, if their targets fail too. Call it before TakeChanges,
// which has those jobs.
func (p *Planner) CompareNewFailures() {
	for _, failed := range p.requests.TakeFailedMerges() {
		if !p.markIfTargetFails(failed) {
			p.unmarked = append(p.unmarked, failed)
		}
	}
	p.unmarked = p.unmarked[max(0, len(p.unmarked)-maxUnmarked):]
}

// CompareOlderFailures marks the try jobs whose targets have been found to fail only after them. It returns those
// jobs, which are not among the changes, for the caller to store. A new planner knows no such jobs.
func (p *Planner) CompareOlderFailures(now time.Time) (marked []*types.Job) {
	p.unmarked = slices.DeleteFunc(p.unmarked, func(failed request.FailedMerge) bool {
		if now.Sub(failed.Job.Finished) > maxUnmarkedAge {
			return true
		}
		if !p.markIfTargetFails(failed) {
			return false
		}
		marked = append(marked, failed.Job)
		return true
	})
	return marked
}

func (p *Planner) markIfTargetFails(failed request.FailedMerge) bool {
	job, merge := failed.Job, failed.Job.Patch.Merge
	repo := p.windows.Repo(job.Repo)
	onto := repo.Commit(merge.Onto)
	if onto == nil || len(failed.Failures) == 0 {
		return false
	}
	var shownAt types.CommitID
	for _, failure := range failed.Failures {
		shared := failure.SharedWith(repo, onto)
		if shared == nil {
			return false
		}
		shownAt = shared.ID
	}
	note := "not the change's failure: " + strings.TrimPrefix(string(merge.Into), "refs/heads/") + " has it too, at " + shownAt.Short()
	if job.Detail != "" {
		note = job.Detail + "; " + note
	}
	job.AlsoFailsAt, job.Detail = shownAt, note
	return true
}
