package notify

import (
	"slices"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/planner/measure"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/types"
)

// EventType is a kind of event.
type EventType string

// The events that webhooks and Slack can receive.
const (
	JobFailing         EventType = "job.failing"
	JobFixed           EventType = "job.fixed"
	CulpritFound       EventType = "culprit.found"
	TryFinished        EventType = "try.finished"
	OutageBegan        EventType = "outage.began"
	OutageEnded        EventType = "outage.ended"
	CulpritRetracted   EventType = "culprit.retracted"
	FlakinessFound     EventType = "flakiness.found"
	FlakinessRetracted EventType = "flakiness.retracted"
	MeasureStepped     EventType = "measure.stepped"
	ChangeLanded       EventType = "change.landed"
	ChangeRejected     EventType = "change.rejected"
	RevertProposed     EventType = "revert.proposed"
	RevertQueued       EventType = "revert.queued"
	RevertWithdrawn    EventType = "revert.withdrawn"
)

// EventTypes lists every kind of event.
func EventTypes() []EventType {
	return []EventType{
		JobFailing, JobFixed, CulpritFound, TryFinished, CulpritRetracted, FlakinessFound, FlakinessRetracted, OutageBegan, OutageEnded, MeasureStepped,
		ChangeLanded, ChangeRejected, RevertProposed, RevertQueued, RevertWithdrawn,
	}
}

// Event is something that has happened. A new kind of event needs only a place in EventTypes, and a Summary, a Page
// and a Topic. Webhooks and Slack then get it like any other.
//
// The kinds that payloadOf words have more. CulpritFound has a Culprit and its Evidence, which is a task that
// failed there. OutageBegan and OutageEnded have an Outage. MeasureStepped has a Step. The kinds for jobs have a Job.
type Event struct {
	Type   EventType
	Repo   types.Repo
	Branch string
	// Summary is one sentence of plain text, without its full stop. It may hold users' text as it is.
	Summary string
	// Page is the path and the query of the page that tells more, escaped as in a URL.
	Page string
	// Topic is what routes choose by. The tasks and tests of a Culprit, Outage, Step or Shift need not be repeated in it.
	Topic Topic

	Job      *types.Job
	Culprit  *planner.Culprit
	Evidence types.TaskID
	Outage   *planner.Outage
	Step     *measure.Step
	Revert   *revert.Revert
	// Shift is set for FlakinessFound. A retraction has only the task and the last commit of its Shift or Culprit, and the Culprit's kind.
	Shift *planner.Shift
	// Change is set for ChangeLanded and ChangeRejected.
	Change *mergequeue.Entry
}

// topic returns all that the event is about.
func (e Event) topic() Topic {
	with := func(task types.TaskName, tests []types.TestName) Topic {
		return Topic{Tasks: slices.Concat(e.Topic.Tasks, []types.TaskName{task}), Tests: slices.Concat(e.Topic.Tests, tests)}
	}
	switch {
	case e.Culprit != nil:
		return with(e.Culprit.Task, e.Culprit.Tests)
	case e.Shift != nil:
		return with(e.Shift.Task, e.Shift.Tests)
	case e.Outage != nil:
		return with(e.Outage.Task, nil)
	case e.Step != nil:
		return with(e.Step.Task, nil)
	case e.Job != nil:
		return with(types.TaskName(e.Job.Name), nil)
	}
	return e.Topic
}

// Receiver identifies a webhook or a Slack channel. It is the Target of its notices, and so part of the stored format.
type Receiver string

// subscription is a receiver with its route.
type subscription struct {
	receiver Receiver
	events   []EventType
	// owns is nil if the receiver hears of all tasks and tests.
	owns func(Topic) bool
}

func (o *Outbox) subscribe(receiver Receiver, route Route, q *queue) {
	o.subscriptions = append(o.subscriptions, subscription{receiver, route.Events, route.matcher()})
	o.queues[string(receiver)] = q
}

// HasOwners reports whether some receiver hears only of its own tasks or tests.
func (o *Outbox) HasOwners() bool {
	return slices.ContainsFunc(o.subscriptions, func(s subscription) bool { return s.owns != nil })
}

// Owners returns the receivers whose routes name one of an event's tasks or tests, whichever kinds of event they want.
func (o *Outbox) Owners(e Event) (owners []Receiver) {
	topic := e.topic()
	for _, s := range o.subscriptions {
		if s.owns != nil && s.owns(topic) {
			owners = append(owners, s.receiver)
		}
	}
	return owners
}

// Audience says who is told of an event, if they want its kind.
type Audience struct {
	// General stands for the receivers that hear of all tasks and tests.
	General bool
	// Owners are some of the other receivers.
	Owners []Receiver
}

// Announce returns an event's notices, one for each receiver whose route it matches.
func (o *Outbox) Announce(e Event) []*db.Notice {
	return o.AnnounceTo(Audience{General: true, Owners: o.Owners(e)}, e)
}

// AnnounceTo returns an event's notices for an audience that the caller has chosen.
func (o *Outbox) AnnounceTo(audience Audience, e Event) (notices []*db.Notice) {
	p := o.payloadOf(e)
	for _, s := range o.subscriptions {
		addressed := s.owns == nil && audience.General || slices.Contains(audience.Owners, s.receiver)
		if addressed && (len(s.events) == 0 || slices.Contains(s.events, e.Type)) {
			notices = append(notices, &db.Notice{Target: string(s.receiver), Body: marshal(p), Created: p.Timestamp})
		}
	}
	if audience.General {
		notices = append(notices, o.culpritNotices(e)...)
	}
	return notices
}
