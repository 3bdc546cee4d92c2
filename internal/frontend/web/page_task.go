package web

import (
	"context"
	"net/url"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/types"
)

// taskPage shows one attempt. Its log is not part of the HTML: log.js fetches that.
type taskPage struct {
	api      pb.SchedulerServiceHandler
	overview pb.OverviewServiceHandler
	tests    pb.TestServiceHandler
}

type taskData struct {
	*pb.GetTaskResponse
	Why *pb.ExplainResponse
	// Failures is nil if they cannot be listed. FailuresError then says why.
	Failures      *pb.ListTestFailuresResponse
	FailuresError string
	// Process is nil unless the attempt is on the service's own workers.
	Process *pb.WatchTaskResponse
	Memory  memoryPlot
	// Outputs is nil if they cannot be listed. OutputsError then says why.
	Outputs      *pb.ListOutputsResponse
	OutputsError string
	// ServiceLogs are the outputs that are the logs of the attempt's services.
	ServiceLogs []serviceLog
}

type serviceLog struct {
	*pb.Output
	Service string
}

// OutputLink returns the URL from which an output file is downloaded.
func (d taskData) OutputLink(o *pb.Output) string {
	return (&url.URL{Path: "/tasks/" + d.Task.Id + "/outputs/" + o.Path}).EscapedPath()
}

func (p taskPage) show(r *request) error {
	id := r.http.PathValue("id")
	task, err := p.api.GetTask(r.ctx, &pb.GetTaskRequest{Id: id})
	if err != nil {
		return err
	}
	why, err := p.api.Explain(r.ctx, &pb.ExplainRequest{Target: id})
	if err != nil {
		return err
	}
	data := taskData{GetTaskResponse: task, Why: why}
	data.Failures, err = p.tests.ListTestFailures(r.ctx, &pb.ListTestFailuresRequest{TaskId: id, Limit: r.testLimit()})
	if err != nil {
		data.FailuresError = r.errorMessage(err)
	}
	outputs, err := p.api.ListOutputs(r.ctx, &pb.ListOutputsRequest{TaskId: id, PageToken: r.Field("page")})
	if err != nil {
		data.OutputsError = r.errorMessage(err)
	} else {
		data.Outputs = outputs
	}
	if len(outputs.GetOutputs()) > 0 {
		data.ServiceLogs = p.serviceLogs(r.ctx, id)
	}
	process, err := p.api.WatchTask(r.ctx, &pb.WatchTaskRequest{TaskId: id})
	if err == nil && len(process.Transitions) > 0 {
		data.Process = process
	}
	data.Memory = p.memoryPlot(r.ctx, task.Task)
	return render(r, "task", data)
}

// serviceLogs asks for the logs by their folder, since they need not be on the page of outputs that is shown.
func (p taskPage) serviceLogs(ctx context.Context, id string) (logs []serviceLog) {
	outputs, _ := p.api.ListOutputs(ctx, &pb.ListOutputsRequest{TaskId: id, Folder: types.ServiceLogsFolder}) // The page is of use without them.
	for _, output := range outputs.GetOutputs() {
		if service := format.ServiceOfLog(output.Path); service != "" {
			logs = append(logs, serviceLog{output, service})
		}
	}
	return logs
}

// memoryPlot follows the main branch if that has the attempt's commit, so that newer commits are shown too. Otherwise it
// follows the commit's own ancestors. The page is of use without the plot, so an error only leaves the plot empty.
func (p taskPage) memoryPlot(ctx context.Context, t *pb.Task) memoryPlot {
	// A commit can have several attempts, so more are read than there can be bars.
	attempts, err := p.api.ListTasks(ctx, &pb.ListTasksRequest{Repo: t.Repo, Name: t.Name, PageSize: 3 * maxBars})
	if err != nil {
		return memoryPlot{}
	}
	ancestors, err := p.overview.ListAncestors(ctx, &pb.ListAncestorsRequest{Repo: t.Repo})
	if err != nil || !slices.Contains(ancestors.Commits, t.Commit) {
		ancestors, err = p.overview.ListAncestors(ctx, &pb.ListAncestorsRequest{Repo: t.Repo, Commit: t.Commit})
	}
	if err != nil {
		return memoryPlot{}
	}
	slices.Reverse(ancestors.Commits)
	return plotOf(ancestors.Commits, attempts.Tasks, t.Commit)
}

func (p taskPage) sendCommand(r *request) error {
	id := r.http.PathValue("id")
	if _, err := p.api.SendCommand(r.ctx, &pb.SendCommandRequest{TaskId: id, Text: r.Field("text")}); err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect("/tasks/" + url.PathEscape(id))
}
