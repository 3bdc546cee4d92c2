package measure

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/core/level"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// State says what is being done about a measure.
type State string

const (
	// Steady means that there is no sign of a step, apart from the confirmed ones.
	Steady State = "steady"
	// Searching means that the number seems to have stepped, and that idle machines look for the commit.
	Searching State = "searching"
	// Unconfirmed means that it seems to have stepped, but that the budget is spent, or the commits cannot run.
	Unconfirmed State = "unconfirmed"
)

// Step is a confirmed change of a number's level. Its JSON is part of a webhook's body.
type Step struct {
	Repo    types.Repo          `json:"repo"`
	Task    types.TaskName      `json:"task"`
	Measure types.MeasureName   `json:"measure"`
	From    types.MeasureSource `json:"from"`
	// Commits is one commit, or several that no run can tell apart, oldest first.
	Commits    []types.CommitID `json:"commits"`
	Confidence float64          `json:"confidence"`
	// Before and After are the medians of the pairs of runs that have confirmed the step, on one machine.
	Before  float64         `json:"before"`
	After   float64         `json:"after"`
	Pairs   int             `json:"pairs"`
	Machine types.MachineID `json:"machine"`
}

// Commit returns the newest of the step's commits.
func (s *Step) Commit() types.CommitID { return s.Commits[len(s.Commits)-1] }

// Headline describes the step in a sentence without a full stop.
func (s *Step) Headline() string {
	place := "commit " + s.Commit().Short()
	if len(s.Commits) > 1 {
		place = fmt.Sprintf("one of %d commits up to %s", len(s.Commits), s.Commit().Short())
	}
	return fmt.Sprintf("%s of %s %s at %s", s.Measure, s.Task, spec.DescribeStep(s.From, s.Before, s.After), place)
}

// Report is how one measure of one task stands.
type Report struct {
	Repo types.Repo
	Task types.TaskName
	spec.Measure
	State State
	// Spent is how much of its Budget the task has used.
	Spent int
	// Warning says why the newest success has given no number, if it has not.
	Warning string
	// Steps are in the order of their commits.
	Steps []Step
	// Points are in the order of their commits, and then of their runs.
	Points []Point
}

// Point is one number that was measured.
type Point struct {
	Commit  types.CommitID
	OnMain  bool
	Attempt types.TaskID
	Value   float64
	Machine types.MachineID
	// OfSearch is set if the run was made in order to find a step.
	OfSearch bool
}

// Steps returns the confirmed steps, by repository, task, measure and commit.
func (w *Watcher) Steps() (steps []Step) {
	for _, s := range w.sorted(func(*series) bool { return true }) {
		for _, t := range s.tracks {
			steps = append(steps, s.stepsOf(t)...)
		}
	}
	return steps
}

func (s *series) stepsOf(t *track) (steps []Step) {
	for _, found := range slices.SortedFunc(slices.Values(t.steps), func(a, b level.Step) int { return a.Commits[0] - b.Commits[0] }) {
		step := Step{
			Repo: s.key.Repo().Name(), Task: s.key.Name(), Measure: t.measure.Name, From: t.measure.From,
			Confidence: found.Confidence, Before: found.Before, After: found.After, Pairs: found.Pairs, Machine: found.Machine,
		}
		for _, position := range found.Commits {
			step.Commits = append(step.Commits, s.repo.Commits()[position].ID)
		}
		steps = append(steps, step)
	}
	return steps
}

// Reports returns how all measures stand, by repository, task and name.
func (w *Watcher) Reports() (reports []Report) {
	for _, s := range w.sorted(func(*series) bool { return true }) {
		for _, t := range s.tracks {
			r := Report{
				Repo: s.key.Repo().Name(), Task: s.key.Name(), Measure: t.measure, State: Steady,
				Spent: s.spent, Warning: t.warning, Steps: s.stepsOf(t), Points: s.pointsOf(t),
			}
			if t.isOpen() && (s.spent < Budget || s.underWay != nil) {
				r.State = Searching
			} else if t.seemsToHaveStepped() {
				r.State = Unconfirmed
			}
			reports = append(reports, r)
		}
	}
	return reports
}

func (s *series) pointsOf(t *track) (points []Point) {
	runs, order := t.question.Runs, make([]int, len(t.attempts))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(runs[i].Commit-runs[j].Commit, i-j) })
	for _, i := range order {
		run, c := runs[i], s.repo.Commits()[runs[i].Commit]
		points = append(points, Point{Commit: c.ID, OnMain: c.OnMain, Attempt: t.attempts[i], Value: run.Value, Machine: run.Machine, OfSearch: !run.Casual})
	}
	return points
}
