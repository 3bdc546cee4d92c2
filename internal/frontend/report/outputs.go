package report

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// outputsOf returns a folder with the outputs of an attempt that has not passed, or "".
func (o *Outcome) outputsOf(t *types.Task) string {
	if o.CopyOutputs == nil || t.Status == types.TaskSuccess || t.Outputs.IsEmpty() {
		return ""
	}
	return o.CopyOutputs(t)
}

// outputsAtHeadOrCulprit is outputsOf for only the attempts that a person is likely to want. A search fails at many
// commits, and copies of all their outputs could fill the disk.
func (o *Outcome) outputsAtHeadOrCulprit(t *types.Task) string {
	atHead := func(j types.Job) bool { return j.Commit == t.Commit }
	atCulprit := func(c planner.Culprit) bool {
		return isOf(t.Name, c.Task, c.Tests) && slices.Contains(c.Commits, t.Commit)
	}
	if t.Status == types.TaskSuccess || !slices.ContainsFunc(o.HeadJobs, atHead) && !slices.ContainsFunc(o.Culprits, atCulprit) {
		return ""
	}
	return o.outputsOf(t)
}
