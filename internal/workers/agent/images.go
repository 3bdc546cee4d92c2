package agent

import (
	"context"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
)

// answerImageQuery looks up a query's images in the background, unless the worker has the query already. The answer
// goes out with the next poll. The caller holds the agent's mutex.
func (a *Agent) answerImageQuery(ctx context.Context, query *pb.ImageQuery) {
	if a.imageAnswers[query.Id] != nil {
		return
	}
	a.imageAnswers[query.Id] = &pb.ImageAnswer{Id: query.Id}
	a.taskGoroutines.Go(func() {
		digests, err := a.worker.ResolveImages(ctx, workerproto.QueriedRequest(query))
		answer := &pb.ImageAnswer{Id: query.Id, Done: true, Digests: workerproto.ImageDigests(digests)}
		if err != nil {
			answer.Error = workerproto.Text(err.Error())
		}
		a.mutex.Lock()
		defer a.mutex.Unlock()
		a.imageAnswers[query.Id] = answer
		a.interruptPoll()
	})
}

// forgetImageAnswers drops the finished answers of a poll that has reached the service. If the service has not taken
// one, it asks again.
func (a *Agent) forgetImageAnswers(sent []*pb.ImageAnswer) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, answer := range sent {
		if answer.Done {
			delete(a.imageAnswers, answer.Id)
		}
	}
}
