package planner

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Health sums up the latest results of a branch.
type Health struct {
	// Jobs counts the head's regular jobs, apart from head-only ones that are left to a newer commit.
	Jobs int
	// Passed counts the jobs that have passed at the head.
	Passed int
	// Canceled names the jobs that somebody canceled at the head.
	Canceled []types.JobName
	// Standing holds the head's finished jobs whose results stand from earlier commits, by their tasks' paths.
	Standing []types.Job
	// Verdicts holds, for each of the head's jobs, its newest finished run on the branch, if it has one.
	Verdicts []types.Job
	// Failures are the head's tasks whose newest result on the branch is a failure.
	Failures []Failure
	// AllowedFailures are like Failures, for the tasks with allow_failure, which are not among those.
	AllowedFailures []Failure
}

// Failure is a failed attempt.
type Failure struct {
	Task    types.TaskName
	Attempt types.TaskID
	Commit  types.CommitID
	// Tests names the tests that failed and were not muted, unless there are too many to follow.
	Tests []types.TestName
	// Culprits are those that the search traces this failure to so far.
	Culprits []Culprit
	// Suspects are the searches for it that have not named a commit yet.
	Suspects []Suspect
}

// HealthOf returns the Health of the branch with some head. Where commits come faster
// than results, the head seldom has results of its own, so it looks back along
// first parents for the newest. A branch other than main is judged only by its head
// and by the commits that are not on main's first-parent line.
//
// Several branches can have one head. The jobs that only other branches bring to it are left out.
func (p *Planner) HealthOf(name types.Repo, head, main types.CommitID, branch string) (h Health) {
	repo := p.windows.Repo(name)
	top := repo.Commit(head)
	if top == nil || top.File == nil {
		return h
	}
	line := ownCommits(top, repo.Commit(main))
	branches := []string{branch}
	// The branch that stands in for a detached HEAD has a name that no commit knows.
	if !slices.Contains(top.Branches, branch) {
		branches = top.Branches
	}
	for _, j := range top.File.Jobs {
		if j.Applies(top.OnMain, branches...) {
			h.countJob(top, j)
			h.addVerdict(j, line)
		}
	}
	for _, t := range top.File.Tasks {
		mayRunHere := func(j *spec.Job) bool { return j.Trigger != spec.OnRefs || j.Applies(top.OnMain, branches...) }
		if len(t.Jobs) == 0 || slices.ContainsFunc(t.Jobs, mayRunHere) {
			h.addFailure(t, line)
		}
	}
	p.refresh()
	for i, f := range h.Failures {
		p.addCauses(&h.Failures[i], repo.Commit(f.Commit))
	}
	h.Failures, h.AllowedFailures = separateAllowed(h.Failures, repo, top)
	return h
}

// ownCommits returns a head and its first parents that have a tasks file, newest first,
// down to where the line joins main's line. It leaves out the parents at which nothing has happened.
// The argument main may be nil.
func ownCommits(head, main *window.Commit) (line []*window.Commit) {
	onMain := map[*window.Commit]bool{}
	if head != main {
		for c := main; c != nil; c = c.FirstParent() {
			onMain[c] = true
		}
	}
	for c := head; c != nil && (c == head || !onMain[c]); c = c.FirstParent() {
		if c.File != nil && (c == head || c.HasAnyRecord()) {
			line = append(line, c)
		}
	}
	return line
}

// countJob counts a job by its status at the head.
func (h *Health) countJob(head *window.Commit, j *spec.Job) {
	status := head.EffectiveStatus(j)
	if status == types.JobCanceled && head.Job(j).CanceledBy == "" {
		return // it is head-only, and a newer commit takes its place
	}
	h.Jobs++
	if status.Done() && status != types.JobCanceled && head.JobOrigin(j) != head {
		h.Standing = append(h.Standing, head.Job(j))
	}
	switch status {
	case types.JobSuccess:
		h.Passed++
	case types.JobCanceled:
		h.Canceled = append(h.Canceled, j.Name)
	}
}

// addVerdict adds the newest run of one of the head's jobs that finished and was not canceled.
func (h *Health) addVerdict(j *spec.Job, line []*window.Commit) {
	for i, c := range line {
		there := j
		if c.File != line[0].File {
			there = c.File.Job(j.Name)
		}
		if there == nil || i > 0 && !c.HasRecord(there) {
			continue
		}
		if status := c.EffectiveStatus(there); status.Done() && status != types.JobCanceled {
			job := c.Job(there)
			job.Status = status
			h.Verdicts = append(h.Verdicts, c.AtOrigin(job))
			return
		}
	}
}

// addFailure adds the newest result of one of the head's tasks, if that is a failure.
func (h *Health) addFailure(t *spec.Task, line []*window.Commit) {
	for _, c := range line {
		there := t
		if c.File != line[0].File {
			there = c.Task(t.Name)
		}
		if there == nil {
			continue
		}
		r := c.Runs(there)
		if r.Passes() > 0 {
			return
		}
		if r.Failures() > 0 {
			a := r.Representative()
			h.Failures = append(h.Failures, Failure{Task: t.Name, Attempt: a.ID, Commit: c.ID, Tests: testresult.Names(a.UnmutedFailures())})
			return
		}
	}
}

// OutcomeOf names the tasks and the tests that have decided how a job ended. It knows the regular jobs in the window,
// and the other jobs that the last call of TakeChanges returned.
func (p *Planner) OutcomeOf(job *types.Job) changeset.Outcome {
	if job.Kind != types.JobRegular {
		return p.changes.TakenOutcome(job.ID)
	}
	if c := p.windows.Commit(job.RepoState); c != nil && c.File != nil && c.File.Job(job.Name) != nil {
		return c.Outcome(c.File.Job(job.Name))
	}
	return changeset.Outcome{}
}
