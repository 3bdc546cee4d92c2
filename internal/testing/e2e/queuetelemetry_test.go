package e2e

import (
	"encoding/hex"
	"strings"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func TestAMergeQueueHasSpansAndMetrics(t *testing.T) {
	s := newSite(t, 0)
	s.pools, s.repo = "{default: {}}", "branches: [main], queue: true"
	s.Commit("first", files{"tasks.yaml": `tasks: {test: {command: "[ ! -e bad ]"}}`})
	// This also leaves main free to be pushed to.
	for _, name := range []string{"good", "bad"} {
		s.Git("checkout", "-q", "-b", name, "main")
		s.Commit(name, files{name: ""})
	}
	spans := s.trace("grpc")
	p := s.serve()
	api := assert.Must(client.New(client.Options{Server: p.url}))
	land := func(ref string) string { return assert.Must(api.Land(t.Context(), &pb.LandRequest{Ref: ref})).Entry.Id }

	assert.Must(api.PauseQueue(t.Context(), &pb.PauseQueueRequest{}))
	good := land("good")
	p.stop()
	p = s.serve()
	api = assert.Must(client.New(client.Options{Server: p.url}))
	assert.Must(api.ListQueues(t.Context(), &pb.ListQueuesRequest{}))
	p.awaitMetric(1, "scheduler_merge_queue_length", `branch="main"`, `repo="`+s.Dir+`"`)
	p.awaitMetric(1, "scheduler_merge_queue_paused")
	proctest.Eventually(t, "the change has an age", func() bool { return p.metric("scheduler_merge_queue_oldest_age_seconds") > 0 })

	assert.Must(api.ResumeQueue(t.Context(), &pb.ResumeQueueRequest{}))
	bad := land("bad")
	p.awaitMetric(1, "scheduler_merge_queue_ended_total", `state="landed"`)
	p.awaitMetric(1, "scheduler_merge_queue_ended_total", `state="rejected"`)
	p.awaitMetric(1, "scheduler_merge_queue_time_to_land_seconds_count")
	for _, gauge := range []string{"length", "paused", "oldest_age_seconds"} {
		p.awaitMetric(0, "scheduler_merge_queue_"+gauge)
	}
	failure := assert.Must(api.GetQueueEntry(t.Context(), &pb.GetQueueEntryRequest{Ref: bad})).Entry.Failure
	p.stop()

	traceOf := func(id string) string { return strings.ReplaceAll(id, "-", "") }
	spans.expect(t, traceOf(good), "queue_entry > queue_merge", "queue_entry > queue_push")
	assert.Equal(t, "the landed change", attributes(spans.paths(traceOf(good))["queue_entry"], "entry.ref", "entry.state"), []string{"refs/heads/good", "landed"})
	rejected := spans.paths(traceOf(bad))["queue_entry"]
	assert.Equal(t, "the rejected change", rejected.GetStatus().GetCode(), tracepb.Status_STATUS_CODE_ERROR)
	assert.Equal(t, "its link", hex.EncodeToString(rejected.GetLinks()[0].GetTraceId()), traceOf(failure.TaskId))
}
