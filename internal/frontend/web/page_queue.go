package web

import (
	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// shownEndedEntries is how many of the changes that have left a queue its page shows.
const shownEndedEntries = 20

// queuePage shows the merge queues, and has the forms that change them.
type queuePage struct{ api pb.MergeQueueServiceHandler }

// queueData is one queue with its entries.
type queueData struct {
	*pb.Queue
	Waiting, Ended []*pb.QueueEntry
}

func (p queuePage) show(r *request) error {
	list, err := p.api.ListQueues(r.ctx, &pb.ListQueuesRequest{Repo: r.Field("repo"), MaxEnded: shownEndedEntries})
	if err != nil {
		return err
	}
	var queues []queueData
	for _, queue := range list.Queues {
		data := queueData{Queue: queue}
		for _, e := range list.Entries {
			switch {
			case e.Repo != queue.Repo || e.Into != queue.Into:
			case e.State == "waiting":
				data.Waiting = append(data.Waiting, e)
			default:
				data.Ended = append(data.Ended, e)
			}
		}
		queues = append(queues, data)
	}
	return render(r, "queue", queues)
}

func (p queuePage) land(r *request) error {
	_, err := p.api.Land(r.ctx, &pb.LandRequest{Repo: r.Field("repo"), Into: r.Field("into"), Ref: r.Field("ref"), Urgent: r.Field("urgent") != ""})
	return p.finishForm(r, err)
}

func (p queuePage) remove(r *request) error {
	_, err := p.api.RemoveQueueEntry(r.ctx, &pb.RemoveQueueEntryRequest{Ref: r.Field("entry")})
	return p.finishForm(r, err)
}

func (p queuePage) pause(r *request) error {
	_, err := p.api.PauseQueue(r.ctx, &pb.PauseQueueRequest{Repo: r.Field("repo"), Into: r.Field("into"), Reason: r.Field("reason")})
	return p.finishForm(r, err)
}

func (p queuePage) resume(r *request) error {
	_, err := p.api.ResumeQueue(r.ctx, &pb.ResumeQueueRequest{Repo: r.Field("repo"), Into: r.Field("into")})
	return p.finishForm(r, err)
}

// finishForm leads back to the queues, with the error of the form's call if it has one.
func (p queuePage) finishForm(r *request, err error) error {
	if err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect(link("/queue", "repo", r.Field("repo")))
}

// entryPage shows one change: what it waits for or, if it was rejected, the failed tests and their log.
type entryPage struct {
	api    pb.SchedulerServiceHandler
	queues pb.MergeQueueServiceHandler
	tests  pb.TestServiceHandler
}

type entryData struct {
	Entry *pb.QueueEntry
	Why   *pb.ExplainResponse
	// Failures is nil unless a task has rejected the change. It is also nil once that attempt's record has been deleted.
	Failures *pb.ListTestFailuresResponse
}

func (p entryPage) show(r *request) error {
	found, err := p.queues.GetQueueEntry(r.ctx, &pb.GetQueueEntryRequest{Ref: r.http.PathValue("id")})
	if err != nil {
		return err
	}
	why, err := p.api.Explain(r.ctx, &pb.ExplainRequest{Target: found.Entry.Id})
	if err != nil {
		return err
	}
	data := entryData{Entry: why.Entry, Why: why}
	if id := data.Entry.GetFailure().GetTaskId(); id != "" {
		data.Failures, _ = p.tests.ListTestFailures(r.ctx, &pb.ListTestFailuresRequest{TaskId: id}) // the reason names the tests too
	}
	return render(r, "entry", data)
}
