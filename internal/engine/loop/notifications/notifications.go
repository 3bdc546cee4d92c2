// Package notifications decides when the outside world is told of something: by webhooks (findings.go), and by
// commit statuses (statuses.go). Package notify words the messages and delivers them.
//
// A notification is stored in the same batch as the job that it reports, or as the note that its finding has been
// announced. So a crash can neither lose a notification nor create it twice.
package notifications

import (
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/loop/repos"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/types"
)

// Options holds the dependencies of Notifications.
type Options struct {
	Planner *planner.Planner
	Writer  *persist.Writer
	Repos   *repos.Repos
	// Outbox is nil if nobody is to be notified. Notifications then does nothing.
	Outbox *notify.Outbox
}

// Notifications remembers which findings and statuses have been announced. It is for the loop's goroutine only.
type Notifications struct {
	options Options

	// announced holds the failures and culprits that have been announced and still stand. It is stored.
	announced map[findingKey]bool
	// toldOwners holds the owners that have heard of each failing job and culprit. It is stored too.
	toldOwners map[findingKey][]notify.Receiver
	// findingsChanged is set if verdicts or culprits may have changed. They are not looked at before nextReview.
	findingsChanged bool
	nextReview      time.Time

	// lastStatus holds the commit status that was last sent for each state, so that it is not sent again.
	lastStatus map[types.RepoState]string
	// tryRuns holds the jobs of each version of a change that has unfinished try jobs.
	tryRuns map[types.RepoState]*tryRun
	// revisable holds the failed runs of merged changes, by repository and commit.
	revisable map[types.RepoState]endedRun
}

// New continues from the stored state, and hands the outbox the notifications that were not delivered before.
func New(options Options, stored db.State) *Notifications {
	n := &Notifications{
		options: options, announced: map[findingKey]bool{}, toldOwners: map[findingKey][]notify.Receiver{},
		lastStatus: map[types.RepoState]string{}, tryRuns: map[types.RepoState]*tryRun{}, revisable: map[types.RepoState]endedRun{},
	}
	for key := range stored.Told {
		n.restoreAnnounced(key)
	}
	n.Stored(stored.Notices)
	return n
}

// JobsChanged takes the jobs that the next write will store, and adds their notifications to that write.
func (n *Notifications) JobsChanged(jobs []*types.Job) {
	outbox := n.options.Outbox
	if outbox == nil {
		return
	}
	// The statuses keep the order of the jobs. Two merges of one pull request share a status on its head, where the
	// start of the newer run must follow the cancellation of the older.
	var needStatus []types.RepoState
	seen := map[types.RepoState]bool{}
	for _, job := range jobs {
		if job.Kind == types.JobTry && job.Status.Done() {
			n.announce(n.jobEvent(notify.TryFinished, "", job))
		}
		if snapshot := n.options.Repos.Snapshot(job.Repo); job.Kind == types.JobPeriodic && snapshot != nil && len(snapshot.Branches) > 0 {
			n.announceVerdict(snapshot.Branches[0], job)
		}
		if job.Kind == types.JobTag {
			n.announceTagVerdict(job)
		}
		if outbox.Reports(job.Repo) {
			if !seen[job.RepoState] {
				seen[job.RepoState] = true
				needStatus = append(needStatus, job.RepoState)
			}
			if run := n.tryRuns[job.RepoState]; run != nil {
				run.update(job)
			}
		}
	}
	for _, state := range needStatus {
		n.reportStatus(state)
	}
}

func (n *Notifications) announce(e notify.Event) {
	n.options.Writer.AddNotices(n.options.Outbox.Announce(e)...)
}

// Stored hands notifications that are safely in the store to the outbox.
func (n *Notifications) Stored(notices map[string]*db.Notice) {
	if n.options.Outbox != nil {
		n.options.Outbox.Send(notices)
	}
}
