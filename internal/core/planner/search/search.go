// Package search finds the commits that broke a task.
//
// It knows nothing of attempts, jobs, dependencies or machines. Its whole
// boundary is this file:
//
//   - Examine takes a Subject: the commit graph, the passes and failures of one
//     task at each commit, and a way to ask whether the task can run at a commit.
//   - NextRuns says at which commits a run would help, and how much.
//   - Breaks says which failures belong together, and gives their culprits.
//
// # Invariant
//
// The search's state for a task follows from the latest Subject alone, because Examine
// throws away its earlier conclusions. There is no bisection in progress that could be
// lost or go out of date. A restart, a force push, and a late pass that retracts a
// culprit are therefore not special cases: they are just another Subject.
//
// The one link between tasks is that the culprit of one is more likely for the others. Only a
// culprit that a task's own results prove counts for that. Otherwise two tasks could each take
// the other's culprit as proof of their own, and the outcome would depend on which came first.
//
// # The rules
//
// A commit is good if the task has passed there at least once, and bad if it has only
// failed. Each bad commit is traced back through its ancestors (trace.go). If the trace meets
// an earlier failure that has not been fixed, that one explains it. Otherwise the bad
// commit is a suspect (suspect.go), and its range is itself and its ancestors, less the
// good commits and their ancestors. That only divides the window into questions, one for each break.
//
// The model of package changepoint answers them. It weighs the range against chance, and against a
// change somewhere near it (weigh.go), and it chooses the next run (next.go). A pass shortens
// the range, and a failure becomes the new suspect and explains the old one. A culprit is named once no other
// commit in the range can be tested, the range holds the Confidence, and a recheck has ruled out an outage
// (recheck.go). The same model finds fixes and the start of flakiness (idle.go).
package search

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/planner/dag"
	"github.com/scheduler/scheduler/types"
)

// Key names a subject: a task, or the tests of a suite that one of them represents. Where
// the comments of this package say "task", they hold for such a group of tests too.
type Key struct {
	Task types.TaskName
	// Test is empty for a task.
	Test types.TestName
}

// Subject is one task across the commits of a window.
type Subject struct {
	Graph *dag.Graph
	// Results is indexed by position. The search does not keep it.
	Results []Result
	// Prober is asked only about commits that define the task and are near a failure.
	Prober Prober
	// TraceFixes and TraceFlakiness turn on the questions for idle machines.
	TraceFixes, TraceFlakiness bool
}

// Result sums up the finished attempts at one commit. Mishaps that say nothing of the commit are left out.
type Result struct {
	Passes, Failures int32
	// Defined is set if the commit has the task.
	Defined bool
	// HeadOnly is set if the task must not run at older commits, so that its failure here starts no search.
	HeadOnly bool
	// Unconfirmed is set if the commit must not be named before it has failed once more, however often it has failed.
	Unconfirmed bool
	// Reused is set if the passes are those of another commit with the same inputs, and so are no further evidence.
	Reused bool
	// Absent is set if the one pass is not real, and only shows that the commit lacks the test.
	Absent bool
}

func (r Result) counts() changepoint.Counts {
	if r.Reused {
		return changepoint.Counts{}
	}
	return changepoint.Counts{Passes: r.Passes, Failures: r.Failures}
}

func (r Result) isGood() bool { return r.Passes > 0 }
func (r Result) isBad() bool  { return r.Passes == 0 && r.Failures > 0 }

// Prober tells the search whether it can get one more result at a commit, and at what cost.
type Prober interface {
	Probe(position int) Probe
	// Attempts returns the results at a commit one by one. It leaves out those that were reused and so did not run.
	Attempts(position int) []Attempt
}

// Attempt is one pass or failure, with its place in time.
type Attempt struct {
	Failed  bool
	Machine types.MachineID
	types.Order
}

// Probe is a Prober's answer. The zero value is a commit where the task cannot run.
type Probe struct {
	// Testable is set if the task can run there, at once or after its dependencies.
	Testable bool
	// Ready is set if the task, or a dependency that it waits for, can start now.
	Ready bool
	// Busy is set if the task, or a dependency that it waits for, is pending or running.
	Busy bool
	// HasAttemptsLeft is set if the task has not used up its max_attempts there.
	HasAttemptsLeft bool
	// Cost counts the tasks that have yet to start to get the result, dependencies included.
	Cost int
}

// Run is a run that would bring a search nearer to its answer. Its commit's Probe was Ready.
type Run struct {
	Position int
	// Gain is the run's score before the task's priority is applied.
	Gain float64
}

// Searches holds the searches of one repository.
type Searches struct {
	repo types.Repo
	// retryHeadFirst is set if a failure at a head is repeated before its range is searched.
	retryHeadFirst bool
	// byKey has an entry for each subject with a suspect.
	byKey map[Key]*taskSearch
	// blamed counts, for each commit, the tasks that have it as their single culprit by their own results alone.
	blamed map[types.CommitID]int

	space workspace
}

// workspace is memory that one examination hands on to the next. No conclusion depends on what it holds.
type workspace struct {
	marks   []mark
	commits []changepoint.Commit
	memo    changepoint.Memo
}

// taskSearch holds the findings of the latest examination of one task.
type taskSearch struct {
	// graph gives the positions in the suspects their meaning.
	graph *dag.Graph
	// suspects are in order of position.
	suspects []*suspect
	// blames holds the commits that this task has added to Searches.blamed.
	blames []types.CommitID
	// flakiness is nil unless the task is flaky, and the start of that is being traced.
	flakiness *idleQuestion
}

func (t *taskSearch) idsOf(positions []int) (ids []types.CommitID) {
	for _, i := range positions {
		ids = append(ids, t.graph.At(i).ID)
	}
	return ids
}

// New returns the Searches of a repository. With retryHeadFirst, a first failure
// at a head is repeated before any other commit is tried. That suits a caller who
// is going to retry the head anyway, and who waits until every search is over.
func New(repo types.Repo, retryHeadFirst bool) *Searches {
	return &Searches{
		repo: repo, retryHeadFirst: retryHeadFirst,
		byKey: map[Key]*taskSearch{}, blamed: map[types.CommitID]int{},
	}
}

// Examine replaces the search's state for a task. It must be called again whenever the
// graph, a result or a probe's answer changes.
//
// It reports whether some commit has become, or ceased to be, a culprit in the
// repository. Every task with a search must then be examined again, which changes no further culprit of that kind.
func (s *Searches) Examine(key Key, subject Subject) (culpritsChanged bool) {
	if !slices.ContainsFunc(subject.Results, func(r Result) bool { return r.Failures > 0 }) {
		return s.Forget(key)
	}
	s.space.marks = slices.Grow(s.space.marks[:0], len(subject.Results))
	e := &examination{Subject: subject, marks: s.space.marks, space: &s.space, blamed: s.blamed, origins: map[int]int{}}
	found := &taskSearch{graph: subject.Graph, suspects: e.findSuspects()}
	if subject.TraceFlakiness {
		found.flakiness = e.askWhenFlaky()
	}
	if len(found.suspects) == 0 && found.flakiness == nil {
		return s.Forget(key)
	}
	for _, suspect := range found.suspects {
		if suspect.isSingleCommit() && suspect.isSolvedAlone {
			id := subject.Graph.At(suspect.failed.position).ID
			found.blames = append(found.blames, id)
			s.blamed[id]++
			culpritsChanged = culpritsChanged || s.blamed[id] == 1
		}
	}
	// The old culprits are removed after the new ones are added, so that a culprit which stays does not count
	// as a change.
	retracted := s.Forget(key)
	s.byKey[key] = found
	return culpritsChanged || retracted
}

// Forget drops the search's state for a task. Like Examine, it reports whether the repository's culprits have changed.
func (s *Searches) Forget(key Key) (culpritsChanged bool) {
	old := s.byKey[key]
	if old == nil {
		return false
	}
	delete(s.byKey, key)
	for _, id := range old.blames {
		s.blamed[id]--
		if s.blamed[id] == 0 {
			delete(s.blamed, id)
			culpritsChanged = true
		}
	}
	return culpritsChanged
}

// Has reports whether a task has a failure that is being searched, or has been.
func (s *Searches) Has(key Key) bool { return s.byKey[key] != nil }

// NextRuns returns the runs that a task's searches need next.
func (s *Searches) NextRuns(key Key) (runs []Run) {
	if found := s.byKey[key]; found != nil {
		for _, suspect := range found.suspects {
			runs = append(runs, s.nextRuns(found.graph, suspect)...)
			runs = append(runs, suspect.fix.nextRun()...)
		}
		runs = append(runs, found.flakiness.nextRun()...)
	}
	return runs
}

// Break is a failure that no earlier one explains, with the later failures that it explains.
type Break struct {
	// Failures holds the positions of the failed commits, in rising order. The first explains the others.
	Failures []int
	// OpenEnded is set if the cause may lie before the window.
	OpenEnded bool
	// Culprit is nil while the search has no answer, and Suspect is nil once the search is over.
	Culprit *Culprit
	Suspect *Suspect
	// Narrowed is set if no commit is left to test between the first failure and the passes before it.
	Narrowed bool
}

// Breaks returns a task's breaks, oldest first. The results must be the ones that Examine was last given.
func (s *Searches) Breaks(key Key, results []Result) (breaks []Break) {
	found := s.byKey[key]
	if found == nil {
		return nil
	}
	for _, suspect := range found.suspects {
		if suspect.mergeCheck {
			continue
		}
		b := Break{Failures: suspect.explains, OpenEnded: suspect.openEnded, Narrowed: suspect.isNarrowed()}
		if c, stands := suspect.culprit(found.graph, results); stands {
			c.Repo, c.Task = s.repo, key.Task
			if suspect.fix != nil {
				c.FixedBy = found.idsOf(suspect.fix.answer.Commits)
			}
			b.Culprit = &c
		}
		if !suspect.isSolved() {
			b.Suspect = &Suspect{
				Repo: s.repo, Task: key.Task, Commit: found.graph.At(suspect.failed.position).ID, Range: 1 + len(suspect.others),
				Evidence: suspect.evidence(), Stalled: suspect.recheck == recheckFails,
			}
		}
		breaks = append(breaks, b)
	}
	return breaks
}
