// Package streak prevents requested jobs from starving the regular ones.
//
// Forced, try and periodic tasks outrank most regular ones, so a steady stream
// of them would keep new commits from ever being tested. A streak counts how
// many of them have started in a row on one kind of machine. When it reaches
// Limit, the best regular candidate for that kind is owed a turn.
//
// A streak stays between 0 and Limit, and only a regular start takes it down
// from Limit. So a turn that is owed stays owed until it is taken, even across
// a restart, because every change is stored.
package streak

import (
	"maps"

	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/types"
)

// Limit is how many requested tasks start in a row before a regular one gets a turn.
const Limit = 10

// Counter holds the streak of each kind of machine.
type Counter struct {
	// lengths has no entry for a streak of zero.
	lengths types.Streaks
	changes *changeset.Set
}

// Step is the change that one start made to a streak. The zero value means no change.
type Step struct {
	kind  types.MachineKind
	delta int
}

// Changed reports whether the start changed the streak.
func (s Step) Changed() bool { return s.delta != 0 }

// New returns a Counter without streaks, which notes its changes in a set.
func New(changes *changeset.Set) *Counter {
	return &Counter{lengths: types.Streaks{}, changes: changes}
}

// Restore takes over stored streaks.
func (c *Counter) Restore(stored types.Streaks) { maps.Copy(c.lengths, stored) }

// Any reports whether some kind of machine has a streak.
func (c *Counter) Any() bool { return len(c.lengths) > 0 }

// IsTurnOwed reports whether a regular task should be the next to start on a kind of machine.
func (c *Counter) IsTurnOwed(kind types.MachineKind) bool { return c.lengths[kind] >= Limit }

// Count notes a start on a kind of machine. A requested task extends the streak, and any other ends it.
func (c *Counter) Count(kind types.MachineKind, requested bool) Step {
	before, after := c.lengths[kind], 0
	if requested {
		after = min(before+1, Limit)
	}
	if after == before {
		return Step{}
	}
	c.set(kind, after)
	return Step{kind: kind, delta: after - before}
}

// Undo takes back the step of an attempt that did not start after all. A turn that is
// owed by then stays owed.
func (c *Counter) Undo(step Step) {
	if step.Changed() && !c.IsTurnOwed(step.kind) {
		c.set(step.kind, min(max(0, c.lengths[step.kind]-step.delta), Limit))
	}
}

func (c *Counter) set(kind types.MachineKind, length int) {
	c.changes.AddStreak(kind, length)
	if length == 0 {
		delete(c.lengths, kind)
	} else {
		c.lengths[kind] = length
	}
}
