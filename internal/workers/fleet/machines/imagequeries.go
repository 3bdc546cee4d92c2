package machines

import (
	"crypto/rand"
	"errors"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// ImageQuery asks a remote worker which images the names in a request stand for. It is not stored, since its only use
// is to spare a run.
type ImageQuery struct {
	message *pb.ImageQuery
	// held is set if the worker's latest poll showed that it has the query.
	held bool
	// Answered is closed once Digests or Err is set. It may be awaited without the lock.
	Answered chan struct{}
	Digests  types.ImageDigests
	Err      error
}

// ToAskForImages returns the machine whose images count for a task, or nil if no worker that fits is in touch. Each
// machine has images of its own, so it is the machine that the planner has chosen, if possible.
func (s *Set) ToAskForImages(request *types.TaskRequest) *Machine {
	canAnswer := func(m *Machine) bool { return m.Fits(request) && (m.IsEmbedded() || m.session.id != "") }
	if m := s.byID[request.Machine]; m != nil && canAnswer(m) {
		return m
	}
	for m := range s.withContainers {
		if canAnswer(m) {
			return m
		}
	}
	return nil
}

// AskForImages sends a query to the machine's worker with the answer to its poll. Call DropImageQuery afterwards.
func (m *Machine) AskForImages(request *types.TaskRequest) *ImageQuery {
	query := &ImageQuery{message: workerproto.ImageQuery(rand.Text(), request), Answered: make(chan struct{})}
	m.imageQueries = append(m.imageQueries, query)
	m.session.Wake()
	return query
}

// DropImageQuery forgets a query, whether or not it has its answer.
func (m *Machine) DropImageQuery(query *ImageQuery) {
	m.imageQueries = slices.DeleteFunc(m.imageQueries, func(other *ImageQuery) bool { return other == query })
}

// TakeImageAnswers notes which queries a poll shows the worker to have, and hands on the answers.
func (m *Machine) TakeImageAnswers(answers []*pb.ImageAnswer) {
	for _, query := range slices.Clone(m.imageQueries) {
		i := slices.IndexFunc(answers, func(answer *pb.ImageAnswer) bool { return answer.Id == query.message.Id })
		query.held = i >= 0
		if !query.held || !answers[i].Done {
			continue
		}
		query.Digests = workerproto.ImageDigestsOf(answers[i].Digests)
		if answers[i].Error != "" {
			query.Err = errors.New(workerproto.Text(answers[i].Error))
		}
		close(query.Answered)
		m.DropImageQuery(query)
	}
}

// UnsentImageQueries returns the queries that the worker did not have at its latest poll.
func (m *Machine) UnsentImageQueries() (messages []*pb.ImageQuery) {
	for _, query := range m.imageQueries {
		if !query.held {
			messages = append(messages, query.message)
		}
	}
	return messages
}
