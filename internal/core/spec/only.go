package spec

import (
	"slices"

	"github.com/scheduler/scheduler/types"
)

// Select returns the tasks that any of some texts selects, as Selector does.
func (f *File) Select(texts ...string) []*Task {
	var selectors []func(string) bool
	for _, text := range texts {
		selectors = append(selectors, Selector(text))
	}
	return slices.DeleteFunc(slices.Clone(f.Tasks), func(t *Task) bool {
		return !slices.ContainsFunc(selectors, func(selects func(string) bool) bool { return selects(string(t.Name)) })
	})
}

// Only returns a file with just some of the tasks, and those that they depend on. The tasks keep their definitions, so
// the two files share their results.
//
// Each of the given tasks gets a job that runs at every commit, whatever the triggers of its own jobs. A head-only task
// keeps those triggers, so that no deployment runs from the wrong branch.
func (f *File) Only(wanted []*Task) (*File, error) {
	var tasks []*Task
	for _, t := range Closure(wanted...) {
		copied := *t
		copied.Needs, copied.NeededBy, copied.Jobs = nil, nil, nil
		tasks = append(tasks, &copied)
	}
	jobs := []*Job{}
	for _, t := range wanted {
		if !t.HeadOnly {
			jobs = append(jobs, &Job{Name: types.JobName(t.Name), TaskNames: []types.TaskName{t.Name}})
			continue
		}
		for _, j := range t.Jobs {
			narrowed := *j
			narrowed.Name, narrowed.TaskNames = types.JobName(t.Name), []types.TaskName{t.Name}
			if len(t.Jobs) > 1 {
				narrowed.Name += " in " + j.Name
			}
			jobs = append(jobs, &narrowed)
		}
	}
	return Link(tasks, jobs)
}
