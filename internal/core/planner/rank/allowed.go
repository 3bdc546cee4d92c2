package rank

import (
	"github.com/scheduler/scheduler/internal/core/planner/score"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
)

// searchGain returns the gain of a run that a search wants. The search for a failure that is allowed gets only idle
// machines. That is not so while some head must pass the task, because the break may then be a real one.
func searchGain(repo *window.Repo, t *spec.Task, gain float64) float64 {
	if !t.AllowFailure {
		return gain
	}
	for _, c := range repo.Commits() {
		if !c.Head {
			continue
		}
		if there := c.Task(t.Name); there != nil && !there.AllowFailure {
			return gain
		}
	}
	return min(gain, score.IdleGain)
}
