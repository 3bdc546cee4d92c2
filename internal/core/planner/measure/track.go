package measure

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/level"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

const (
	// confidence is the probability that a step needs before it is named.
	confidence = 0.99
	// commitPrior and windowPrior limit the odds of a step before any run, for one commit and for all of them.
	// The second keeps a search from starting merely because the window is long.
	commitPrior, windowPrior = 0.005, 0.3
	// searchFrom is the probability of a step from which it is searched for.
	searchFrom = 0.5
	// maxBlanks is how many more of a commit's runs may lack the number than have it, before it counts as untestable.
	maxBlanks = 2
)

// attempt is an attempt, with the position of its commit.
type attempt struct {
	*types.Task
	position int
}

// attemptsOf returns a task's attempts in a window, oldest first.
func attemptsOf(repo *window.Repo, name types.TaskName) (all []attempt) {
	for i, c := range repo.Commits() {
		if t := c.Task(name); t != nil && !c.IsRuledOut(t) {
			for _, a := range c.Runs(t).Attempts() {
				all = append(all, attempt{a.Task, i})
			}
		}
	}
	slices.SortFunc(all, func(a, b attempt) int {
		return cmp.Or(cmp.Compare(a.Order.Began, b.Order.Began), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// measuresOf returns the measures that a task has at the newest commit of the main branch that has the task or, failing
// that, at the newest of any branch.
func measuresOf(repo *window.Repo, name types.TaskName) []spec.Measure {
	var newest *spec.Task
	for _, c := range slices.Backward(repo.Commits()) {
		t := c.Task(name)
		if t != nil && c.OnMain {
			return t.Measures
		}
		newest = cmp.Or(newest, t)
	}
	if newest == nil {
		return nil
	}
	return newest.Measures
}

// track is what is known of one measure.
type track struct {
	measure  spec.Measure
	question *level.Question
	// attempts has the attempt of each of the question's runs.
	attempts []types.TaskID
	// warning is that of the newest success.
	warning string

	steps []level.Step
	// rest is the belief about a further step.
	rest *level.Belief
}

// newTrack weighs a measure's numbers. It takes the outcome from one of the earlier tracks if that had the same question.
func newTrack(repo *window.Repo, name types.TaskName, m spec.Measure, attempts []attempt, earlier []*track) *track {
	graph := repo.GraphOf(name)
	q := &level.Question{Graph: graph.Summable(), Unchanged: 1, MinChange: m.MinChange, Confidence: confidence}
	t := &track{measure: m, question: q}
	numbers, blanks := make([]int, graph.Len()), make([]int, graph.Len())
	for _, a := range attempts {
		value, known := m.ValueIn(a.Task)
		if warning := m.In(a.Task).Warning; known || warning != "" {
			t.warning = warning
		}
		if known {
			q.Runs = append(q.Runs, level.Run{Commit: a.position, Value: value, Machine: a.Machine, Casual: a.Purpose != types.PurposeMeasure})
			t.attempts = append(t.attempts, a.ID)
			numbers[a.position]++
		} else if a.Failed() || m.In(a.Task).Warning != "" {
			blanks[a.position]++
		}
	}
	for i, c := range repo.Commits() {
		commit := level.Commit{Parent: -1, CanRun: blanks[i] < maxBlanks+numbers[i] && canRun(c, name, m)}
		if parents := graph.Parents(i); len(parents) > 0 {
			commit.Parent = parents[0]
		}
		q.Commits = append(q.Commits, commit)
	}
	setPriors(q, graph.Remaining())

	for _, old := range earlier {
		if old.measure == m && old.question.Graph == q.Graph && slices.Equal(old.question.Commits, q.Commits) && slices.Equal(old.question.Runs, q.Runs) {
			t.steps, t.rest = old.steps, old.rest
			return t
		}
	}
	t.steps, t.rest = level.Trace(q)
	return t
}

// canRun reports whether a search may run a task at a commit, and would get a measure's number from it.
func canRun(c *window.Commit, name types.TaskName, m spec.Measure) bool {
	t := c.Task(name)
	if t == nil || c.IsRuledOut(t) {
		return false
	}
	c, t = c.SearchSite(t)
	return c.Role != history.Past && !t.HeadOnly && c.Priority(t) > 0 && c.RouteTo(t).BlockedBy == nil &&
		slices.ContainsFunc(t.Measures, func(other spec.Measure) bool { return other.Name == m.Name && other.From == m.From })
}

// setPriors gives a prior to the commits that have a number, or can get one, on either side. remaining counts the commits
// that the task's paths do not rule out.
func setPriors(q *level.Question, remaining int) {
	telling := make([]int32, len(q.Commits))
	for _, run := range q.Runs {
		telling[run.Commit] = 1
	}
	var total int32
	for i, c := range q.Commits {
		if c.CanRun {
			telling[i] = 1
		}
		total += telling[i]
	}
	for i, after := range changepoint.SumDescendants(q.Graph, telling) {
		if after > 0 && after < total {
			q.Commits[i].Prior = min(commitPrior, windowPrior/float64(remaining))
		}
	}
}

// seemsToHaveStepped reports whether there is likely to be a step that has not been confirmed.
func (t *track) seemsToHaveStepped() bool { return 1-t.rest.Unchanged >= searchFrom }

// isOpen reports whether more runs can settle such a step. They cannot if it is known to lie where one side cannot run.
func (t *track) isOpen() bool {
	if !t.seemsToHaveStepped() {
		return false
	}
	best := t.rest.Best()
	return best.Confidence < confidence || best.Testable
}
