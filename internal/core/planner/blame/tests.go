package blame

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/types"
)

// ExaminedTests is the outcome of the search for a group of tests that have all had the same results.
type ExaminedTests struct {
	Examined
	// Tests are in order of name.
	Tests []types.TestName
	Story Story
}

// Story tells what became of a group of tests whose failure begins at a position.
type Story interface {
	// FailsOnlyInSuite reports whether the tests pass when they run alone.
	FailsOnlyInSuite() bool
	// IsNewAt reports whether the commit has added the tests.
	IsNewAt(position int) bool
	// IsGoneSince reports whether the failure has ended on the way to every head, if only because the tests have gone.
	IsGoneSince(position int) bool
	// RenamedFrom returns the failing tests that the commit has given these names, and the position of its parent that has them.
	RenamedFrom(position int) (old []types.TestName, parent int)
}

// testBreak is one break of one group.
type testBreak struct {
	search.Break
	group *ExaminedTests
}

// UpdateTests replaces the findings of a suite's tests.
func (f *Findings) UpdateTests(suite changeset.Series, groups []ExaminedTests) {
	var breaks []testBreak
	var open leads
	for i := range groups {
		open.addShift(groups[i].Shift, groups[i].Tests)
		for _, b := range groups[i].Breaks {
			breaks = append(breaks, testBreak{b, &groups[i]})
		}
	}
	// A renamed test takes over the finding of its old name, which must therefore come first.
	slices.SortStableFunc(breaks, func(a, b testBreak) int { return cmp.Compare(a.Failures[0], b.Failures[0]) })
	var found []Finding
	for _, b := range breaks {
		position := b.Failures[0]
		next := f.findingsOf(suite, b)
		if old, parent := b.group.Story.RenamedFrom(position); len(old) > 0 {
			next = takeOver(found, b, old, parent)
		}
		if len(next) == 0 {
			open.addSuspect(b.Break, b.group.Tests)
		}
		for _, finding := range next {
			finding.Removed = !finding.Fixed && b.group.Story.IsGoneSince(position)
			finding.SuiteOnly = b.group.Story.FailsOnlyInSuite()
			found = append(found, finding)
		}
	}
	if len(groups) == 0 {
		f.Forget(suite)
		return
	}
	f.replace(suite, groups[0].Graph, found, open)
}

// findingsOf returns the findings of a break's tests. There can be several, because tests that different commits
// have broken look alike once those commits have left the window. Only their stored culprits tell them apart.
func (f *Findings) findingsOf(suite changeset.Series, b testBreak) (found []Finding) {
	byRecord := map[*changeset.Culprit]int{}
	for _, test := range b.group.Tests {
		known := f.inherited(suite, test, b.group.Graph, b.Break)
		i, seen := byRecord[known]
		if !seen {
			finding, exists := findingOf(suite, b.group.Examined, b.Break, known)
			if !exists {
				continue
			}
			finding.Added = known == nil && finding.Kind == search.CulpritCommit && b.group.Story.IsNewAt(b.Failures[0])
			i, byRecord[known] = len(found), len(found)
			found = append(found, finding)
		}
		found[i].Tests = append(found[i].Tests, test)
	}
	return found
}

// takeOver gives renamed tests the culprit of their old names at a parent commit. It returns nothing
// if the old names have no culprit yet, or several, since it is not known which test became which.
func takeOver(found []Finding, b testBreak, old []types.TestName, parent int) []Finding {
	var earlier []*Finding
	for i := range found {
		isOld := func(test types.TestName) bool { return slices.Contains(old, test) }
		if found[i].explains(parent) && slices.ContainsFunc(found[i].Tests, isOld) {
			earlier = append(earlier, &found[i])
		}
	}
	if len(earlier) == 0 || slices.ContainsFunc(earlier, func(other *Finding) bool { return other.Last() != earlier[0].Last() }) {
		return nil
	}
	for _, finding := range earlier {
		finding.renamed = finding.Removed
	}
	next := *earlier[0]
	next.Tests, next.failures, next.renamed = b.group.Tests, b.Failures, false
	next.Fixed = search.IsFixedSince(b.group.Graph, b.group.Results, b.Failures[0])
	return []Finding{next}
}

// join returns the culprits of some findings of one task and its tests. Those that name the
// same commit are one culprit, unless only some of them have been fixed or removed since.
func join(findings []Finding) (culprits []search.Culprit) {
	for _, finding := range findings {
		if finding.renamed {
			continue
		}
		next := finding.Culprit
		i := slices.IndexFunc(culprits, func(c search.Culprit) bool {
			return slices.Equal(c.Commits, next.Commits) && c.Kind == next.Kind && c.Fixed == next.Fixed && c.Removed == next.Removed
		})
		if i < 0 {
			culprits = append(culprits, next)
			continue
		}
		c := &culprits[i]
		// The culprit claims no more than the weakest of its searches does.
		if next.Confidence < c.Confidence {
			c.Evidence = next.Evidence
		}
		if !slices.Equal(c.FixedBy, next.FixedBy) {
			c.FixedBy = nil
		}
		c.Added = c.Added && next.Added
		c.SuiteOnly = next.SuiteOnly && (c.SuiteOnly || len(c.Tests) == 0)
		c.Tests = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Tests, next.Tests))))
	}
	return culprits
}
