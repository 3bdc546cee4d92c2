package web

import (
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// jobPage shows one job: its graph, its timeline, and the state of each of its tasks.
type jobPage struct{ api pb.SchedulerServiceHandler }

type jobData struct {
	*pb.GetJobResponse
	Why      *pb.ExplainResponse
	Graph    graph
	Timeline timeline
}

func (p jobPage) show(r *request) error {
	id := r.http.PathValue("id")
	job, err := p.api.GetJob(r.ctx, &pb.GetJobRequest{Id: id})
	if err != nil {
		return err
	}
	why, err := p.api.Explain(r.ctx, &pb.ExplainRequest{Target: id})
	if err != nil {
		return err
	}
	return render(r, "job", jobData{GetJobResponse: job, Why: why, Graph: graphOf(job, why), Timeline: timelineOf(job, time.Now())})
}

func (p jobPage) cancel(r *request) error {
	canceled, err := p.api.CancelJob(r.ctx, &pb.CancelJobRequest{Id: r.http.PathValue("id"), Reason: r.Field("reason")})
	if err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect("/jobs/" + canceled.Job.Id)
}
