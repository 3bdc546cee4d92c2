package mergeline

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/spec"
)

// leaveOutUntouched takes the tasks out of each step's requirement that no step up to it has touched, unless another
// required task needs them. The target's result stands for those. A step answers for all steps ahead of it, because they
// may land on its results alone.
func (l *line) leaveOutUntouched(required []*requirement) {
	var untouched spec.TaskSet
	for number := 1; number < len(required); number++ {
		untouched = l.stillUntouched(untouched, number)
		if untouched == nil {
			return
		}
		whole := required[number]
		if !whole.isKnown() {
			continue
		}
		// Steps may share one requirement, so it is copied.
		r := *whole
		r.tasks, r.needs = spec.Needed(whole.tasks, untouched.Has), make([]bool, len(whole.needs))
		for _, t := range r.tasks {
			r.needs[t.Index] = true
		}
		r.experiments = slices.DeleteFunc(spec.Needed(whole.experiments, untouched.Has), func(t *spec.Task) bool { return r.needs[t.Index] })
		required[number] = &r
	}
}

// stillUntouched returns the tasks that no step up to some number has touched, given the answer for the step before.
func (l *line) stillUntouched(before spec.TaskSet, number int) spec.TaskSet {
	untouched := slices.Clone(l.step(number).Untouched)
	if number == 1 || untouched == nil {
		return untouched
	}
	for _, t := range l.sites[number].file().Tasks {
		earlier := l.sites[number-1].Task(t.Name)
		untouched[t.Index] = untouched[t.Index] && earlier != nil && before.Has(earlier)
	}
	return untouched
}

// isRuledOut reports whether a commit of the line is a step that cannot have changed the result of one of its tasks.
func (l *line) isRuledOut(number int, t *spec.Task) bool {
	return number > 0 && l.step(number).Untouched.Has(t)
}
