package planner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// State is where a task stands.
type State string

// The states of a task. BackOff and Paused are also for the caller, who knows of more causes.
const (
	Succeeded  State = "succeeded"
	Failed     State = "failed"
	Pending    State = "pending"
	Running    State = "running"
	Queued     State = "queued"
	Dependency State = "dependency"
	SkipRule   State = "skip_rule"
	BackOff    State = "back_off"
	Paused     State = "paused"
	NoMachine  State = "no_machine"
	NotNeeded  State = "not_needed"
)

// Explanation says why a task is where it is.
type Explanation struct {
	Task    types.TaskName
	State   State
	Summary string
	// Attempt is the task's own or, if it has none, the one whose blamelist holds the commit.
	Attempt    types.TaskID
	Dimensions types.Dimensions
	Resources  types.Resources
	// These say what holds it, as its State has it.
	Dependency types.TaskName
	SkipRule   string
	Nearest    types.MachineID
	Lacks      types.Dimensions
	// QueuePosition is set if it would start, given a machine.
	QueuePosition
}

// ExplainTask explains a task, and then each dependency down to the one that holds it.
// It returns nothing if the planner does not have the task.
func (p *Planner) ExplainTask(now time.Time, key types.TaskKey) (chain []Explanation) {
	e := p.explainerOf(now, key)
	for name := key.Name; e != nil && e.task(name) != nil; name = chain[len(chain)-1].Dependency {
		chain = append(chain, e.explain(e.task(name)))
	}
	return chain
}

// ExplainJob explains each of a job's tasks, dependencies first, if the planner has them.
func (p *Planner) ExplainJob(now time.Time, job *types.Job) (all []Explanation) {
	if e := p.explainerOf(now, job.TaskKey("")); e != nil && e.graph.file.Job(job.Name) != nil {
		for _, t := range e.graph.file.Job(job.Name).Tasks {
			all = append(all, e.explain(t))
		}
	}
	return all
}

// explainer explains the tasks of one scope.
type explainer struct {
	*scope
	// request is nil for a commit's own scope.
	request *request
	ranking *ranking
}

func (p *Planner) explainerOf(now time.Time, key types.TaskKey) *explainer {
	p.refresh()
	e := &explainer{request: p.requests[requestKey{key.RepoState, key.ForcedJob}], ranking: p.newRanking(now)}
	if c := p.commitOf(key.RepoState); e.request != nil {
		e.scope = &e.request.scope
	} else if c != nil && c.File != nil && key.ForcedJob == "" {
		e.scope = &c.scope
	} else {
		return nil
	}
	return e
}

func (e *explainer) explain(t *spec.Task) Explanation {
	r, shape, owner := e.runsOf(t), e.shapeFor(t), e.cells[t.Index].owner
	x := Explanation{Task: t.Name, Dimensions: t.Dimensions, Resources: shape.key.resources}
	if a := cmp.Or(r.telling(), owner); a != nil {
		x.Attempt = a.ID
	}
	say := func(state State, format string, args ...any) Explanation {
		x.State, x.Summary = state, fmt.Sprintf(format, args...)
		if len(r.attempts) == 0 && owner != nil && owner.commit != nil {
			x.Summary += fmt.Sprintf(" The run at %s (%s) stands for this commit.", owner.Commit.Short(), markOf(owner.commit.runsOf(owner.spec)))
		}
		return x
	}
	if a := r.unfinished(); a != nil {
		switch x.Attempt = a.ID; {
		case a.CanceledBy != "":
			return say(Running, "It is being stopped: %s canceled its job.", a.CanceledBy)
		case a.Status == types.TaskRunning:
			return say(Running, "It is running on %s.", a.Machine)
		}
		return say(Pending, "It has been chosen, and is on its way to a machine.")
	}
	next := e.ranking.candidateAt(e.scope, e.request, t)
	waitsFor := slices.IndexFunc(t.Needs, func(need *spec.Task) bool { return e.runsOf(need).result == nil })
	switch {
	case next != nil:
	case r.passes > 0 && r.failures > 0:
		return say(Succeeded, "It passed, but also failed here: it is flaky.")
	case r.passes > 0:
		return say(Succeeded, "It passed.")
	case r.hopeless:
		return say(Failed, "It was given up after a mishap (%s). %s", r.last.Reason, r.last.Detail)
	case r.exhausted && r.last.Reason == types.ReasonOutOfMemory:
		return say(Failed, "It ran out of memory: %s.", r.last.Detail)
	case r.exhausted:
		return say(Failed, "It failed, and has used up its max_attempts of %d.", t.MaxAttempts)
	case e.unneeded(t) != "":
		return say(NotNeeded, "%s", e.unneeded(t))
	case e.skippedBy(t) != nil:
		x.SkipRule = e.skippedBy(t).name
		return say(SkipRule, "The skip rule %q holds it back.", x.SkipRule)
	case e.graph.refusals[t] != "":
		return say(BackOff, "Its executor refuses it, and is asked again at growing intervals: %s.", e.graph.refusals[t])
	case shape.obstacle != "":
	case waitsFor >= 0:
		for _, need := range t.Needs {
			if e.runsOf(need).result == nil && (e.runsOf(need).exhausted || e.routeTo(need).blockedBy != nil) {
				x.Dependency = need.Name
				return say(Dependency, "Its dependency %q has not succeeded, and will not as things stand.", need.Name)
			}
		}
		x.Dependency = t.Needs[waitsFor].Name
		return say(Dependency, "It waits for its dependency %q.", x.Dependency)
	case t.HeadOnly:
		return say(Dependency, "It is head_only, and waits for its run at an older commit to end.")
	default:
		return say(NotNeeded, "This run does no backfill.")
	}
	if shape.obstacle != "" {
		x.Nearest, x.Lacks = shape.nearest, shape.lacks
		return say(NoMachine, "It cannot run: %s.", shape.obstacle)
	}
	if x.QueuePosition = e.ranking.standingOf(next); shape.pool.paused {
		return say(Paused, "Pool %q is paused.", shape.pool.name)
	}
	return say(Queued, "It waits for a machine, in place %d of %d, %s.", x.Place, x.QueueLength, Aim(next.purpose))
}

// unneeded says why nothing wants the task here, if so.
func (e *explainer) unneeded(t *spec.Task) string {
	switch c := e.commit; {
	case c == nil && !e.request.needs(t):
		return "No unfinished job needs it."
	case c == nil:
	case c.Role != history.Scheduled:
		return "The commit is outside the window. Trigger a job to run it."
	case c.graph.priorities[c.OnMain][t.Index] == 0:
		if i := slices.IndexFunc(t.Jobs, func(j *spec.Job) bool { return j.Schedule != nil }); i >= 0 {
			return fmt.Sprintf("It runs with the periodic job %q, on the schedule %q. Trigger that to run it now.", t.Jobs[i].Name, t.Jobs[i].Schedule)
		}
		return "No job that needs it starts by itself at this commit. Trigger one to run it."
	case c.priorities[t.Index] == 0:
		return "The jobs that needed it were canceled."
	case t.HeadOnly && c.superseded(t):
		return "It is head_only, and a newer commit takes its place."
	}
	return ""
}

// Aim says what a run is for, to end a sentence.
func Aim(purpose types.Purpose) string {
	switch purpose {
	case types.PurposeCover:
		return "to give commits their first result"
	case types.PurposeBackfill:
		return "as backfill"
	case types.PurposeRetry:
		return "to repeat an attempt that did not succeed"
	case types.PurposeSearch:
		return "to find or confirm a culprit"
	}
	return "for a forced, try or periodic job"
}
