package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// attempt is a task's record, linked to where it belongs. An unfinished one is
// kept even if it belongs nowhere any more.
type attempt struct {
	*types.Task
	// spec is nil if the planner never saw the task's definition.
	spec *spec.Task
	// commit is set for a regular or forced task whose commit is in the history.
	commit *commit
	// request is set for a task of a forced or try job.
	request *request
	// forgiven is set if its mishap, unless a time-out, draws on no budget.
	forgiven bool
	// capped is set if it has all the memory that its pool could give when it started.
	capped bool
	// turn is what its start has done to a streak.
	turn turn

	// region is working space for ranking the commits that the task owns.
	region region
}

func (a *attempt) didNotSucceed() bool { return a.Status.Done() && a.Status != types.TaskSuccess }

// Report is news of a task.
type Report struct {
	types.TaskResult
	ReuseKey   types.Fingerprint
	ReusedFrom types.TaskID
}

// Update applies news of an unfinished task, and reports whether it did. It
// returns false, and changes nothing, if the task is unknown or has already finished.
func (p *Planner) Update(now time.Time, id types.TaskID, report Report) bool {
	a := p.attempts[id]
	if a == nil || a.Status.Done() {
		return false
	}
	result := report.TaskResult
	result.ExecutorID = cmp.Or(result.ExecutorID, a.ExecutorID)
	if result.Status == types.TaskFailure && slices.Contains(a.SkipExitCodes, result.ExitCode) {
		result.Status, result.Reason, result.Permanent = types.TaskMishap, types.ReasonSkipped, true
		result.Detail = fmt.Sprintf("exit code %d says that this commit cannot be tested", result.ExitCode)
	}
	if result.Status.Done() && result.Finished.IsZero() {
		result.Finished = now
	}
	if result == a.TaskResult {
		return true
	}
	a.TaskResult, a.ReusedFrom, a.ReuseKey = result, report.ReusedFrom, cmp.Or(report.ReuseKey, a.ReuseKey)
	p.changes.task(a.Task)
	if !a.Status.Done() {
		return true
	}
	if p.count(a, -1); a.Reason == types.ReasonQuota {
		p.withdraw(now, a)
	} else {
		p.learnMemory(a)
		p.attemptChanged(now, a)
	}
	p.forgetIfUnused(a)
	return true
}

// Forgive has a mishap draw on no budget, since its cause has been mended.
func (p *Planner) Forgive(now time.Time, id types.TaskID) {
	if a := p.attempts[id]; a != nil && a.Status == types.TaskMishap && !a.forgiven {
		a.forgiven = true
		p.attemptChanged(now, a)
	}
}

// Refund turns a task's failure into a mishap that says nothing of its commit, and draws on no budget.
func (p *Planner) Refund(now time.Time, id types.TaskID) {
	if a := p.attempts[id]; a != nil && a.didNotSucceed() && a.Reason != types.ReasonBadMachine {
		a.Detail = fmt.Sprintf("it ended as %s (%s) on a machine whose tasks pass elsewhere", a.Status, a.Reason)
		a.Status, a.Reason, a.Permanent = types.TaskMishap, types.ReasonBadMachine, false
		p.changes.task(a.Task)
		p.attemptChanged(now, a)
	}
}

// LoseOutputs notes that a success's outputs are gone. It runs again once something needs them.
func (p *Planner) LoseOutputs(now time.Time, id types.TaskID) {
	if a := p.attempts[id]; a != nil && a.Status == types.TaskSuccess && !a.OutputsLost {
		a.OutputsLost = true
		p.changes.task(a.Task)
		p.attemptChanged(now, a)
	}
}

// Restore takes over stored records: all tasks and regular jobs of commits that
// SetHistory added, all tasks of a job given to AddJob, unfinished tasks, and
// the tasks of commits that a force push removed. Known records are ignored.
func (p *Planner) Restore(now time.Time, records Records) {
	maps.Copy(p.streaks, records.Streaks)
	if maps.Copy(p.sizes, records.Sizes); len(records.Sizes) > 0 {
		p.reshape()
	}
	var linked []*attempt
	for _, task := range records.Tasks {
		a := p.attempts[task.ID]
		if a == nil {
			a = &attempt{Task: task, forgiven: task.Created.Before(p.settings.ForgiveBefore) && task.Reason != types.ReasonSkipped && task.Status.Done()}
			p.attempts[task.ID] = a
			if !a.Status.Done() {
				p.count(a, 1)
			}
		}
		if p.link(a) {
			linked = append(linked, a)
		}
		if r := p.repos[a.Repo]; r != nil && a.commit != nil {
			p.claim(r, a)
		} else if r != nil {
			p.disown(r, a)
		}
		p.forgetIfUnused(a)
	}
	for _, a := range linked {
		p.tally(a)
	}
	p.restoreJobs(now, records.Jobs)
	settled := map[*request]bool{nil: true}
	for _, a := range linked {
		if !settled[a.request] {
			settled[a.request] = true
			p.settleRequest(now, a.request)
		}
	}
}

// link attaches an attempt to its commit and its request, and reports whether that is new.
func (p *Planner) link(a *attempt) (linked bool) {
	if a.Discarded {
		return false
	}
	if c := p.commitOf(a.RepoState); c != nil && a.commit == nil && c.task(a.Name) != nil {
		t := c.task(a.Name)
		if a.request == nil && (t.Definition != a.Definition || a.Created.Before(p.settings.IgnoreBefore)) {
			a.Discarded, a.Blamelist = true, nil
			p.changes.task(a.Task)
			return false
		}
		a.spec, a.commit, linked = t, c, true
		c.add(a)
	}
	if r := p.requests[requestKey{a.RepoState, a.ForcedJob}]; r != nil && a.request == nil && r.task(a.Name) != nil {
		a.spec, a.request, linked = r.task(a.Name), r, true
		r.add(a)
	}
	return linked
}

// commitOf returns the commit of the history that a state without a patch is at, or nil.
func (p *Planner) commitOf(state types.RepoState) *commit {
	if r := p.repos[state.Repo]; r != nil && !state.IsTry() {
		return r.byID[state.Commit]
	}
	return nil
}

// Resume returns what is needed to trigger an unfinished task again, if the planner still knows it.
func (p *Planner) Resume(id types.TaskID) (Start, bool) {
	a := p.attempts[id]
	if a == nil || a.commit == nil && a.request == nil {
		return Start{}, false
	}
	start := Start{Task: a.Task, Spec: a.spec}
	for _, parentID := range a.Parents {
		parent := p.attempts[parentID]
		if parent == nil {
			return Start{}, false
		}
		start.Parents = append(start.Parents, parent.Task)
	}
	return start, true
}

// count adds an unfinished task to the totals, or takes it out.
func (p *Planner) count(a *attempt, delta int) {
	pool := p.pool(a.Pool)
	pool.active += delta
	if a.Purpose == types.PurposeSearch {
		pool.searching += delta
	}
	if !a.IsTry() {
		r := p.repo(a.Repo)
		if r.running[a.Name] += delta; r.running[a.Name] == 0 {
			delete(r.running, a.Name)
		}
		p.markStale(r.series[a.Name])
	}
}

func (p *Planner) forgetIfUnused(a *attempt) {
	if a.Status.Done() && a.commit == nil && a.request == nil {
		delete(p.attempts, a.ID)
	}
}

func (p *Planner) attemptChanged(now time.Time, a *attempt) {
	p.tally(a)
	if a.commit != nil {
		p.settleJobsOf(now, a)
	}
	if a.request != nil {
		p.settleRequest(now, a.request)
	}
}

// tally sums up the attempt's cells again, and marks all that can depend on them.
func (p *Planner) tally(a *attempt) {
	if a.request != nil {
		a.request.tally(a.spec)
		p.markRequestStale(a.request)
	}
	c := a.commit
	if c == nil {
		return
	}
	c.tally(a.spec)
	own := c.graph.series[a.spec.Index]
	p.markStale(own)
	if a.Status == types.TaskSuccess {
		for _, dependant := range a.spec.NeededBy {
			p.markStale(c.graph.series[dependant.Index])
		}
	}
	if len(own.repo.watchers) == 0 || len(a.spec.NeededBy) == 0 {
		return
	}
	seen := make([]bool, len(c.cells))
	for stack := slices.Clone(a.spec.NeededBy); len(stack) > 0; {
		t := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; seen[t.Index] {
			continue
		}
		seen[t.Index], stack = true, append(stack, t.NeededBy...)
		if s := c.graph.series[t.Index]; own.repo.watchers[s] {
			p.markStale(s)
		}
	}
}

// start makes the record of a chosen candidate.
func (p *Planner) start(c *candidate) Start {
	s, t := c.scope, c.task
	task := &types.Task{
		ID:            p.settings.NewID(),
		TaskKey:       types.TaskKey{RepoState: s.state, Name: t.Name, ForcedJob: s.forcedJob},
		Purpose:       c.purpose,
		Score:         p.scoreOf(c),
		Pool:          t.Dimensions.Pool(),
		Resources:     c.shape().key.resources,
		Created:       p.now,
		Definition:    t.Definition,
		SkipExitCodes: t.SkipExitCodes,
		TaskResult:    types.TaskResult{Status: types.TaskPending},
	}
	if last := s.runsOf(t).last; last != nil {
		task.Attempt, task.RetryOf = last.Attempt+1, last.ID
	}
	start := Start{Task: task, Spec: t}
	for _, earlier := range s.runsOf(t).attempts {
		if earlier.BlamesMachine() && !earlier.Started.IsZero() {
			start.Failures = append(start.Failures, types.Failure{Task: earlier.ID, Machine: earlier.Machine})
		}
	}
	for _, need := range t.Needs {
		parent := s.runsOf(need).result
		task.Parents, start.Parents = append(task.Parents, parent.ID), append(start.Parents, parent.Task)
	}
	start.Due = p.dueSince(c)
	a := &attempt{Task: task, request: c.request, spec: t}
	if most := c.shape().pool.maxMemory; most > 0 {
		a.capped = task.Resources.MemoryBytes >= most
	}
	if c.request != nil {
		c.request.add(a)
	}
	if at := p.commitOf(s.state); at != nil && at.task(t.Name) != nil {
		a.commit = at
		at.add(a)
	}
	p.attempts[task.ID] = a
	p.changes.task(task)
	p.count(a, 1)
	if a.commit != nil {
		p.takeBlamelist(a)
	}
	p.attemptChanged(p.now, a)
	start.Scored = task.Blamelist
	return start
}

func (p *Planner) dueSince(c *candidate) time.Time {
	due := c.time
	if c.request == nil {
		due = c.scope.commit.seen
	}
	waitFor := func(a *attempt) {
		if a != nil && a.Finished.After(due) {
			due = a.Finished
		}
	}
	waitFor(c.scope.runsOf(c.task).last)
	for _, need := range c.task.Needs {
		waitFor(c.scope.runsOf(need).result)
	}
	if due.After(p.now) { // by an executor's clock
		return p.now
	}
	return due
}
