package capacity

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// replay drives the planner on a simulated clock, which jumps from one event to the next.
type replay struct {
	*Record
	planner  *planner.Planner
	now      time.Time
	machines []types.Machine
	views    map[types.Repo]*view
	// arrivals and requests are still to come, in order of time.
	arrivals []arrival
	requests []run
	// waiting holds the requests that have come, and have no machine yet.
	waiting []run
	// running is in order of end, with the next to end last.
	running []placed
	// reusable holds the reuse keys whose result has been made.
	reusable map[types.Fingerprint]bool
	// done holds the runs that have ended.
	done []run
}

// arrival is a commit that has yet to reach its repository's view.
type arrival struct {
	*commit
	view *view
}

// placed is a run that is under way.
type placed struct {
	run
	machine *types.Machine
	// result is how it will end. It has no Status for a request, which the planner does not know of.
	result types.TaskResult
}

// view is a repository as far as it has arrived.
type view struct {
	*repository
	graph history.Graph
	// heads are the commits without a child so far. The record does not say which branches there were.
	heads []types.CommitID
	// main is the newest commit on the main branch's first-parent line.
	main types.CommitID
	// stored stands in for the store, with the tasks at each commit.
	stored map[types.CommitID][]*types.Task
	// standIns caches the answers of repository.standIns.
	standIns map[types.TaskName][]*commit
}

// replay returns the runs that fleets of some sizes would have made. It goes on after the
// record's end until all work is done, but for at most the record's length again plus a day.
func (r *Record) replay(ctx context.Context, sizes []int) ([]run, error) {
	p := r.newReplay(sizes)
	deadline := r.To.Add(r.To.Sub(r.From) + 24*time.Hour)
	for ; !p.now.IsZero() && p.now.Before(deadline); p.now = p.next() {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		p.finish()
		p.arrive()
		p.serveRequests()
		p.plan()
	}
	return p.done, nil
}

func (r *Record) newReplay(sizes []int) *replay {
	p := &replay{Record: r, now: r.From, requests: r.requests, views: map[types.Repo]*view{}, reusable: map[types.Fingerprint]bool{}}
	ids := 0
	p.planner = planner.New(planner.Settings{
		Decay: r.Decay, Search: r.Search, Backfill: true,
		NewID: func() types.TaskID { ids++; return types.TaskID(fmt.Sprintf("replayed-%09d", ids)) },
	})
	for i, f := range r.fleets {
		machines := f.machines(sizes[i])
		for _, pool := range f.pools {
			p.planner.SetMachines(pool, machines)
		}
		p.machines = append(p.machines, machines...)
	}
	for _, name := range slices.Sorted(maps.Keys(r.repos)) {
		v := &view{repository: r.repos[name], stored: map[types.CommitID][]*types.Task{}, standIns: map[types.TaskName][]*commit{}}
		for _, c := range v.commits {
			p.arrivals = append(p.arrivals, arrival{c, v})
		}
		p.views[name] = v
	}
	slices.SortStableFunc(p.arrivals, func(a, b arrival) int { return a.arrived.Compare(b.arrived) })
	// The tasks from before the period are copied, because the planner changes their blamelists.
	for _, t := range r.Tasks {
		if t.Created.Before(r.From) && t.Status.Done() && r.commitOf(t) != nil {
			own, v := *t, p.views[t.Repo]
			own.Blamelist = slices.Clone(t.Blamelist)
			v.stored[t.Commit] = append(v.stored[t.Commit], &own)
			p.reusable[t.ReuseKey] = true
		}
	}
	return p
}

// next returns the time of the next event, or zero if there is none.
func (p *replay) next() (at time.Time) {
	if len(p.running) > 0 {
		at = p.running[len(p.running)-1].end
	}
	if len(p.arrivals) > 0 {
		at = earlier(at, p.arrivals[0].arrived)
	}
	if len(p.requests) > 0 {
		at = earlier(at, p.requests[0].Created)
	}
	return at
}

// finish ends the runs whose time is up.
func (p *replay) finish() {
	for last := len(p.running) - 1; last >= 0 && !p.running[last].end.After(p.now); last-- {
		one := p.running[last]
		one.machine.Release(one.Resources)
		p.running = p.running[:last]
		p.done = append(p.done, one.run)
		if one.result.Status != "" {
			p.planner.Update(p.now, one.ID, planner.Report{TaskResult: one.result})
		}
	}
}

// arrive adds the commits whose time has come, and moves the windows of their repositories.
func (p *replay) arrive() {
	var moved []*view
	for ; len(p.arrivals) > 0 && !p.arrivals[0].arrived.After(p.now); p.arrivals = p.arrivals[1:] {
		c, v := p.arrivals[0].commit, p.arrivals[0].view
		v.graph.Add(c.ID, c.Parents, c.Time)
		v.heads = append(slices.DeleteFunc(v.heads, func(head types.CommitID) bool { return slices.Contains(c.Parents, head) }), c.ID)
		if c.OnMain && (v.main == "" || len(c.Parents) > 0 && c.Parents[0] == v.main) {
			v.main = c.ID
		}
		if !slices.Contains(moved, v) {
			moved = append(moved, v)
		}
	}
	for _, v := range moved {
		p.moveWindow(v)
	}
}

func (p *replay) moveWindow(v *view) {
	minCommits := max(p.Window.Commits, v.waitingAtStart)
	query := history.Query{Since: p.now.Add(-p.Window.Period), Main: v.main, KeepPast: true, Branches: []history.Branch{{Head: v.main, MinCommits: minCommits}}}
	for _, head := range v.heads {
		if head == v.main {
			continue
		}
		branch := history.Branch{Head: head}
		// The record shows that the branch was scheduled when it arrived, however old its commits are.
		if p.now.Sub(v.byID[head].arrived) <= p.Window.Period {
			branch.MinCommits = minCommits
		}
		query.Branches = append(query.Branches, branch)
	}
	var commits []planner.Commit
	for _, c := range v.graph.Window(query).Commits {
		commits = append(commits, planner.Commit{Commit: c, File: v.byID[c.ID].File})
	}
	var stored planner.Records
	for _, id := range p.planner.SetHistory(p.now, v.name, commits) {
		stored.Tasks = append(stored.Tasks, v.stored[id]...)
	}
	p.planner.Restore(p.now, stored)
}

// serveRequests starts the requests that have come, ahead of all other work, on any machine of their pool.
func (p *replay) serveRequests() {
	for ; len(p.requests) > 0 && !p.requests[0].Created.After(p.now); p.requests = p.requests[1:] {
		p.waiting = append(p.waiting, p.requests[0])
	}
	p.waiting = slices.DeleteFunc(p.waiting, func(request run) bool {
		at := slices.IndexFunc(p.machines, func(m types.Machine) bool {
			return m.Holds(request.Resources) > 0 && slices.Contains(m.Dimensions, types.Dimension("pool:"+request.Pool))
		})
		if at >= 0 {
			p.place(request.Task, request.duration(), &p.machines[at], types.TaskResult{})
		}
		return at >= 0
	})
}

// plan lets the planner fill the machines that have room.
func (p *replay) plan() {
	var free []types.Machine
	byID := map[types.MachineID]*types.Machine{}
	for i := range p.machines {
		if m := &p.machines[i]; m.HasRoom() {
			free = append(free, *m)
			byID[m.ID] = m
		}
	}
	for _, start := range p.planner.Plan(p.now, free, nil) {
		t, v := start.Task, p.views[start.Task.Repo]
		result, duration := p.outcomeOf(v, t)
		v.stored[t.Commit] = append(v.stored[t.Commit], t)
		p.place(t, duration, byID[t.Machine], result)
	}
	// Nothing has to be written, but the planner would collect its changes for ever.
	p.planner.TakeChanges()
}

// outcomeOf says how a replayed task ends, and after how long. An attempt that the record has
// goes as it did. Any other goes as the last recorded attempt at the commit's stand-in.
func (p *replay) outcomeOf(v *view, t *types.Task) (types.TaskResult, time.Duration) {
	if v.standIns[t.Name] == nil {
		v.standIns[t.Name] = v.repository.standIns(t.Name)
	}
	c := v.byID[t.Commit]
	standIn := v.standIns[t.Name][c.index]
	if standIn == nil {
		return types.TaskResult{Status: types.TaskSuccess, Reason: types.ReasonExit}, 0
	}
	verdicts := standIn.verdicts[t.Name]
	model := verdicts[len(verdicts)-1]
	if standIn == c && t.Attempt < len(verdicts) {
		model = verdicts[t.Attempt]
	}
	duration := model.duration()
	if key := model.ReuseKey; key != "" && model.Status == types.TaskSuccess && (standIn == c || model.ReusedFrom != "") {
		// A reusable result costs its time once, at whichever commit needs it first.
		duration = p.costs[key]
		if p.reusable[key] {
			duration = 0
		}
		p.reusable[key] = true
	}
	return types.TaskResult{Status: model.Status, Reason: model.Reason, ExitCode: model.ExitCode}, duration
}

// place starts a run on a machine.
func (p *replay) place(t *types.Task, duration time.Duration, m *types.Machine, result types.TaskResult) {
	one := placed{run{t, p.now, p.now.Add(duration), shareOf(m.Capacity, t.Resources)}, m, result}
	one.result.Started, one.result.Finished, one.result.Machine = one.start, one.end, m.ID
	m.Take(t.Resources)
	at, _ := slices.BinarySearchFunc(p.running, one.end, func(other placed, end time.Time) int { return end.Compare(other.end) })
	p.running = slices.Insert(p.running, at, one)
}
