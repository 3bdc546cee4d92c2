package planner

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// CellStatus sums up the attempts at one task of one commit.
type CellStatus uint8

// The marks, from the least to the most worth a look.
const (
	// Unneeded is a task that has no result, and that no job needs there.
	Unneeded CellStatus = iota
	Passed
	Untested
	Flaky
	UnderWay
	// Stopped is a task that was canceled, or said that the commit cannot be tested.
	Stopped
	Mishap
	Failing
)

func (m CellStatus) String() string {
	return [...]string{"not needed", "passed", "not run", "flaky", "running", "stopped", "mishap", "failed"}[m]
}

func markOf(r *runs) CellStatus {
	switch {
	case r.passes > 0 && r.failures > 0:
		return Flaky
	case r.passes > 0:
		return Passed
	case r.failures > 0:
		return Failing
	case r.active > 0:
		return UnderWay
	case r.attempts == nil:
		return Untested
	case r.telling().Reason == types.ReasonCanceled || r.telling().Reason == types.ReasonSkipped:
		return Stopped
	}
	return Mishap
}

// telling returns the attempt that says most: a pass, else a failure, else the newest. It is nil if there is none.
func (r *runs) telling() (best *attempt) {
	worth := func(a *attempt) int {
		switch {
		case a.Status == types.TaskSuccess:
			return 2
		case a.Failed():
			return 1
		}
		return 0
	}
	for _, a := range r.attempts {
		if best == nil || cmp.Or(worth(a)-worth(best), byAge(a, best)) > 0 {
			best = a
		}
	}
	return best
}

// unfinished returns an attempt that is under way, or nil.
func (r *runs) unfinished() *attempt {
	if i := slices.IndexFunc(r.attempts, func(a *attempt) bool { return !a.Status.Done() }); i >= 0 {
		return r.attempts[i]
	}
	return nil
}

// Cell is the result that stands for one task at one commit.
type Cell struct {
	// Task is the same for all commits of a blamelist, and empty without a result.
	Task   types.TaskID
	Status CellStatus
}

// Row is a commit's cells, which follow File.Tasks. It is empty without a tasks file.
type Row struct {
	File  *spec.File
	Cells []Cell
}

// Rows returns the results at some commits.
func (p *Planner) Rows(name types.Repo, ids []types.CommitID) []Row {
	rows := make([]Row, len(ids))
	for i, id := range ids {
		c := p.commitOf(types.RepoState{Repo: name, Commit: id})
		if c == nil || c.File == nil {
			continue
		}
		rows[i] = Row{File: c.File, Cells: make([]Cell, len(c.cells))}
		for index, cell := range c.cells {
			r := cell.runs
			if owner := cell.owner; r == nil && owner != nil && owner.commit != nil {
				r = owner.commit.runsOf(owner.spec)
			}
			if r != nil {
				rows[i].Cells[index] = Cell{Task: r.telling().ID, Status: markOf(r)}
			} else if c.priorities[index] > 0 && c.Role == history.Scheduled {
				rows[i].Cells[index].Status = Untested
			}
		}
	}
	return rows
}

// Evidence returns the attempt that shows a culprit's failure.
func (p *Planner) Evidence(culprit Culprit) types.TaskID {
	c := p.repos[culprit.Repo].byID[culprit.Commits[len(culprit.Commits)-1]]
	return c.runsOf(c.task(culprit.Task)).telling().ID
}
