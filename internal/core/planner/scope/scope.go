package planner

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// troubleBudget is how many attempts may end by the infrastructure's fault before a task is given up.
const troubleBudget = 3

// scope is a set of tasks that can depend on each other: those of a commit's
// regular jobs, of one forced job, or of the try jobs of one patch.
type scope struct {
	state     types.RepoState
	forcedJob types.JobID
	// graph is nil, and there are no cells, without a tasks file.
	graph *graph
	// cells follows File.Tasks.
	cells []cell
	// tried is set by the first attempt. Until then a pass over the window need not look at the cells.
	tried bool
	// grown holds the shapes of a try job's tasks that have run out of memory.
	grown map[*spec.Task]*shape
	// commit is set if the scope is that commit's own.
	commit *commit
}

func (p *Planner) newScope(r *repo, state types.RepoState, file *spec.File) scope {
	if file == nil {
		return scope{state: state}
	}
	return scope{state: state, graph: p.graphOf(r, file), cells: make([]cell, len(file.Tasks))}
}

// cell is one task in one scope.
type cell struct {
	// runs is nil before the first attempt.
	runs *runs
	// owner is the task whose blamelist holds the commit.
	owner *attempt
	// closed is set only if the cell's one attempt has passed, and stands for no other commit. Most
	// of a well-served window is so, and a pass over it then need not look at the records.
	closed bool
}

func (c *cell) setOwner(a *attempt) { c.owner, c.closed = a, false }

func (c *cell) isClosed() bool {
	if r := c.runs; !c.closed && r != nil && r.passes == 1 && len(r.attempts) == 1 {
		c.closed = c.owner == r.attempts[0] && len(c.owner.Blamelist) == 1
	}
	return c.closed
}

// runs sums up the attempts at a cell. A commit's own cells also hold the
// attempts of forced jobs there: they are evidence and their outputs can be
// used, but they draw on no budget of the cell's.
type runs struct {
	attempts []*attempt

	active, passes, failures int
	// result is the earliest success that still has its outputs.
	result *attempt
	// last is the cell's own newest attempt.
	last *attempt
	// exhausted is set once max_attempts have failed, or when hopeless.
	exhausted bool
	// hopeless is set if no further attempt can tell anything about the commit.
	hopeless bool
	// exited is set if one of the cell's own attempts has the status FAILURE.
	exited bool
}

var noRuns runs

func (s *scope) runsOf(t *spec.Task) *runs {
	if s.tried && s.cells[t.Index].runs != nil {
		return s.cells[t.Index].runs
	}
	return &noRuns
}

func (s *scope) shapeFor(t *spec.Task) *shape {
	if s.grown != nil && s.grown[t] != nil {
		return s.grown[t]
	}
	return s.graph.shapes[t.Index]
}

// task returns the scope's task of that name, or nil.
func (s *scope) task(name types.TaskName) *spec.Task {
	if s.graph == nil {
		return nil
	}
	// A walk along the history asks each commit for the same name.
	if g := s.graph; g.lastFound == nil || g.lastFound.Name != name {
		g.lastFound = g.file.Task(name)
	}
	return s.graph.lastFound
}

func (s *scope) add(a *attempt) {
	cell := &s.cells[a.spec.Index]
	if cell.runs == nil {
		cell.runs = &runs{}
	}
	cell.runs.attempts, cell.closed, s.tried = append(cell.runs.attempts, a), false, true
}

// tally sums up a cell again after one of its attempts changed.
func (s *scope) tally(t *spec.Task) {
	r := s.cells[t.Index].runs
	if len(r.attempts) == 0 {
		s.cells[t.Index].runs = nil
		return
	}
	*r = runs{attempts: r.attempts}
	failures, troubles := 0, 0
	for _, a := range r.attempts {
		switch {
		case !a.Status.Done():
			r.active++
		case a.Failed():
			r.failures++
		case a.Status == types.TaskSuccess:
			r.passes++
			if !a.OutputsLost && (r.result == nil || byAge(a, r.result) < 0) {
				r.result = a
			}
		}
		if a.ForcedJob != s.forcedJob {
			continue
		}
		if r.last == nil || a.Attempt > r.last.Attempt {
			r.last = a
		}
		switch {
		case a.Failed():
			failures++
			r.exited = r.exited || a.Status == types.TaskFailure
		case a.Status == types.TaskMishap && !isFree(a.Reason) && !a.forgiven && a.CanceledBy == "":
			troubles++
			r.hopeless = r.hopeless || a.Permanent || troubles >= troubleBudget
		}
	}
	r.exhausted = r.hopeless || failures >= t.MaxAttempts
}

// isFree reports whether a mishap draws on no budget.
func isFree(reason types.Reason) bool {
	return reason == types.ReasonInterrupted || reason == types.ReasonBadMachine || reason == types.ReasonOutOfMemory
}

func byAge(a, b *attempt) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) }

func (s *scope) allAttempts(yield func(*attempt) bool) {
	for _, cell := range s.cells {
		if cell.runs == nil {
			continue
		}
		for _, a := range cell.runs.attempts {
			if !yield(a) {
				return
			}
		}
	}
}

// due reports whether the task still needs an attempt, and only a machine is missing for it.
func (s *scope) due(t *spec.Task) bool {
	r := s.runsOf(t)
	return r.passes == 0 && r.active == 0 && !r.exhausted && !s.heldBack(t) &&
		!slices.ContainsFunc(t.Needs, func(need *spec.Task) bool { return s.runsOf(need).passes == 0 })
}

func (s *scope) heldBack(t *spec.Task) bool {
	return s.skippedBy(t) != nil || s.graph.refusals[t] != ""
}

// lacksOutputs reports whether a direct dependency has no outputs to give.
func (s *scope) lacksOutputs(t *spec.Task) bool {
	return slices.ContainsFunc(t.Needs, func(need *spec.Task) bool { return s.runsOf(need).result == nil })
}

// route is the way to one more attempt of a task, through its dependencies.
type route struct {
	// next is the first task on the way that can start now, if any.
	next *spec.Task
	// length counts the tasks that have yet to start.
	length int
	// busy is set if a task on the way is pending or running.
	busy bool
	// blockedBy is a task on the way that can never succeed, if any.
	blockedBy *spec.Task
}

// routeTo finds the way to another attempt of t, whatever is left of its max_attempts.
func (s *scope) routeTo(t *spec.Task) route {
	var rt route
	var visited map[*spec.Task]bool
	var visit func(task *spec.Task)
	visit = func(task *spec.Task) {
		r := s.runsOf(task)
		switch {
		case r.active > 0:
			rt.busy = true
			return
		case r.hopeless, r.exhausted && task != t, s.heldBack(task), s.shapeFor(task).obstacle != "":
			rt.blockedBy = cmp.Or(rt.blockedBy, task)
			return
		}
		rt.length++
		for _, need := range task.Needs {
			if s.runsOf(need).result == nil && !visited[need] {
				if visited == nil {
					visited = map[*spec.Task]bool{}
				}
				visited[need] = true
				visit(need)
			}
		}
		if rt.next == nil && !s.lacksOutputs(task) {
			rt.next = task
		}
	}
	visit(t)
	if rt.blockedBy != nil {
		return route{blockedBy: rt.blockedBy}
	}
	return rt
}
