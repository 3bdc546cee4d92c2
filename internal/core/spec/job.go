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
)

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
// on the main branch.
func (j *Job) Applies(onMain bool) bool {
	return j.Trigger == OnEveryCommit || j.Trigger == OnMainBranch && onMain
}

// TriedByDefault reports whether a try run that names no jobs includes this one.
func (j *Job) TriedByDefault() bool {
	return j.Trigger == OnEveryCommit && !slices.ContainsFunc(j.Tasks, func(t *Task) bool { return t.HeadOnly })
}
