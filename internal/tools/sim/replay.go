package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

const repoName types.Repo = "scenario"

// Outcome is what the planner decided in a scenario.
type Outcome struct {
	Rounds [][]Triggered `json:"rounds"`
	Tasks  []Task        `json:"tasks"`
	// Jobs maps "job@commit", or the ID of a forced or try job, to its status.
	Jobs     map[string]types.JobStatus `json:"jobs,omitzero"`
	Culprits []planner.Culprit          `json:"culprits"`
	Flakes   []planner.Flake            `json:"flakes"`
}

// Key names a task.
type Key struct {
	Name    types.TaskName `json:"name"`
	Commit  types.CommitID `json:"commit"`
	Job     types.JobID    `json:"job,omitempty"`
	Attempt int            `json:"attempt"`
}

// Triggered is a task as it was at the end of the round that started it.
type Triggered struct {
	Key
	Blamelist []types.CommitID `json:"blamelist"`
	// ScoredBlamelist is set if a later task of the round took commits from this one.
	ScoredBlamelist []types.CommitID `json:"scored_blamelist,omitempty"`
	Score           float64          `json:"score"`
	Purpose         types.Purpose    `json:"purpose"`
}

// Task is a task as it is after the last round.
type Task struct {
	Key
	Status    types.TaskStatus `json:"status"`
	Blamelist []types.CommitID `json:"blamelist"`
}

type replay struct {
	*Scenario
	planner  *planner.Planner
	now      time.Time
	order    map[types.CommitID]int
	visible  history.Graph
	branches map[string]types.CommitID
	window   []history.Commit
	// announced are the commits whose jobs are in the outcome.
	announced map[types.CommitID]bool

	// These stand in for the store.
	tasks   []*types.Task
	tasksAt map[types.CommitID][]*types.Task
	jobsAt  map[types.CommitID][]*types.Job

	requested []*types.Job
	outcome   Outcome
}

// Replay runs a scenario. Listing the jobs takes memory for each one of every commit.
func Replay(s *Scenario, withJobs bool) (*Outcome, error) {
	r := &replay{
		Scenario: s, now: s.Start, order: map[types.CommitID]int{}, announced: map[types.CommitID]bool{},
		tasksAt: map[types.CommitID][]*types.Task{}, jobsAt: map[types.CommitID][]*types.Job{},
	}
	if withJobs {
		r.outcome.Jobs = map[string]types.JobStatus{}
	}
	ids := 0
	r.planner = planner.New(planner.Settings{
		Decay: s.Decay, Search: s.Search, Backfill: true, FailFast: true,
		NewID: func() types.TaskID { ids++; return types.TaskID(fmt.Sprintf("%09d", ids)) },
	})
	for i, c := range s.Commits {
		r.order[c.ID] = i
	}
	r.outcome.Rounds = make([][]Triggered, len(s.Rounds))
	for i := range s.Rounds {
		var err error
		if r.outcome.Rounds[i], err = r.play(&s.Rounds[i]); err != nil {
			return nil, fmt.Errorf("round %d: %w", i+1, err)
		}
	}
	r.outcome.Tasks = make([]Task, len(r.tasks))
	for i, t := range r.tasks {
		r.outcome.Tasks[i] = Task{Key: r.keyOf(t), Status: t.Status, Blamelist: r.inOrder(t.Blamelist)}
	}
	r.outcome.Culprits, r.outcome.Flakes = r.planner.Culprits(), r.planner.Flakes()
	return &r.outcome, nil
}

func (r *replay) play(round *Round) ([]Triggered, error) {
	r.now = r.now.Add(round.Advance)
	r.moveWindow(round)
	if round.SkipRules != nil {
		if err := r.planner.SetSkipRules(round.SkipRules); err != nil {
			return nil, err
		}
	}
	for _, job := range round.Jobs {
		if err := r.request(*job); err != nil {
			return nil, err
		}
	}
	machines := round.Machines
	if machines == nil {
		machines = r.Machines
	}
	starts := r.planner.Plan(r.now, machines, nil)
	triggered := make([]Triggered, len(starts))
	for i, start := range starts {
		t := start.Task
		r.tasks, r.tasksAt[t.Commit] = append(r.tasks, t), append(r.tasksAt[t.Commit], t)
		triggered[i] = Triggered{
			Key: r.keyOf(t), Blamelist: r.inOrder(t.Blamelist), Score: math.Round(t.Score*1e9) / 1e9, Purpose: t.Purpose,
		}
		if len(start.Scored) != len(t.Blamelist) {
			triggered[i].ScoredBlamelist = r.inOrder(start.Scored)
		}
	}
	for i, start := range starts {
		r.planner.Update(r.now, start.Task.ID, planner.Report{TaskResult: r.resultOf(round, triggered[i].Key)})
	}
	for _, job := range r.planner.TakeChanges().Jobs {
		if job.Version++; job.Version == 1 {
			r.jobsAt[job.Commit] = append(r.jobsAt[job.Commit], job)
		}
		r.noteJob(job)
	}
	return triggered, nil
}

func (r *replay) moveWindow(round *Round) {
	for _, id := range r.inOrder(round.NewCommits) {
		c := r.Commits[r.order[id]]
		r.visible.Add(c.ID, c.Parents, c.Time)
	}
	if round.Branches != nil {
		r.branches = round.Branches
	}
	query := history.Query{Since: r.now.Add(-r.Window), Main: cmp.Or(r.branches["main"], r.branches["master"]), KeepPast: true}
	if query.Main != "" {
		query.Branches = []history.Branch{{Head: query.Main}}
	}
	for _, name := range slices.Sorted(maps.Keys(r.branches)) {
		query.Branches = append(query.Branches, history.Branch{Head: r.branches[name]})
	}
	window := r.visible.Window(query).Commits
	if history.Equal(window, r.window) {
		return
	}
	r.window = window
	commits := make([]planner.Commit, len(window))
	for i, c := range window {
		commits[i] = planner.Commit{Commit: c, File: r.Commits[r.order[c.ID]].File}
	}
	var stored planner.Records
	for _, id := range r.planner.SetHistory(r.now, repoName, commits) {
		stored.Tasks, stored.Jobs = append(stored.Tasks, r.tasksAt[id]...), append(stored.Jobs, r.jobsAt[id]...)
	}
	r.planner.Restore(r.now, stored)
	for _, c := range window {
		if r.outcome.Jobs != nil && c.Role == history.Scheduled && !r.announced[c.ID] {
			r.announced[c.ID] = true
			for _, job := range r.planner.JobsAt(repoName, c.ID) {
				r.noteJob(&job)
			}
		}
	}
}

func (r *replay) request(job types.Job) error {
	job.Repo, job.Created = repoName, r.now
	// A try job that is asked for again runs anew.
	job.Isolated = job.Isolated || slices.ContainsFunc(r.requested, func(earlier *types.Job) bool {
		return earlier.RepoState == job.RepoState && earlier.Name == job.Name
	})
	r.requested = append(r.requested, &job)
	if err := r.planner.AddJob(r.now, &job, r.Commits[r.order[job.Commit]].File); err != nil {
		return err
	}
	if !job.Isolated {
		shared := slices.DeleteFunc(slices.Clone(r.tasksAt[job.Commit]), func(t *types.Task) bool { return t.RepoState != job.RepoState })
		r.planner.Restore(r.now, planner.Records{Tasks: shared})
	}
	return nil
}

func (r *replay) noteJob(job *types.Job) {
	switch {
	case r.outcome.Jobs == nil:
	case job.Kind == types.JobRegular:
		r.outcome.Jobs[fmt.Sprintf("%s@%s", job.Name, job.Commit)] = job.Status
	default:
		r.outcome.Jobs[string(job.ID)] = job.Status
	}
}

// keyOf names a try task, which jobs may share, after the first job that needs it.
func (r *replay) keyOf(t *types.Task) Key {
	a := Key{Name: t.Name, Commit: t.Commit, Job: t.ForcedJob, Attempt: t.Attempt}
	if a.Job == "" && t.IsTry() {
		file := r.Commits[r.order[t.Commit]].File
		for _, job := range r.requested {
			if job.RepoState == t.RepoState && !job.Isolated && slices.Contains(file.Job(job.Name).Tasks, file.Task(t.Name)) {
				a.Job = job.ID
				break
			}
		}
	}
	return a
}

func (r *replay) resultOf(round *Round, a Key) types.TaskResult {
	key := string(a.Name) + "@" + string(a.Commit)
	if a.Job != "" {
		key += "#" + string(a.Job)
	}
	switch cmp.Or(round.Results[key], r.Results[key]) {
	case types.TaskFailure:
		return types.TaskResult{Status: types.TaskFailure, Reason: types.ReasonExit, ExitCode: 1}
	case types.TaskMishap:
		return types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonTimeout}
	}
	return types.TaskResult{Status: types.TaskSuccess, Reason: types.ReasonExit}
}

// inOrder lists commits as the scenario does. The result is never nil.
func (r *replay) inOrder(ids []types.CommitID) []types.CommitID {
	sorted := append([]types.CommitID{}, ids...)
	slices.SortFunc(sorted, func(a, b types.CommitID) int { return cmp.Compare(r.order[a], r.order[b]) })
	return sorted
}
