package format

import (
	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// Outage describes an outage in one sentence, without its full stop.
func Outage(o *pb.Outage) string {
	return planner.Outage{Task: types.TaskName(o.Task), Since: o.Since.AsTime()}.Headline()
}
