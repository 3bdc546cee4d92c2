package testresult

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Mute keeps a test's failures from failing its task. The test still runs, and its results are recorded.
// The JSON names are part of the stored format.
type Mute struct {
	Repo types.Repo `json:"repo"`
	// Task selects tasks as spec.Selector does, so "test" covers all of that task's shards and variants.
	// If it is empty, the test is muted in every task of the repository.
	Task types.TaskName `json:"task,omitempty"`
	// Test selects tests as Selects does.
	Test   string `json:"test"`
	Reason string `json:"reason"`
	// AddedBy is types.TheScheduler for a mute that the repository's rule for flaky tests has made.
	AddedBy types.Actor `json:"added_by"`
	Added   time.Time   `json:"added"`
	// Expires is when the mute ends. It is zero for a mute that the rule has made, which lasts until the rule lifts it.
	Expires time.Time `json:"expires,omitzero"`
}

// ByRule reports whether the rule for flaky tests has made the mute. Such a mute covers only the suite and the test
// with exactly its names. The rule has seen nothing flaky in the test's subtests, and must not hide their failures.
func (m Mute) ByRule() bool { return m.AddedBy == types.TheScheduler }

// CoversTask reports whether the mute applies to the tests of a task or a suite.
func (m Mute) CoversTask(repo types.Repo, task types.TaskName) bool {
	if m.ByRule() {
		return m.Repo == repo && m.Task == spec.SuiteOf(task)
	}
	return m.Repo == repo && (m.Task == "" || spec.Selector(string(m.Task))(string(task)))
}

// CoversTest reports whether the mute selects a test. It does not look at the repository and the task.
func (m Mute) CoversTest(name types.TestName) bool {
	if m.ByRule() {
		return m.Test == string(name)
	}
	return Selects(m.Test, name)
}

// Mutes is a list of mutes that are in force.
type Mutes []Mute

// ForTask returns the mutes that apply to the tests of one task.
func (mutes Mutes) ForTask(repo types.Repo, task types.TaskName) (found Mutes) {
	for _, m := range mutes {
		if m.CoversTask(repo, task) {
			found = append(found, m)
		}
	}
	return found
}

// Cover reports whether one of the mutes selects a test. It does not look at their repositories and tasks.
func (mutes Mutes) Cover(name types.TestName) bool {
	return slices.ContainsFunc(mutes, func(m Mute) bool { return m.CoversTest(name) })
}
