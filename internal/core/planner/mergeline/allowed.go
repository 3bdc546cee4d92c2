package mergeline

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// separateAllowed divides the tasks of a step's version of a required job into those that must pass and those that
// may fail. The target's version is nil if the job is new.
//
// A task may fail only if the target allows that too, or does not have the task in that job. So a change cannot excuse
// itself by adding allow_failure.
func separateAllowed(target, own *spec.Job) (required, allowed []*spec.Task) {
	// A step may change the number of a task's shards, so the tasks are compared by their suites.
	mustPass := map[types.TaskName]bool{}
	if target != nil && target != own {
		for _, t := range target.Tasks {
			if !t.AllowFailure {
				mustPass[spec.SuiteOf(t.Name)] = true
			}
		}
	}
	for _, t := range own.Tasks {
		if t.AllowFailure && !mustPass[spec.SuiteOf(t.Name)] {
			allowed = append(allowed, t)
		} else {
			required = append(required, t)
		}
	}
	return required, allowed
}

// mayFailAt reports whether a commit of the line has a task, and need not pass it because of allow_failure.
func (l *line) mayFailAt(number int, name types.TaskName) bool {
	t := l.sites[number].Task(name)
	return t != nil && t.AllowFailure && (number == 0 || !l.requires(number, name))
}

// hasAllowedTask reports whether a job, which may be nil, has a task with allow_failure.
func hasAllowedTask(j *spec.Job) bool {
	return j != nil && slices.ContainsFunc(j.Tasks, func(t *spec.Task) bool { return t.AllowFailure })
}
