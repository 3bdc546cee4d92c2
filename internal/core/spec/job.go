package spec

import (
	"regexp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/schedule"
	"github.com/scheduler/scheduler/types"
)

// Trigger says for which commits a job is made without anyone asking.
type Trigger int

// The triggers of a job.
const (
	OnEveryCommit Trigger = iota
	OnMainBranch
	OnSchedule
	OnDemand
	// OnRefs is the trigger of a job that chooses its branches, tags and pull requests by name.
	OnRefs
)

// NameFilter selects branches or tags by their short names. The parser supplies it, since it knows the patterns.
type NameFilter interface {
	Matches(name string) bool
	// Patterns returns the patterns as they were written. It is empty for a filter that selects every name.
	Patterns() []string
}

// Job defines a job.
type Job struct {
	Name types.JobName
	// TaskNames names the job's tasks as they were given, without their dependencies.
	TaskNames []types.TaskName
	// Priority is above 0 and at most 1. The scores of the job's tasks are multiplied by it.
	Priority float64
	Trigger  Trigger
	// Schedule is set if the trigger is OnSchedule.
	Schedule *schedule.Schedule
	// Branches, Tags and Targets can be set if the trigger is OnRefs. Targets selects the branches whose pull
	// requests get the job. A nil filter selects nothing.
	Branches, Tags, Targets NameFilter
	// InQueue is set if the file's commit_queue names the job.
	InQueue *QueueRule

	// Index is the job's place in File.Jobs.
	Index int
	// Tasks are the wanted tasks and every task that they depend on, dependencies first.
	Tasks []*Task
}

// QueueRule says how a merge queue uses a job.
type QueueRule struct {
	// Locations, if there are any, limits the job to the changes in which the path of some changed file matches one.
	Locations []*regexp.Regexp
	// Experimental is set if the job runs, but a change lands whatever its result.
	Experimental bool
}

// Applies reports whether a commit gets the job without anyone asking. onMain says whether the commit is
// on the main branch, and branches names the branches that it belongs to.
func (j *Job) Applies(onMain bool, branches ...string) bool {
	return j.Trigger == OnEveryCommit || j.Trigger == OnMainBranch && onMain ||
		j.Branches != nil && slices.ContainsFunc(branches, j.Branches.Matches)
}

// RunsForTag reports whether a new tag, given by its full name, starts the job.
func (j *Job) RunsForTag(tag types.Ref) bool { return j.Tags != nil && j.Tags.Matches(TagName(tag)) }

// TriedByDefault reports whether a try run that names no jobs includes this one. The target is the full name of the
// branch that the change is for. If it is empty, the jobs for all targets are included.
func (j *Job) TriedByDefault(target types.Ref) bool {
	wanted := j.Trigger == OnEveryCommit || j.Targets != nil && (target == "" || j.Targets.Matches(BranchName(target)))
	return wanted && !slices.ContainsFunc(j.Tasks, func(t *Task) bool { return t.HeadOnly })
}
