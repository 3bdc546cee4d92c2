package rank

import (
	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/queue"
	"github.com/scheduler/scheduler/types"
)

// Bisection returns the state of the bisection as of the last Refresh. It is nil if there is no bisection, or no window yet.
func (r *Ranker) Bisection() *bisect.State { return r.bisected }

// bisectionCandidates returns the one run that the bisection wants next of a series, if any.
func (r *Ranker) bisectionCandidates(s *catalog.Series) []*queue.Candidate {
	repo := r.windowOf(s)
	if s.Name() != r.bisection.Task() || len(repo.Commits()) == 0 {
		return nil
	}
	var next *bisect.Run
	r.bisected, next = r.bisection.Examine(repo)
	if next == nil {
		return nil
	}
	c := repo.Commits()[next.Position]
	wanted := run{at: c, task: c.Task(s.Name()), purpose: types.PurposeSearch, score: 1, onlyTests: next.OnlyTests}
	return []*queue.Candidate{r.queues.Rate(wanted.candidate(s))}
}
