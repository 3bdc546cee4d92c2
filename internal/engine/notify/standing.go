package notify

import (
	"cmp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// describeStanding returns what a commit status adds about the jobs that paths have spared a run, or "" if there are none.
func describeStanding(jobs []types.Job) (text string) {
	var notRun []string
	from := map[types.CommitID][]string{}
	var commits []types.CommitID
	for _, job := range slices.SortedFunc(slices.Values(jobs), func(a, b types.Job) int { return cmp.Compare(a.Name, b.Name) }) {
		switch {
		case job.Detail == spec.NothingToRun:
			notRun = append(notRun, string(job.Name))
		case job.StandsFrom != "" && job.Status.Done() && job.Status != types.JobCanceled:
			if from[job.StandsFrom] == nil {
				commits = append(commits, job.StandsFrom)
			}
			from[job.StandsFrom] = append(from[job.StandsFrom], string(job.Name))
		}
	}
	for _, commit := range commits {
		text += ". The result stands from " + commit.Short() + " for " + strings.Join(from[commit], ", ")
	}
	if notRun != nil {
		text += ". Not touched by the change, so not run: " + strings.Join(notRun, ", ")
	}
	return text
}
