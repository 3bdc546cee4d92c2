package notify

import (
	"context"
	"encoding/json"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/types"
)

// EntryFollower is given each entry of a repository's merge queues once it is queued, and again once it has ended.
//
// The calls come one at a time, in order, and also after a restart. An error has the call repeated later, unless it is
// marked with retry.Permanent. A call may come twice, and the end of an entry replaces a call that is still waiting.
// The entry's Commits is left out.
type EntryFollower func(context.Context, mergequeue.Entry) error

func entriesTarget(repo types.Repo) string { return "entries " + string(repo) }

func (o *Outbox) addEntryFollowers() {
	for repo, follow := range o.EntryFollowers {
		o.queues[entriesTarget(repo)] = &queue{log: o.Log.With("repo", repo), deliver: func(ctx context.Context, _ string, notice *db.Notice) error {
			var e mergequeue.Entry
			if err := json.Unmarshal([]byte(notice.Body), &e); err != nil {
				return retry.Permanent(err)
			}
			return follow(ctx, e)
		}}
	}
}

// ReportEntry returns the notice that tells a repository's follower of an entry, if there is one to tell.
func (o *Outbox) ReportEntry(e mergequeue.Entry) []*db.Notice {
	isOnlyIntent := e.State == mergequeue.Waiting && len(e.PushedAs) > 0
	if o.EntryFollowers[e.Repo] == nil || isOnlyIntent {
		return nil
	}
	e.Commits = nil
	body, _ := json.Marshal(e) // texts, a finite confidence, and times near the present always encode
	return []*db.Notice{{Target: entriesTarget(e.Repo), Subject: string(e.ID), Body: string(body), Created: time.Now()}}
}
