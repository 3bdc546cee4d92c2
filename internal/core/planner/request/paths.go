package request

import (
	"strings"

	"github.com/scheduler/scheduler/types"
)

// noteLeftOut has a try job that has ended say which of its tasks did not run, because its change touches none of their paths.
func (r *Request) noteLeftOut(job *types.Job) {
	if !job.IsTry() || !job.Status.Done() {
		return
	}
	if note := r.TasksFile().Spec().DescribeLeftOut(r.Definition(job)); note != "" {
		job.Detail = strings.TrimPrefix(job.Detail+"; "+note, "; ")
	}
}
