// Package blame says which culprit is behind which failure, and remembers a culprit for as long as its
// failure lasts.
//
// The search sees only the window. Once a culprit's parent has left it, the search can say no more than that the
// task has been failing since before the window. So each culprit is stored, together with some of the failures
// that it explains. If the search later traces one of those failures to the edge of the window, the stored culprit
// is the answer. The stored failures are renewed as the window moves, and so hand the culprit on from one to the next.
//
// # Invariant
//
// A task's findings follow from its latest search and from its stored culprits, and the stored culprits are then
// replaced by those findings. A culprit that a pass has retracted, or whose failures a force push has removed, is
// therefore forgotten. Doing the same step twice changes nothing, so a restart changes nothing either.
package blame

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/dag"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/types"
)

// Finding is a culprit, with the failures that it explains.
type Finding struct {
	search.Culprit
	// Failure is an attempt that failed at the last of the culprit's commits.
	Failure types.TaskID
	// failures holds the positions of the failed commits, in rising order.
	failures []int
	// renamed is set if the finding's tests live on under other names, in a finding of their own.
	renamed bool
}

func (f *Finding) explains(position int) bool {
	_, found := slices.BinarySearch(f.failures, position)
	return found
}

// Examined is the outcome of one task's search.
type Examined struct {
	Graph   *dag.Graph
	Results []search.Result
	Breaks  []search.Break
	// Shift is the start of the task's flakiness, or nil.
	Shift *search.Shift
	// EvidenceAt returns an attempt that failed at a position.
	EvidenceAt func(position int) types.TaskID
}

// Findings holds the findings of all tasks.
type Findings struct {
	// AllowsFailureAt, if set, reports whether a task has allow_failure at a commit, and whether that is known.
	AllowsFailureAt func(changeset.Series, types.CommitID) (allowed, known bool)

	// current and stored have an entry only for a task that has a culprit.
	current map[changeset.Series][]Finding
	stored  changeset.Culprits
	// open has an entry only for a task with a suspect or a shift.
	open map[changeset.Series]leads
	// remember is set if culprits are stored.
	remember bool
	changes  *changeset.Set
}

// New returns Findings without any culprit. Unless remember is set, a culprit ends when it leaves the window.
func New(remember bool, changes *changeset.Set) *Findings {
	return &Findings{
		current: map[changeset.Series][]Finding{}, stored: changeset.Culprits{}, open: map[changeset.Series]leads{},
		remember: remember, changes: changes,
	}
}

// Restore takes over stored culprits. It must come before their tasks' first Update.
func (f *Findings) Restore(stored changeset.Culprits) {
	if f.remember {
		maps.Copy(f.stored, stored)
	}
}

// Update replaces the findings of a task.
func (f *Findings) Update(series changeset.Series, e Examined) {
	var found []Finding
	var open leads
	open.addShift(e.Shift, nil)
	for _, b := range e.Breaks {
		next, exists := findingOf(series, e, b, f.inherited(series, "", e.Graph, b))
		if !exists {
			open.addSuspect(b, nil)
			continue
		}
		// Branches that have the same culprit are no longer joined once it has left the window.
		i := slices.IndexFunc(found, func(other Finding) bool { return other.Last() == next.Last() })
		if i < 0 {
			found = append(found, next)
			continue
		}
		fixed := found[i].Fixed && next.Fixed
		// The culprit's own commit can come back into the window, without the parent that proved it.
		if found[i].Kind == search.CulpritBeforeWindow {
			found[i].Culprit = next.Culprit
		}
		found[i].Fixed = fixed
		found[i].failures = slices.Sorted(slices.Values(slices.Concat(found[i].failures, next.failures)))
	}
	f.replace(series, e.Graph, found, open)
}

func (f *Findings) replace(series changeset.Series, g *dag.Graph, found []Finding, open leads) {
	f.markAllowed(series, found)
	if len(found) == 0 {
		f.Forget(series)
	} else {
		f.current[series] = found
	}
	if len(found) > 0 && f.remember {
		f.store(series, recordsOf(g, found))
	}
	delete(f.open, series)
	if len(open.suspects)+len(open.shifts) > 0 {
		f.open[series] = open
	}
}

// markAllowed marks the findings whose commits let the task fail. One whose commit has left the window keeps its stored mark.
func (f *Findings) markAllowed(series changeset.Series, found []Finding) {
	if f.AllowsFailureAt == nil {
		return
	}
	for i := range found {
		if allowed, known := f.AllowsFailureAt(series, found[i].Last()); known {
			found[i].Allowed = allowed
		}
	}
}

// findingOf returns the finding for a break, and reports whether it has one. known is the break's stored culprit, or nil.
func findingOf(series changeset.Series, e Examined, b search.Break, known *changeset.Culprit) (Finding, bool) {
	if known != nil {
		c := search.Culprit{
			Repo: series.Repo, Task: series.Task, Kind: search.CulpritCommit, Commits: known.Commits, Allowed: known.Allowed,
			Fixed:    search.IsFixedSince(e.Graph, e.Results, b.Failures[0]),
			Evidence: search.Evidence{Confidence: known.Confidence, Before: known.Before, After: known.After},
		}
		if len(c.Commits) > 1 {
			c.Kind = search.CulpritRange
		}
		return Finding{Culprit: c, Failure: known.Evidence, failures: b.Failures}, true
	}
	if b.Culprit == nil {
		return Finding{}, false
	}
	return Finding{Culprit: *b.Culprit, Failure: e.EvidenceAt(b.Failures[0]), failures: b.Failures}, true
}

// inherited returns the stored culprit of a break that leads out of the window, or nil. If several have a
// failure in it, the one with the oldest wins, as it would in the search. The test is empty for a task as a whole.
func (f *Findings) inherited(series changeset.Series, test types.TestName, g *dag.Graph, b search.Break) *changeset.Culprit {
	stored := f.stored[series]
	if len(stored) == 0 {
		return nil
	}
	if !b.OpenEnded {
		return stillLikely(stored, test, b)
	}
	for _, position := range b.Failures {
		for i := range stored {
			_, hasTest := slices.BinarySearch(stored[i].Tests, test)
			if (hasTest || test == "") && slices.Contains(stored[i].Failures, g.At(position).ID) {
				return &stored[i]
			}
		}
	}
	return nil
}

// stillLikely returns the stored culprit of a break whose search has lost some of its confidence, or nil. That happens
// without any news, as old passes leave the window. A name is taken back only once it is more likely wrong than right.
func stillLikely(stored []changeset.Culprit, test types.TestName, b search.Break) *changeset.Culprit {
	if b.Suspect == nil || !b.Narrowed || b.Suspect.Stalled || b.Suspect.Confidence < 0.5 {
		return nil
	}
	for i, c := range stored {
		if c.Commits[len(c.Commits)-1] == b.Suspect.Commit && len(c.Commits) == b.Suspect.Range && (test == "" || slices.Contains(c.Tests, test)) {
			return &stored[i]
		}
	}
	return nil
}

// recordsOf returns the records of the findings that name somebody.
func recordsOf(g *dag.Graph, found []Finding) (records []changeset.Culprit) {
	for _, finding := range found {
		if finding.Kind != search.CulpritBeforeWindow {
			records = append(records, changeset.Culprit{
				Commits: finding.Commits, Tests: finding.Tests, Evidence: finding.Failure, Failures: sample(g, finding.failures),
				Allowed: finding.Allowed, Confidence: finding.Confidence, Before: finding.Before, After: finding.After,
			})
		}
	}
	return records
}

// sample picks the failures to store, newest first, so that a record stays small however long a task fails. It takes
// the newest failure of every branch, because those stay in the window longest. A force push can remove them, so it
// also takes the oldest failure, and others at distances that double.
func sample(g *dag.Graph, failures []int) (ids []types.CommitID) {
	// followed marks the commits that have one of the failures among their descendants.
	followed := make([]bool, g.Len())
	left := len(failures)
	for i := failures[left-1]; left > 0; i-- {
		failed := i == failures[left-1]
		if failed {
			newer := len(failures) - left
			left--
			if !followed[i] || g.At(i).Head || left == 0 || bits.OnesCount(uint(newer)) == 1 {
				ids = append(ids, g.At(i).ID)
			}
		}
		for _, parent := range g.Parents(i) {
			followed[parent] = followed[parent] || followed[i] || failed
		}
	}
	return ids
}

func (f *Findings) store(series changeset.Series, records []changeset.Culprit) {
	if slices.EqualFunc(records, f.stored[series], changeset.Culprit.Equal) {
		return
	}
	f.changes.AddCulprits(series, records)
	if len(records) == 0 {
		delete(f.stored, series)
	} else {
		f.stored[series] = records
	}
}

// Forget drops the findings of a task, and its stored culprits.
func (f *Findings) Forget(series changeset.Series) {
	delete(f.current, series)
	delete(f.open, series)
	f.store(series, nil)
}

// ForgetUndefined drops the stored culprits of the tasks that a repository does not define.
func (f *Findings) ForgetUndefined(repo types.Repo, defines func(changeset.Series) bool) {
	for series := range f.stored {
		if series.Repo == repo && !defines(series) {
			f.Forget(series)
		}
	}
}

// Culprits returns all culprits, by repository and task, and oldest first. It never returns nil.
func (f *Findings) Culprits() []search.Culprit {
	byName := func(a, b changeset.Series) int {
		return cmp.Or(cmp.Compare(a.Repo, b.Repo), cmp.Compare(a.Task, b.Task))
	}
	names := map[changeset.Series]bool{}
	for series := range f.current {
		names[changeset.Series{Repo: series.Repo, Task: series.Task}] = true
	}
	culprits := []search.Culprit{}
	for _, series := range slices.SortedFunc(maps.Keys(names), byName) {
		culprits = append(culprits, join(f.withTests(series))...)
	}
	return culprits
}

// withTests returns the findings of a task together with those for the tests of the suite with the same name, oldest first.
func (f *Findings) withTests(series changeset.Series) []Finding {
	all := slices.Concat(f.current[series], f.current[changeset.Series{Repo: series.Repo, Task: series.Task, OfTests: true}])
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Compare(a.failures[0], b.failures[0]) })
	return all
}

// Evidence returns the attempt that shows a culprit's failure, or "" if the culprit is not a current one.
func (f *Findings) Evidence(c search.Culprit) types.TaskID {
	for _, finding := range f.current[changeset.Series{Repo: c.Repo, Task: c.Task, OfTests: len(c.Tests) > 0}] {
		if finding.Last() == c.Last() && (len(c.Tests) == 0 || slices.Contains(finding.Tests, c.Tests[0])) {
			return finding.Failure
		}
	}
	return ""
}

// Behind returns the culprits of a task's failure at a position, as far as they are known. The
// tests, which are in order, are those of the task's suite that failed there.
func (f *Findings) Behind(series changeset.Series, suite types.TaskName, position int, tests []types.TestName) []search.Culprit {
	var behind []Finding
	for _, finding := range f.current[series] {
		if finding.explains(position) {
			behind = append(behind, finding)
		}
	}
	hasFailed := func(test types.TestName) bool {
		_, found := slices.BinarySearch(tests, test)
		return found
	}
	for _, finding := range f.current[changeset.Series{Repo: series.Repo, Task: suite, OfTests: true}] {
		if finding.explains(position) && slices.ContainsFunc(finding.Tests, hasFailed) {
			finding.renamed = false
			behind = append(behind, finding)
		}
	}
	return join(behind)
}
