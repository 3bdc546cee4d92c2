package blame

import (
	"cmp"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/types"
)

// leads is what the searches of one task or suite have found besides culprits. None of it is stored.
type leads struct {
	suspects []openBreak
	shifts   []search.Shift
}

// openBreak is a suspect, with the positions of the failures that it explains.
type openBreak struct {
	search.Suspect
	failures []int
}

func (l *leads) addSuspect(b search.Break, tests []types.TestName) {
	if b.Suspect != nil {
		suspect := *b.Suspect
		suspect.Tests = tests
		l.suspects = append(l.suspects, openBreak{suspect, b.Failures})
	}
}

func (l *leads) addShift(found *search.Shift, tests []types.TestName) {
	if found != nil {
		shift := *found
		shift.Tests = tests
		l.shifts = append(l.shifts, shift)
	}
}

// Suspects returns the searches that have not named a commit yet, by repository and task.
func (f *Findings) Suspects() (suspects []search.Suspect) {
	for _, series := range f.seriesWithLeads() {
		for _, b := range f.open[series].suspects {
			suspects = append(suspects, b.Suspect)
		}
	}
	return suspects
}

// SuspectsBehind is like Behind, for the searches that have no culprit yet.
func (f *Findings) SuspectsBehind(series changeset.Series, suite types.TaskName, position int, tests []types.TestName) (suspects []search.Suspect) {
	ofTests := f.open[changeset.Series{Repo: series.Repo, Task: suite, OfTests: true}]
	for _, b := range slices.Concat(f.open[series].suspects, ofTests.suspects) {
		if slices.Contains(b.failures, position) && (len(b.Tests) == 0 || slices.Contains(tests, b.Tests[0])) {
			suspects = append(suspects, b.Suspect)
		}
	}
	return suspects
}

// Shifts returns the commits that have made a task or a test flaky, by repository and task.
func (f *Findings) Shifts() (shifts []search.Shift) {
	for _, series := range f.seriesWithLeads() {
		shifts = append(shifts, f.open[series].shifts...)
	}
	return shifts
}

func (f *Findings) seriesWithLeads() []changeset.Series {
	rank := map[bool]int{true: 1}
	return slices.SortedFunc(maps.Keys(f.open), func(a, b changeset.Series) int {
		return cmp.Or(cmp.Compare(a.Repo, b.Repo), cmp.Compare(a.Task, b.Task), rank[a.OfTests]-rank[b.OfTests])
	})
}
