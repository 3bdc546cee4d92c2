package blamelist

import (
	"cmp"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Owner is an attempt that can have a blamelist. The list itself is the
// Blamelist field of its record.
type Owner struct {
	*types.Task
	// row belongs to the commit where the attempt ran. It is nil if that commit is not
	// in the window, and for an attempt of a try job.
	row *Row
	// definition is the task's definition at that commit.
	definition *spec.Task
	// list is the number that the latest Survey gave to this owner's list.
	list int
}

// RanAt reports whether the attempt ran at the commit of a row.
func (o *Owner) RanAt(row *Row) bool { return o.row == row }

// Place returns the position of the commit where the attempt ran, and the task's
// definition there. The definition is nil if the commit is not in the window.
func (o *Owner) Place() (position int, definition *spec.Task) {
	if o.row == nil {
		return 0, nil
	}
	return o.row.position, o.definition
}

// DidNotSucceed reports whether the attempt has ended, in a failure or a mishap.
func (o *Owner) DidNotSucceed() bool { return o.Status.Done() && o.Status != types.TaskSuccess }

// CompareAge orders attempts from the oldest to the newest. No two are equal.
func (o *Owner) CompareAge(other *Owner) int {
	return cmp.Or(o.Created.Compare(other.Created), cmp.Compare(o.ID, other.ID))
}

// hasBetterClaim reports whether o rather than rival keeps a commit that is in both their lists.
func (o *Owner) hasBetterClaim(row *Row, rival *Owner) bool {
	if o.RanAt(row) != rival.RanAt(row) {
		return o.RanAt(row)
	}
	return o.CompareAge(rival) > 0
}

// Row holds the owners of one commit, one for each of its tasks.
type Row struct {
	// file is nil if the commit has no tasks file.
	file *spec.File
	// cells is in the order of file.Tasks.
	cells []cell
	// position and scheduled are copied from the table's graph.
	position  int
	scheduled bool
}

// NewRow returns the row of a commit with a tasks file, which may be nil. No task has an owner yet.
func NewRow(file *spec.File) Row {
	if file == nil {
		return Row{}
	}
	return Row{file: file, cells: make([]cell, len(file.Tasks))}
}

// Attach notes that an attempt is one of task t at this commit. It gives the attempt no commits.
func (r *Row) Attach(o *Owner, t *spec.Task) { o.row, o.definition = r, t }

// Owner returns the attempt whose blamelist holds this commit for a task, or nil.
func (r *Row) Owner(t *spec.Task) *Owner { return r.cells[t.Index].owner }

// IsSettled reports whether a task has passed at this commit, in an attempt that covers
// no other commit. No run is due there, and it is part of no list that could be split,
// so the ranking can leave it out.
func (r *Row) IsSettled(t *spec.Task) bool {
	c := &r.cells[t.Index]
	if !c.settled && c.owner != nil && c.owner.row == r {
		c.settled = len(c.owner.Blamelist) == 1 && c.owner.Status == types.TaskSuccess
	}
	return c.settled
}

// Recheck makes IsSettled look at a task's owner again. Call it when that owner may have been attached to another row.
func (r *Row) Recheck(t *spec.Task) { r.cells[t.Index].settled = false }

// isListable reports whether the commit can join a blamelist. scheduled comes from the task's graph.
func (r *Row) isListable(scheduled []bool) bool {
	if scheduled == nil {
		return r.scheduled
	}
	return scheduled[r.position]
}

// cell is one task at one commit.
type cell struct {
	owner *Owner
	// settled caches a true answer of IsSettled. In a window with enough machines
	// most cells are settled, and a pass over them then reads no records. The answer
	// can only become false when a list gains or loses the commit, or when the
	// owner's list grows, and setOwner is called in each of these cases. Recheck covers
	// an owner that has moved to another row.
	settled bool
}

func (c *cell) setOwner(o *Owner) { *c = cell{owner: o} }

// finder looks up one task name in many rows. Neighbouring commits mostly share
// their tasks file, so it remembers the answer for the last file.
type finder struct {
	name types.TaskName
	file *spec.File
	task *spec.Task
}

// definition returns the task as a row's commit defines it, or nil.
func (f *finder) definition(row *Row) *spec.Task {
	if row.file != f.file {
		f.switchTo(row.file)
	}
	return f.task
}

func (f *finder) switchTo(file *spec.File) {
	f.file, f.task = file, nil
	if file != nil {
		f.task = file.Task(f.name)
	}
}

// cell returns the task's cell in a row. It returns nil if the row is nil or lacks the task.
func (f *finder) cell(row *Row) *cell {
	if row == nil || f.definition(row) == nil {
		return nil
	}
	return &row.cells[f.task.Index]
}
