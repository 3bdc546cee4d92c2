package e2e

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func TestLogsOutputsAndCancelsReachSwarming(t *testing.T) {
	s := newSite(t, 2)
	s.Commit("first", files{"tasks.yaml": `
tasks: {build: {command: "mkdir -p out/a; echo app >out/a/app; seq 20000", outputs: [out]}, slow: {command: "sleep 600"}}
jobs: {build: {tasks: [build]}, slow: {tasks: [slow], trigger: on demand}}`})
	p := s.serve()
	p.await("task finished", 1)
	c, ctx := assert.Must(client.New(client.Options{Server: p.url})), t.Context()
	tasks := func(name string) []*pb.Task {
		return assert.Must(c.ListTasks(ctx, &pb.ListTasksRequest{Name: name})).Tasks
	}
	build := tasks("build")[0]
	get := func(path string) string {
		answer, err := http.Get(p.url + "/tasks/" + build.Id + path)
		if err != nil {
			t.Fatal(err)
		}
		defer answer.Body.Close()
		return answer.Header.Get("Log-Offset") + " " + string(assert.Must(io.ReadAll(answer.Body)))
	}
	assert.Equal(t, "the log's end", get("/log?offset=5&tail=12"), "108882 19999\n20000\n")
	assert.Equal(t, "an output", get("/outputs/out/a/app"), " app\n")
	assert.Equal(t, "its listing", assert.Must(c.ListOutputs(ctx, &pb.ListOutputsRequest{TaskId: build.Id})).Outputs[0].Path, "out/a/app")
	assert.Equal(t, "its page at Swarming", build.ExecutorUrl != "" && strings.Contains(get(""), "at the executor"), true)

	job := assert.Must(c.TriggerJobs(ctx, &pb.TriggerJobsRequest{Jobs: []string{"slow"}})).Jobs[0]
	proctest.Eventually(t, "Swarming has the task", func() bool { return slices.Contains(s.swarmingTasks(), "slow") })
	assert.Must(c.CancelJob(ctx, &pb.CancelJobRequest{Id: job.Id}))
	p.await("task finished", 2)
	assert.Equal(t, "the canceled task", tasks("slow")[0].Reason, "canceled")
	first := assert.Must(c.ListMachines(ctx, &pb.ListMachinesRequest{PageSize: 1}))
	second := assert.Must(c.ListMachines(ctx, &pb.ListMachinesRequest{PageToken: first.NextPageToken}))
	assert.Equal(t, "machines", []string{first.Machines[0].Id, second.Machines[0].Id, second.NextPageToken}, []string{"bot-0", "bot-1", ""})
	p.stop()
}
