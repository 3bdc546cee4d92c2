package rpc

import (
	"context"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// forChange returns a state's tasks file without the tasks that its change leaves untouched. A state without a change
// keeps them all.
func (rs *repos) forChange(ctx context.Context, state types.RepoState, file *spec.File) *spec.File {
	for _, w := range rs.watchers {
		if w.Name == state.Repo {
			return w.ForChange(ctx, state, file)
		}
	}
	return file
}

// jobDetail returns a job's Detail for people, which also says if the job's result is that of an earlier commit.
func jobDetail(j *types.Job) string {
	if j.StandsFrom == "" || j.Status == types.JobCanceled {
		return j.Detail
	}
	return strings.TrimPrefix(j.Detail+"; the result stands from commit "+j.StandsFrom.Short(), "; ")
}

// whyNoAttempt explains a task that has no attempt in a job that has ended, and that the planner no longer tracks.
func whyNoAttempt(job *types.Job) string {
	switch {
	case job.StandsFrom != "" && job.Status != types.JobCanceled:
		return "Nothing in its paths has changed since commit " + job.StandsFrom.Short() + ", so the result stands from there."
	case job.Status == types.JobSuccess && strings.Contains(job.Detail, spec.TouchesNone):
		return "It did not run, because the change touches none of its paths."
	}
	return "The job ended before it ran."
}
