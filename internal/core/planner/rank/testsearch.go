package rank

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/blame"
	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/evidence"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/internal/core/planner/verdict"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// This file has the part of a searchRanker that searches for the culprits of single tests.

func suiteKey(s *catalog.Series) changeset.Series {
	return changeset.Series{Repo: s.Repo().Name(), Task: spec.SuiteOf(s.Name()), OfTests: true}
}

func groupKey(suite changeset.Series, g *evidence.Group) search.Key {
	return search.Key{Task: suite.Task, Test: g.Tests[0].Name}
}

// examineTests shows each group of failing tests in a series' suite to the search, unless another
// series of the suite has just done so. It reports whether the repository's culprits have changed.
func (r *searchRanker) examineTests(repo *window.Repo, s *catalog.Series) (culpritsChanged bool) {
	if s.Suite() == nil {
		return r.forgetTests(s)
	}
	wasStale := s.Suite().TakeStale()
	if !wasStale {
		return false
	}
	suite := suiteKey(s)
	groups := evidence.Groups(repo, suite.Task, r.traceChanges)
	searches := r.of(suite.Repo)
	examined := make([]blame.ExaminedTests, len(groups))
	for i, g := range groups {
		key := groupKey(suite, g)
		changed := searches.Examine(key, search.Subject{
			Graph: repo.GraphOf(suite.Task), Results: g.Results, Prober: g,
			TraceFixes: r.traceChanges, TraceFlakiness: r.traceChanges,
		})
		culpritsChanged = culpritsChanged || changed
		examined[i] = blame.ExaminedTests{
			Examined: blame.Examined{
				Graph: repo.GraphOf(suite.Task), Results: g.Results, Breaks: searches.Breaks(key, g.Results), Shift: searches.Shift(key), EvidenceAt: g.FailureAt,
			},
			Tests: testresult.Names(g.Tests), Story: g,
		}
	}
	r.findings.UpdateTests(suite, examined)
	dropped := r.replaceGroups(suite, groups)
	return culpritsChanged || dropped
}

// forgetTests drops the searches of a series' suite if the suite is gone. It reports whether the culprits have changed.
func (r *searchRanker) forgetTests(s *catalog.Series) (culpritsChanged bool) {
	if len(r.groups) == 0 {
		return false
	}
	suite := suiteKey(s)
	if s.Repo().Suite(suite.Task) != nil {
		return false
	}
	r.findings.Forget(suite)
	return r.replaceGroups(suite, nil)
}

// replaceGroups keeps a suite's new groups, and drops the searches of the old ones that they do not continue.
func (r *searchRanker) replaceGroups(suite changeset.Series, groups []*evidence.Group) (culpritsChanged bool) {
	current := map[search.Key]bool{}
	for _, g := range groups {
		current[groupKey(suite, g)] = true
	}
	for _, old := range r.groups[suite] {
		if key := groupKey(suite, old); !current[key] {
			changed := r.of(suite.Repo).Forget(key)
			culpritsChanged = culpritsChanged || changed
		}
	}
	if len(groups) == 0 {
		delete(r.groups, suite)
	} else {
		r.groups[suite] = groups
	}
	return culpritsChanged
}

// addTestWishes adds the runs of a series' task that the searches of its suite's tests ask for.
func (r *searchRanker) addTestWishes(wishes []wish, s *catalog.Series) []wish {
	if s.Suite() == nil {
		return wishes
	}
	suite := suiteKey(s)
	for _, g := range r.groups[suite] {
		for _, next := range r.of(suite.Repo).NextRuns(groupKey(suite, g)) {
			t, partial := g.RunAt(next.Position)
			if t.Name != s.Name() {
				continue
			}
			w := wish{Run: next}
			if partial {
				w.tests = g.Tests
			}
			wishes = addWish(wishes, w)
		}
	}
	return wishes
}

// wish is a run of one task that one or more searches ask for.
type wish struct {
	search.Run
	// tests are in order of name. If there are none, the whole task must run.
	tests []testresult.Test
}

// addWish adds a wish to a list, in which the wishes for one commit share one run.
func addWish(wishes []wish, next wish) []wish {
	i := slices.IndexFunc(wishes, func(w wish) bool { return w.Position == next.Position })
	if i < 0 {
		return append(wishes, next)
	}
	w := &wishes[i]
	w.Gain = max(w.Gain, next.Gain)
	if w.tests == nil || next.tests == nil {
		w.tests = nil
		return wishes
	}
	both := slices.Concat(w.tests, next.tests)
	slices.SortFunc(both, func(a, b testresult.Test) int { return cmp.Compare(a.Name, b.Name) })
	// Tests that do not fit into this run get the next one.
	both = slices.Compact(both)
	if verdict.Select(both) != nil {
		w.tests = both
	}
	return wishes
}

func (w wish) selection() []types.SelectedTest { return verdict.Select(w.tests) }
