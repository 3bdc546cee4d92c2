package web

import (
	"cmp"
	"net/url"
	"slices"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/rpc"
	"github.com/scheduler/scheduler/types"
)

// The pages of one commit, job or task.

func (v *visit) commit() error {
	c, err := v.api.GetCommit(v.ctx, &pb.GetCommitRequest{Repo: v.Get("repo"), Commit: v.r.PathValue("commit")})
	if err != nil {
		return err
	}
	jobs, err := v.api.ListJobs(v.ctx, &pb.ListJobsRequest{Repo: c.Repo, Commit: c.Commit.Id, Ref: v.Get("ref"), PageSize: 1000, PageToken: v.Get("page")})
	if err != nil {
		return err
	}
	// A job's runs stay together, newest first, and are placed by the newest.
	newest, passed := map[[2]string]types.JobStatus{}, 0
	for _, j := range jobs.Jobs {
		if key := [2]string{j.Name, j.Ref}; newest[key] == "" {
			if newest[key] = types.JobStatus(j.Status); newest[key] == types.JobSuccess {
				passed++
			}
		}
	}
	urgency := func(j *pb.Job) int {
		return slices.Index([]types.JobStatus{types.JobFailure, types.JobMishap, types.JobInProgress, types.JobCanceled, types.JobSuccess}, newest[[2]string{j.Name, j.Ref}])
	}
	slices.SortStableFunc(jobs.Jobs, func(a, b *pb.Job) int {
		return cmp.Or(urgency(a)-urgency(b), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Ref, b.Ref))
	})
	return render(v, "commit", struct {
		*pb.GetCommitResponse
		List          *pb.ListJobsResponse
		Passed, Total int
	}{c, jobs, passed, len(newest)})
}

func (v *visit) job() error {
	request := &pb.GetJobRequest{Id: v.r.PathValue("id")}
	job, err := v.api.GetJob(v.ctx, request)
	if err != nil {
		return err
	}
	why, err := v.api.Explain(v.ctx, &pb.ExplainRequest{Target: request.Id})
	if err != nil {
		return err
	}
	return render(v, "job", struct {
		*pb.GetJobResponse
		Why      *pb.ExplainResponse
		Graph    graph
		Timeline timeline
	}{job, why, graphOf(job, why), timelineOf(job, time.Now())})
}

type taskPage struct {
	*pb.GetTaskResponse
	Why *pb.ExplainResponse
	// Process is nil unless the task is on the service's own workers.
	Process *pb.WatchTaskResponse
	Memory  memoryPlot
	// Outputs is nil if OutputsError says why.
	Outputs      *pb.ListOutputsResponse
	OutputsError string
}

// OutputLink is where a file is downloaded from.
func (p taskPage) OutputLink(o *pb.Output) string {
	return (&url.URL{Path: "/tasks/" + p.Task.Id + "/outputs/" + o.Path}).EscapedPath()
}

func (v *visit) task() (err error) {
	id, page := v.r.PathValue("id"), taskPage{}
	if page.GetTaskResponse, err = v.api.GetTask(v.ctx, &pb.GetTaskRequest{Id: id}); err != nil {
		return err
	}
	if page.Why, err = v.api.Explain(v.ctx, &pb.ExplainRequest{Target: id}); err != nil {
		return err
	}
	if page.Outputs, err = v.api.ListOutputs(v.ctx, &pb.ListOutputsRequest{TaskId: id, PageToken: v.Get("page")}); err != nil {
		page.Outputs, page.OutputsError = nil, rpc.Classify(err).Message()
	}
	if process, err := v.api.WatchTask(v.ctx, &pb.WatchTaskRequest{TaskId: id}); err == nil && len(process.Transitions) > 0 {
		page.Process = process
	}
	page.Memory = v.memoryPlot(page.Task)
	return render(v, "task", page)
}

func (v *visit) why() error {
	if v.Get("target") == "" {
		return render(v, "why", (*pb.ExplainResponse)(nil))
	}
	why, err := v.api.Explain(v.ctx, &pb.ExplainRequest{Target: v.Get("target"), Repo: v.Get("repo"), Commit: v.Get("commit")})
	if err != nil {
		return render(v.refused(err), "why", (*pb.ExplainResponse)(nil))
	}
	return render(v, "why", why)
}
