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
