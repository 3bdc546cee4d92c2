// Package capacity answers what more or fewer machines would have done. It replays
// a store's commits, durations and failures through the planner, and measures the
// replay as it does the record. docs/capacity.md gives the rules.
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

// maxOverhead bounds how much of the time before a task's start counts as its machine's. More is a wait in a queue.
const maxOverhead = time.Minute

// Input is what a service has left behind, and how it was set up.
type Input struct {
	// Tasks are oldest first. Those created before From only say how things stood then.
	Tasks []*types.Task
	From  time.Time
	// Commits has parents first.
	Commits map[types.Repo][]planner.Commit
	// Elastic pools make a machine for each task.
	Elastic map[types.Pool]bool
	Window  repowatch.Window
	Decay   float64
	Search  bool
}

// Record is an Input that is ready to be replayed.
type Record struct {
	Input
	// To is when the last task ended.
	To    time.Time
	repos map[types.Repo]*repository
	// runs are the regular ones since From, and requests all others.
	runs, requests []run
	// costs has how long it took to make what could be reused.
	costs  map[types.Fingerprint]time.Duration
	fleets []*fleet
}

// run is a task, recorded or replayed, that had a machine from start to end.
type run struct {
	*types.Task
	start, end time.Time
	// share is the part of the machine that it took.
	share float64
}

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

func hasVerdict(t *types.Task) bool { return t.Status == types.TaskSuccess || t.Failed() }

// repository is the commits that the record knows of, parents first.
type repository struct {
	name    types.Repo
	commits []*commit
	byID    map[types.CommitID]*commit
	// atOnce counts the commits that were waiting when the record began.
	atOnce int
}

type commit struct {
	planner.Commit
	index   int
	parents []*commit
	// arrived is when the service could first have known of it, and firstRun when a run first stood for it.
	arrived, firstRun time.Time
	// verdicts has the recorded runs that passed or failed, oldest first.
	verdicts map[types.TaskName][]run
}

// newRecord sorts out the tasks, and works out the machines.
func newRecord(in Input) (*Record, error) {
	r := &Record{Input: in, repos: map[types.Repo]*repository{}, costs: map[types.Fingerprint]time.Duration{}}
	for name, commits := range in.Commits {
		r.repos[name] = r.newRepository(name, commits)
	}
	for _, t := range in.Tasks {
		one, c := runOf(t), r.commitOf(t)
		if c != nil && hasVerdict(t) {
			c.verdicts[t.Name] = append(c.verdicts[t.Name], one)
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
	if r.fleets = r.findFleets(); len(r.runs) == 0 || len(r.fleets) == 0 {
		return nil, errors.New("no recorded task of that period ran at a commit whose tasks file has it; give the --repo or --config, and any --tasks, that the service had")
	}
	return r, nil
}

func isRegular(t *types.Task) bool {
	return !t.IsTry() && t.ForcedJob == "" && t.Purpose != types.PurposeRequest
}

// commitOf returns nil for a task that the planner will not choose by itself.
func (r *Record) commitOf(t *types.Task) *commit {
	if repo := r.repos[t.Repo]; repo != nil && isRegular(t) && repo.byID[t.Commit].task(t.Name) != nil {
		return repo.byID[t.Commit]
	}
	return nil
}

func (c *commit) task(name types.TaskName) *spec.Task {
	if c == nil || c.File == nil {
		return nil
	}
	return c.File.Task(name)
}

func (r *Record) newRepository(name types.Repo, commits []planner.Commit) *repository {
	firstRun, known := map[types.CommitID]time.Time{}, map[types.CommitID]bool{}
	for _, t := range r.Tasks {
		if t.Repo == name && isRegular(t) {
			firstRun[t.Commit], known[t.Commit] = earlier(firstRun[t.Commit], t.Created), true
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
		c.Time = earlier(c.Time, c.firstRun)
		c.arrived = later(r.From, c.Time)
		for _, id := range c.Parents {
			if parent := repo.byID[id]; parent != nil {
				c.parents, c.arrived = append(c.parents, parent), later(c.arrived, parent.arrived)
			}
		}
		if c.firstRun.IsZero() || !known[c.ID] && c.parents == nil {
			continue
		} else if c.arrived.Equal(r.From) && !c.firstRun.Before(r.From) {
			repo.atOnce++
		}
		repo.commits, repo.byID[c.ID] = append(repo.commits, c), c
	}
	return repo
}

// standIns returns, for each commit, the one whose runs of a task stand for it: its own, else
// those of its nearest descendant, else of its nearest ancestor.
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

// earlier takes the zero time for never.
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
