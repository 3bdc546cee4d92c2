package mergequeue

import "github.com/scheduler/scheduler/types"

// WaitKind says what a step of a Line waits for.
type WaitKind string

// The kinds of wait.
const (
	// WaitPassed means that the step waits only for its push.
	WaitPassed WaitKind = "passed"
	// WaitTesting means that the required tasks run, or wait for a free machine, at this step or at a later one.
	WaitTesting WaitKind = "testing"
	// WaitSuspect means that a task has failed, and this step may be the cause.
	WaitSuspect WaitKind = "suspect"
	// WaitFailed means that the step has broken a task. It is rejected once the steps ahead of it have landed.
	WaitFailed WaitKind = "failed"
	// WaitAhead means that a step ahead of it has a fault, and is likely to leave the line.
	WaitAhead WaitKind = "ahead"
	// WaitTargetFails means that a task fails on the target too, so that only a change which mends it can land.
	WaitTargetFails WaitKind = "target_fails"
	// WaitOutage means that a task fails even at commits where it had passed.
	WaitOutage WaitKind = "outage"
	// WaitBlocked means that a required task cannot run, or that the required jobs are not known.
	WaitBlocked WaitKind = "blocked"
)

// NeedsAttention reports whether such a wait is unlikely to end unless somebody does something.
func (k WaitKind) NeedsAttention() bool {
	return k == WaitTargetFails || k == WaitOutage || k == WaitBlocked
}

// Wait says what one step of a Line waits for.
type Wait struct {
	Entry EntryID
	Kind  WaitKind
	// Reason says the same in a sentence without a capital or a full stop, like the Reason of a Hold.
	Reason string
	// Task is the task that fails or cannot run, if there is one. Attempt is a run that shows the failure, and Tests
	// are the tests that failed in it.
	Task    types.TaskName
	Attempt types.TaskID
	Tests   []types.TestName
	// TestedAt is the commit whose results are expected to land the step. It is empty unless the kind is WaitTesting
	// or WaitPassed. Required holds the tasks that must pass there, and Passed and Running count those.
	TestedAt        types.CommitID
	Required        []types.TaskName
	Passed, Running int
}
