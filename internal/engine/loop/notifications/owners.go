package notifications

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/types"
)

// A receiver whose route names tasks or tests is called an owner. What an owner has been told is remembered for each
// finding, for two reasons. A finding can become its concern later, as when one of its tests breaks in a job that fails
// already. And the end of a finding must reach those who heard of its beginning, though by then no test fails.

// ownerPrefix begins the stored note that an owner was told of a finding. The owner and the finding's key follow, on
// lines of their own.
const ownerPrefix = "owner\n"

func ownerKey(owner notify.Receiver, key findingKey) string {
	return ownerPrefix + string(owner) + "\n" + string(key)
}

// restoreAnnounced takes one of the stored keys of what has been announced.
func (n *Notifications) restoreAnnounced(stored string) {
	rest, isOwners := strings.CutPrefix(stored, ownerPrefix)
	if !isOwners {
		n.announced[findingKey(stored)] = true
		return
	}
	owner, key, _ := strings.Cut(rest, "\n")
	n.toldOwners[findingKey(key)] = append(n.toldOwners[findingKey(key)], notify.Receiver(owner))
}

// announceStanding tells of a finding that stands, and leaves out those who have heard of it.
func (n *Notifications) announceStanding(key findingKey, e notify.Event) {
	audience := notify.Audience{General: !n.announced[key]}
	for _, owner := range n.options.Outbox.Owners(e) {
		if !slices.Contains(n.toldOwners[key], owner) {
			audience.Owners = append(audience.Owners, owner)
			n.toldOwners[key] = append(n.toldOwners[key], owner)
			n.options.Writer.SetAnnounced(ownerKey(owner, key), true)
		}
	}
	if audience.General {
		n.setAnnounced(key, true)
	}
	if audience.General || audience.Owners != nil {
		n.options.Writer.AddNotices(n.options.Outbox.AnnounceTo(audience, e)...)
	}
}

// announceEnd tells those who have heard of a finding that it is over, and forgets it.
func (n *Notifications) announceEnd(key findingKey, e notify.Event) {
	n.options.Writer.AddNotices(n.options.Outbox.AnnounceTo(notify.Audience{General: true, Owners: n.toldOwners[key]}, e)...)
	n.setAnnounced(key, false)
}

func (n *Notifications) forgetOwners(key findingKey) {
	for _, owner := range n.toldOwners[key] {
		n.options.Writer.SetAnnounced(ownerKey(owner, key), false)
	}
	delete(n.toldOwners, key)
}

// jobEvent returns an event about a job that has ended.
func (n *Notifications) jobEvent(kind notify.EventType, branch string, job *types.Job) notify.Event {
	e := notify.Event{Type: kind, Repo: job.Repo, Branch: branch, Job: job}
	if n.options.Outbox.HasOwners() {
		e.Topic = notify.Topic(n.options.Planner.OutcomeOf(job))
	}
	return e
}
