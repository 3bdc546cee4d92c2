package catalog

import (
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Suite holds the series whose tasks share their tests: one task that has test reports, or all of its shards.
//
// A result in one shard can change which commit another shard should run at, because a test can move between
// them. So the series of a suite become stale together.
type Suite struct {
	name   types.TaskName
	series []*Series
	stale  bool
}

// Name returns the suite's name.
func (s *Suite) Name() types.TaskName { return s.name }

// TakeStale reports whether a series of the suite has become stale since the last call.
func (s *Suite) TakeStale() (wasStale bool) {
	wasStale, s.stale = s.stale, false
	return wasStale
}

func (s *Suite) markStale() {
	s.stale = true
	for _, series := range s.series {
		series.enqueue()
	}
}

// Suite returns the series' suite, or nil if no task of that suite has test reports.
func (s *Series) Suite() *Suite { return s.suite }

// Suite returns the suite of a name, or nil if none of its tasks has test reports.
func (r *Repo) Suite(name types.TaskName) *Suite { return r.suites[name] }

// findSuites puts the series into their suites again, after the tasks files have changed.
func (r *Repo) findSuites() {
	hadSuites := len(r.suites) > 0
	r.suites = map[types.TaskName]*Suite{}
	for _, f := range r.files {
		for _, name := range f.suites {
			r.suites[name] = &Suite{name: name}
		}
	}
	if !hadSuites && len(r.suites) == 0 {
		return
	}
	for _, name := range r.TaskNames() {
		s := r.series[name]
		before := s.suite
		s.suite = r.suites[spec.SuiteOf(name)]
		if s.suite != nil {
			s.suite.series = append(s.suite.series, s)
		} else if before != nil {
			s.MarkStale()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.suites)) {
		r.suites[name].markStale()
	}
}

// suitesOf returns the names of a file's suites that have test reports.
func suitesOf(file *spec.File) (names []types.TaskName) {
	for _, t := range file.Tasks {
		if t.HasReports() {
			names = append(names, spec.SuiteOf(t.Name))
		}
	}
	return slices.Compact(names)
}
