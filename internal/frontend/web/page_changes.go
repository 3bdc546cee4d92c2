package web

import pb "github.com/scheduler/scheduler/api/scheduler/v1"

// changesPage shows the audit log.
type changesPage struct{ api pb.SchedulerServiceHandler }

func (p changesPage) show(r *request) error {
	list, err := p.api.ListChanges(r.ctx, &pb.ListChangesRequest{})
	if err != nil {
		return err
	}
	return render(r, "changes", list.Changes)
}
