package format

import (
	"fmt"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/types"
)

// standing returns the sentences that say which of a head's jobs have the result of an earlier commit, each after a space.
func standing(h *pb.Head) (text string) {
	// maxNamed keeps the line short where many jobs have paths.
	const maxNamed = 3
	for _, job := range h.StandingJobs[:min(len(h.StandingJobs), maxNamed)] {
		text += fmt.Sprintf(" The result of %s stands from commit %s.", job.Name, types.CommitID(job.StandsFrom).Short())
	}
	if more := len(h.StandingJobs) - maxNamed; more > 0 {
		text += fmt.Sprintf(" Earlier results also stand for %s.", Count(more, "more job"))
	}
	return text
}
