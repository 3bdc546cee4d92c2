package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

const repoName types.Repo = "scenario"

// Outcome holds the planner's decisions in a scenario.
type Outcome struct {
	// Rounds holds the tasks that each round started, in the order of their choice.
	Rounds [][]Triggered `json:"rounds"`
	// Tasks holds all tasks, in the same order.
	Tasks []Task `json:"tasks"`
	// Jobs maps "job@commit", or the ID of a forced or try job, to its status.
	Jobs     map[string]types.JobStatus `json:"jobs,omitzero"`
	Culprits []planner.Culprit          `json:"culprits"`
	Flakes   []planner.Flake            `json:"flakes"`
	// Announced holds each culprit as it was first named, even if it was retracted later.
	Announced []Announcement `json:"announced"`
	// Changes holds the changes that joined a merge queue, in that order.
	Changes []*ChangeOutcome `json:"changes,omitempty"`
}

// Announcement is the naming of a culprit.
type Announcement struct {
	// Round is the round whose results led to it. The first round is 1.
	Round   int                 `json:"round"`
	Task    types.TaskName      `json:"task"`
	Kind    planner.CulpritKind `json:"kind"`
	Commits []types.CommitID    `json:"commits"`
}

// Key names one attempt at a task.
type Key struct {
	Name   types.TaskName `json:"name"`
	Commit types.CommitID `json:"commit"`
	// Job is set for the task of a forced or try job.
	Job     types.JobID `json:"job,omitempty"`
	Attempt int         `json:"attempt"`
}

// label returns the task's key in Results.
func (k Key) label() string {
	label := string(k.Name) + "@" + string(k.Commit)
	if k.Job != "" {
		label += "#" + string(k.Job)
	}
	return label
}

// Triggered is a task as it was at the end of the round that started it.
type Triggered struct {
	Key
	Blamelist []types.CommitID `json:"blamelist"`
	// ScoredBlamelist is the list that the task was chosen with. It is set only if a
	// later task of the round took commits from it.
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

// replay is the state of one call of Replay. It plays the part of the service's loop.
type replay struct {
	// Scenario is a copy, whose Commits grow by those that the merge queues make.
	Scenario
	queues  mergeQueues
	planner *planner.Planner
	now     time.Time
	// order maps each commit to its index in Commits.
	order map[types.CommitID]int
	// visible holds the commits that have arrived so far.
	visible  history.Graph
	branches map[string]types.CommitID
	// window holds the commits that the planner was last given.
	window []history.Commit
	// jobsListed holds the commits whose regular jobs are in the outcome.
	jobsListed map[types.CommitID]bool

	// These three stand in for the store. They point to the planner's own records.
	tasks   []*types.Task
	tasksAt map[types.CommitID][]*types.Task
	jobsAt  map[types.CommitID][]*types.Job

	// requested holds the forced and try jobs so far, oldest first.
	requested []*types.Job
	// random decides which runs fail by chance.
	random *rand.Rand
	// announced holds the task, kind and commits of each of the outcome's announcements.
	announced map[string]bool
	outcome   Outcome
}

// Replay runs a scenario. The outcome lists the jobs only if withJobs is set, because
// that takes memory for every job of every commit.
func Replay(s *Scenario, withJobs bool) (*Outcome, error) {
	r := &replay{
		Scenario: *s, now: s.Start, order: map[types.CommitID]int{}, jobsListed: map[types.CommitID]bool{},
		tasksAt: map[types.CommitID][]*types.Task{}, jobsAt: map[types.CommitID][]*types.Job{},
		random: rand.New(rand.NewPCG(s.Seed, 0)), announced: map[string]bool{}, outcome: Outcome{Announced: []Announcement{}},
	}
	r.Commits, r.queues = slices.Clip(r.Commits), newMergeQueues(r)
	if withJobs {
		r.outcome.Jobs = map[string]types.JobStatus{}
	}
	ids := 0
	r.planner = planner.New(planner.Settings{
		Decay: s.Decay, Search: s.Search, Outages: true, Backfill: true, FailFast: true,
		NewID: func() types.TaskID { ids++; return types.TaskID(fmt.Sprintf("%09d", ids)) },
	})
	for i, c := range s.Commits {
		r.order[c.ID] = i
	}
	r.outcome.Rounds = make([][]Triggered, len(s.Rounds))
	for i := range s.Rounds {
		triggered, err := r.play(i+1, &s.Rounds[i])
		if err != nil {
			return nil, fmt.Errorf("round %d: %w", i+1, err)
		}
		r.outcome.Rounds[i] = triggered
		r.announce(i + 1)
	}
	r.outcome.Tasks = make([]Task, len(r.tasks))
	for i, t := range r.tasks {
		r.outcome.Tasks[i] = Task{Key: r.keyOf(t), Status: t.Status, Blamelist: r.inOrder(t.Blamelist)}
	}
	r.outcome.Culprits = r.planner.Culprits()
	r.outcome.Flakes = r.planner.Flakes()
	return &r.outcome, nil
}

// play applies a round's events, plans once, and ends all tasks that started.
func (r *replay) play(number int, round *Round) ([]Triggered, error) {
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
	for _, change := range round.Changes {
		if err := r.queues.enqueue(number, change); err != nil {
			return nil, err
		}
	}
	r.queues.advance(number)
	machines := round.Machines
	if machines == nil {
		machines = r.Machines
	}
	starts := r.planner.Plan(r.now, machines, nil)
	triggered := make([]Triggered, len(starts))
	for i, start := range starts {
		t := start.Task
		r.tasks = append(r.tasks, t)
		r.tasksAt[t.Commit] = append(r.tasksAt[t.Commit], t)
		triggered[i] = Triggered{
			Key: r.keyOf(t), Blamelist: r.inOrder(t.Blamelist), Score: math.Round(t.Score*1e9) / 1e9, Purpose: t.Purpose,
		}
		if len(start.ScoredBlamelist) != len(t.Blamelist) {
			triggered[i].ScoredBlamelist = r.inOrder(start.ScoredBlamelist)
		}
	}
	for i, start := range starts {
		r.planner.Update(r.now, start.Task.ID, planner.Report{TaskResult: r.resultOf(round, triggered[i].Key)})
	}
	r.queues.advance(number)
	for _, job := range r.planner.TakeChanges().Jobs {
		job.Version++
		if job.Version == 1 {
			r.jobsAt[job.Commit] = append(r.jobsAt[job.Commit], job)
		}
		r.noteJob(job)
	}
	return triggered, nil
}

// announce puts the culprits that are named for the first time in the outcome.
func (r *replay) announce(round int) {
	for _, c := range r.planner.Culprits() {
		key := fmt.Sprintf("%q %s %q", c.Task, c.Kind, c.Commits)
		if !r.announced[key] {
			r.announced[key] = true
			r.outcome.Announced = append(r.outcome.Announced, Announcement{Round: round, Task: c.Task, Kind: c.Kind, Commits: slices.Clone(c.Commits)})
		}
	}
}

// moveWindow gives the planner the window after a round's commits and branches, if it has changed.
func (r *replay) moveWindow(round *Round) {
	for _, id := range r.inOrder(round.NewCommits) {
		c := r.Commits[r.order[id]]
		r.visible.Add(c.ID, c.Parents, c.Time)
	}
	if round.Branches != nil {
		r.branches = maps.Clone(round.Branches)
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
		stored.Tasks = append(stored.Tasks, r.tasksAt[id]...)
		stored.Jobs = append(stored.Jobs, r.jobsAt[id]...)
	}
	r.planner.Restore(r.now, stored)
	// A job without an attempt has no record, so it would never be among the changes.
	for _, c := range window {
		if r.outcome.Jobs != nil && c.Role == history.Scheduled && !r.jobsListed[c.ID] {
			r.jobsListed[c.ID] = true
			for _, job := range r.planner.JobsAt(repoName, c.ID) {
				r.noteJob(&job)
			}
		}
	}
}

// request adds a forced or try job. It takes a copy, so that the scenario can be replayed again.
func (r *replay) request(job types.Job) error {
	job.Repo, job.Created = repoName, r.now
	// A try job that is requested a second time runs again, and does not share the earlier results.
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

// noteJob puts a job's status in the outcome, if that lists jobs.
func (r *replay) noteJob(job *types.Job) {
	switch {
	case r.outcome.Jobs == nil:
	case job.Kind == types.JobRegular:
		r.outcome.Jobs[fmt.Sprintf("%s@%s", job.Name, job.Commit)] = job.Status
	default:
		r.outcome.Jobs[string(job.ID)] = job.Status
	}
}

// keyOf returns a task's key. Try jobs can share a task, which is then named after the first job that needs it.
func (r *replay) keyOf(t *types.Task) Key {
	key := Key{Name: t.Name, Commit: t.Commit, Job: t.ForcedJob, Attempt: t.Attempt}
	if key.Job == "" && t.IsTry() {
		file := r.Commits[r.order[t.Commit]].File
		for _, job := range r.requested {
			if job.RepoState == t.RepoState && !job.Isolated && slices.Contains(file.Job(job.Name).Tasks, file.Task(t.Name)) {
				key.Job = job.ID
				break
			}
		}
	}
	return key
}

// resultOf returns the result that the scenario prescribes for an attempt. Its mishaps are
// time-outs, because those use up an attempt, as every mishap does in the scenarios recorded from
// Skia.
func (r *replay) resultOf(round *Round, key Key) types.TaskResult {
	label := key.label()
	status := cmp.Or(round.Results[label], r.Results[label], types.TaskSuccess)
	if r.queues.isBroken(key.Commit, key.Name) {
		status = types.TaskFailure
	}
	if rate := r.FlakeRates[key.Name]; status == types.TaskSuccess && rate > 0 && r.random.Float64() < rate {
		status = types.TaskFailure
	}
	switch status {
	case types.TaskFailure:
		return types.TaskResult{Status: types.TaskFailure, Reason: types.ReasonExit, ExitCode: 1}
	case types.TaskMishap:
		return types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonTimeout}
	}
	return types.TaskResult{Status: types.TaskSuccess, Reason: types.ReasonExit}
}

// inOrder returns some commits in the scenario's order. The result is never nil, so that its JSON is a list.
func (r *replay) inOrder(ids []types.CommitID) []types.CommitID {
	sorted := append([]types.CommitID{}, ids...)
	slices.SortFunc(sorted, func(a, b types.CommitID) int { return cmp.Compare(r.order[a], r.order[b]) })
	return sorted
}
