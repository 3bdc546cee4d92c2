package scope

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
)

// A job waits for a task with allow_failure as for any other, because a task runs only while an unfinished job needs
// it. Once such a task has ended without a pass it is excused, and the job's status follows from its other tasks.

// DecidingTasks returns the tasks of a job that are not excused. The caller must not change the slice.
//
// A task that depends on an excused one never runs, and is excused too if it may fail. Any other task is never
// excused, so no job passes for want of its result.
func (s *Scope) DecidingTasks(j *spec.Job) []*spec.Task {
	if !slices.ContainsFunc(j.Tasks, func(t *spec.Task) bool { return t.AllowFailure }) {
		return j.Tasks
	}
	var deciding []*spec.Task
	excused := map[*spec.Task]bool{}
	// A job lists each task after its dependencies.
	for _, t := range j.Tasks {
		r := s.Runs(t)
		isCutOff := r.active == 0 && slices.ContainsFunc(t.Needs, func(need *spec.Task) bool { return excused[need] })
		if t.AllowFailure && r.success == nil && (r.exhausted || r.spoiled || isCutOff) {
			excused[t] = true
		} else {
			deciding = append(deciding, t)
		}
	}
	return deciding
}

// AllowedFailurePrefix begins every AllowedFailureDetail that is not empty. It is part of the stored records.
const AllowedFailurePrefix = "did not pass, which is allowed: "

// AllowedFailureDetail names the tasks that a job has passed without, for the job's Detail. It is empty if
// there are none.
func (s *Scope) AllowedFailureDetail(j *spec.Job) string {
	// maxNamed keeps the record of a job with a large matrix small.
	const maxNamed = 5
	var names []string
	for _, t := range j.Tasks {
		if t.AllowFailure && s.Runs(t).passes == 0 {
			names = append(names, string(t.Name))
		}
	}
	if len(names) == 0 {
		return ""
	}
	if len(names) > maxNamed {
		names = append(names[:maxNamed], "and more")
	}
	return AllowedFailurePrefix + strings.Join(names, ", ")
}
