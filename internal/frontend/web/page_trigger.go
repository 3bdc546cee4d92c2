package web

import (
	"errors"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// triggerPage has the forms that run jobs at a commit, and that try a ref.
type triggerPage struct{ api pb.SchedulerServiceHandler }

func (p triggerPage) show(r *request) error {
	commit, err := p.api.GetCommit(r.ctx, &pb.GetCommitRequest{Repo: r.repoOrFirst(), Commit: r.Field("commit")})
	if err != nil {
		// Offer the jobs of the main branch's head instead, which are usually the same. The template accepts nil.
		commit, _ = p.api.GetCommit(r.ctx, &pb.GetCommitRequest{Repo: r.repoOrFirst()})
		if r.ErrorMessage == "" && r.Field("commit") != "" {
			r = r.withError(err)
		}
	}
	return render(r, "trigger", commit)
}

func (p triggerPage) triggerJobs(r *request) error {
	started, err := p.api.TriggerJobs(r.ctx, &pb.TriggerJobsRequest{Repo: r.Field("repo"), Commit: r.Field("commit"), Jobs: r.http.Form["job"]})
	if err != nil {
		return p.show(r.withError(err))
	}
	// The form is shown again, since the page of the jobs has no place for the warning.
	if started.Warning != "" {
		return p.show(r.withError(connect.NewError(connect.CodeUnavailable, errors.New(started.Warning))))
	}
	return r.redirect(linkToJobs(started.Jobs))
}

func (p triggerPage) tryJobs(r *request) error {
	started, err := p.api.TryJobs(r.ctx, &pb.TryJobsRequest{Repo: r.Field("repo"), Ref: r.Field("ref"), Jobs: r.fieldLines("jobs")})
	if err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect(linkToJobs(started.Jobs))
}

// linkToJobs returns the page of a single job, or the page of the commit that several jobs share.
func linkToJobs(jobs []*pb.Job) string {
	if len(jobs) == 1 {
		return "/jobs/" + jobs[0].Id
	}
	return link("/commits/"+jobs[0].Commit, "repo", jobs[0].Repo, "ref", jobs[0].Ref)
}
