package web

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/format"
)

// timeline shows when each attempt of a job waited for a machine, and when it ran.
type timeline struct {
	// Span is the time from the creation of the first attempt to the end of the last, in words.
	Span string
	// Bars are ordered by when their attempts were created.
	Bars []timelineBar
}

// timelineBar is one attempt. Its positions and widths are percentages of the timeline's width, such as "12.5%".
type timelineBar struct {
	*pb.Task
	WaitX, WaitWidth string
	RunX, RunWidth   string
}

// timelineOf draws an attempt that has not finished up to the time now.
func timelineOf(job *pb.GetJobResponse, now time.Time) timeline {
	var attempts []*pb.Task
	for _, t := range job.Tasks {
		attempts = append(attempts, t.Attempts...)
	}
	if len(attempts) == 0 {
		return timeline{}
	}
	slices.SortStableFunc(attempts, func(a, b *pb.Task) int { return a.Created.AsTime().Compare(b.Created.AsTime()) })
	begin := attempts[0].Created.AsTime()
	span := time.Millisecond
	for _, t := range attempts {
		span = max(span, timeOr(t.Finished, now).Sub(begin))
	}
	// Even the shortest run is wide enough to see. The span fills only 99%, which leaves room for that at its end.
	const minRunPercent = 0.6
	percent := func(from, to time.Time, minimum float64) string {
		return fmt.Sprintf("%.1f%%", max(minimum, 99*float64(to.Sub(from))/float64(span)))
	}
	line := timeline{Span: format.Elapsed(span)}
	for _, t := range attempts {
		created := t.Created.AsTime()
		end := timeOr(t.Finished, now)
		started := timeOr(t.Started, end)
		line.Bars = append(line.Bars, timelineBar{
			Task:  t,
			WaitX: percent(begin, created, 0), WaitWidth: percent(created, started, 0),
			RunX: percent(begin, started, 0), RunWidth: percent(started, end, minRunPercent),
		})
	}
	return line
}

func timeOr(t *timestamppb.Timestamp, fallback time.Time) time.Time {
	if t == nil {
		return fallback
	}
	return t.AsTime()
}
