package web

import (
	"net/url"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// whyPage explains why a task or a job is not running. Without an answer, it shows only its form. For a change in
// a merge queue, it leads to that change's page.
type whyPage struct{ api pb.SchedulerServiceHandler }

func (p whyPage) show(r *request) error {
	if r.Field("target") == "" {
		return render[*pb.ExplainResponse](r, "why", nil)
	}
	why, err := p.api.Explain(r.ctx, &pb.ExplainRequest{Target: r.Field("target"), Repo: r.Field("repo"), Commit: r.Field("commit")})
	if err != nil {
		return render[*pb.ExplainResponse](r.withError(err), "why", nil)
	}
	if why.Entry != nil {
		return r.redirect("/queue/" + url.PathEscape(why.Entry.Id))
	}
	return render(r, "why", why)
}
