// Package capacity estimates how a service would have performed with more or fewer machines.
// docs/capacity.md gives the rules.
//
// Load reads a service's attempts and commits into a Record, and infers from the attempts
// which machines it had (fleet.go). Record.Compare then replays the same commits,
// durations and failures through the real planner, once for each Scale (replay.go).
// It measures the record and each replay with the same code (measure.go), so that a
// replay at the recorded size shows how well the model fits.
package capacity

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// maxOverhead bounds how much of the time between a task's creation and its start counts
// as setting up on its machine. Anything more is taken as waiting in the executor's queue.
const maxOverhead = time.Minute

// Input holds a service's recorded history and its settings.
type Input struct {
	// Tasks holds the attempts, oldest first. Attempts created before From only set up the initial state.
	Tasks []*types.Task
	// From is the start of the period that is replayed.
	From time.Time
	// Commits holds each repository's commits, parents first.
	Commits map[types.Repo][]planner.Commit
	// Elastic holds the pools that make a machine for each task, as Kubernetes does.
	Elastic map[types.Pool]bool
	// These three are the service's settings.
	Window repowatch.Window
	Decay  float64
	Search bool
}

// Record is an Input that is ready to be replayed.
type Record struct {
	Input
	// To is when the last attempt ended.
	To    time.Time
	repos map[types.Repo]*repository
	// runs are the finished attempts since From that a replay chooses for itself, oldest first.
	runs []run
	// requests are the other attempts, such as the attempts of try jobs. A replay takes them as a fixed load.
	requests []run
	// costs holds, by reuse key, how long the attempt took that made a reusable result.
	costs map[types.Fingerprint]time.Duration
	// fleets are in order of their pools' names.
	fleets []*fleet
}

// run is a task, recorded or replayed, that had a machine from start to end.
type run struct {
	*types.Task
	start, end time.Time
	// share is the part of the machine that it took, from 0 to 1.
	share float64
}

// runOf returns the run of a recorded task. One that was reused, or never started, takes no time.
func runOf(t *types.Task) run {
	r := run{Task: t, start: t.Created, end: later(t.Created, t.Finished)}
	if t.ReusedFrom != "" || t.Started.IsZero() {
		r.start = r.end
	} else {
		r.start = earlier(r.end, later(r.start, t.Started.Add(-maxOverhead)))
	}
	return r
}

func (r run) duration() time.Duration { return r.end.Sub(r.start) }

// hasVerdict reports whether a task passed or failed, and so says something about its commit.
// A partial run does so only if it has made the whole task pass.
func hasVerdict(t *types.Task) bool {
	if t.IsPartial() {
		return t.Tests != nil && t.Tests.Completes != ""
	}
	return t.Status == types.TaskSuccess || t.Failed()
}

// repository is the commits that the record knows of, parents first.
type repository struct {
	name    types.Repo
	commits []*commit
	byID    map[types.CommitID]*commit
	// waitingAtStart counts the commits that were there at From, and that no run had covered yet.
	waitingAtStart int
}

type commit struct {
	planner.Commit
	// index is the commit's place in repository.commits.
	index int
	// parents holds the commit's parents that are in repository.commits.
	parents []*commit
	// arrived is when the service could first have known of it.
	arrived time.Time
	// firstRun is when an attempt was first created there, or at a descendant.
	firstRun time.Time
	// verdicts has the recorded runs that passed or failed, oldest first.
	verdicts map[types.TaskName][]run
}

// addVerdict adds a recorded run. A replay runs only whole tasks, so a partial run gets the duration of the one before it.
func (c *commit) addVerdict(one run) {
	before := c.verdicts[one.Name]
	if one.IsPartial() && len(before) > 0 {
		one.start = one.end.Add(-before[len(before)-1].duration())
	}
	c.verdicts[one.Name] = append(before, one)
}

// newRecord divides the tasks into runs and requests, and infers the machines.
func newRecord(in Input) (*Record, error) {
	r := &Record{Input: in, repos: map[types.Repo]*repository{}, costs: map[types.Fingerprint]time.Duration{}}
	for name, commits := range in.Commits {
		r.repos[name] = r.newRepository(name, commits)
	}
	for _, t := range in.Tasks {
		one, c := runOf(t), r.commitOf(t)
		if c != nil && hasVerdict(t) {
			c.addVerdict(one)
		}
		if t.ReuseKey != "" && t.ReusedFrom == "" && t.Status == types.TaskSuccess {
			r.costs[t.ReuseKey] = one.duration()
		}
		switch {
		case t.Created.Before(in.From) || !t.Status.Done():
			continue
		case c != nil:
			r.runs = append(r.runs, one)
		case one.duration() > 0:
			r.requests = append(r.requests, one)
		}
		r.To = later(r.To, one.end)
	}
	r.fleets = r.findFleets()
	if len(r.runs) == 0 || len(r.fleets) == 0 {
		return nil, errors.New("no recorded task of that period ran at a commit whose tasks file has it; give the --repo or --config, and any --tasks, that the service had")
	}
	return r, nil
}

func isRegular(t *types.Task) bool {
	return !t.IsTry() && !t.Queue.Speculative && t.ForcedJob == "" && t.Purpose != types.PurposeRequest
}

// commitOf returns the commit of a regular task. It returns nil for any task that the
// planner would not choose by itself, such as one that its commit does not define.
func (r *Record) commitOf(t *types.Task) *commit {
	if repo := r.repos[t.Repo]; repo != nil && isRegular(t) && repo.byID[t.Commit].task(t.Name) != nil {
		return repo.byID[t.Commit]
	}
	return nil
}

// task returns the commit's task of a name, or nil. The commit may be nil.
func (c *commit) task(name types.TaskName) *spec.Task {
	if c == nil || c.File == nil {
		return nil
	}
	return c.File.Task(name)
}

// newRepository keeps the commits that the service worked on: from the oldest that an attempt or a
// blamelist names, to the newest that has a run.
func (r *Record) newRepository(name types.Repo, commits []planner.Commit) *repository {
	firstRun, known := map[types.CommitID]time.Time{}, map[types.CommitID]bool{}
	for _, t := range r.Tasks {
		if t.Repo == name && isRegular(t) {
			firstRun[t.Commit] = earlier(firstRun[t.Commit], t.Created)
			known[t.Commit] = true
			for _, id := range t.Blamelist {
				known[id] = true
			}
		}
	}
	for _, c := range slices.Backward(commits) {
		for _, parent := range c.Parents {
			firstRun[parent] = earlier(firstRun[parent], firstRun[c.ID])
		}
	}
	repo := &repository{name: name, byID: map[types.CommitID]*commit{}}
	for _, from := range commits {
		c := &commit{Commit: from, index: len(repo.commits), firstRun: firstRun[from.ID], verdicts: map[types.TaskName][]run{}}
		// A commit cannot have arrived after its first run, whatever its committer's clock said.
		c.Time = earlier(c.Time, c.firstRun)
		c.arrived = later(r.From, c.Time)
		for _, id := range c.Parents {
			if parent := repo.byID[id]; parent != nil {
				c.parents = append(c.parents, parent)
				c.arrived = later(c.arrived, parent.arrived)
			}
		}
		if c.firstRun.IsZero() || !known[c.ID] && c.parents == nil {
			continue
		}
		if c.arrived.Equal(r.From) && !c.firstRun.Before(r.From) {
			repo.waitingAtStart++
		}
		repo.commits = append(repo.commits, c)
		repo.byID[c.ID] = c
	}
	return repo
}

// standIns returns, for each commit, the commit whose recorded runs of a task a replay
// imitates there. That is the commit itself if it has a verdict, or else its nearest
// descendant with one, or else its nearest ancestor. It is nil if there is none.
func (repo *repository) standIns(name types.TaskName) []*commit {
	all := make([]*commit, len(repo.commits))
	for _, c := range slices.Backward(repo.commits) {
		if c.verdicts[name] != nil {
			all[c.index] = c
		}
		for _, parent := range c.parents {
			if mine, theirs := all[c.index], all[parent.index]; mine != nil && (theirs == nil || mine.index < theirs.index) {
				all[parent.index] = mine
			}
		}
	}
	for _, c := range repo.commits {
		for _, parent := range c.parents {
			all[c.index] = cmp.Or(all[c.index], all[parent.index])
		}
	}
	return all
}

// earlier returns the earlier of two times, where the zero time means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
