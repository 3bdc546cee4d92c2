package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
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

// ReportEntry returns the notices for an entry that is new or has changed.
func (o *Outbox) ReportEntry(e mergequeue.Entry) []*db.Notice {
	branch := mergequeue.ShortRef(e.Branch)
	event := Event{Repo: e.Repo, Branch: branch, Page: "/queue/" + url.PathEscape(string(e.ID)), Change: &e}
	name := mergequeue.ShortRef(e.Ref)
	if e.Title != "" {
		name += " (" + e.Title + ")"
	}
	switch e.State {
	case mergequeue.Landed:
		event.Type, event.Summary = ChangeLanded, fmt.Sprintf("%s has landed on %s as %s", name, branch, e.LandedAs.Short())
	case mergequeue.Rejected:
		event.Type, event.Summary = ChangeRejected, fmt.Sprintf("%s cannot land on %s: %s", name, branch, e.Reason)
	default:
		return o.tellFollower(e)
	}
	if e.Failure != nil {
		event.Topic = Topic{Tasks: []types.TaskName{e.Failure.Task}, Tests: e.Failure.Tests}
	}
	return append(o.Announce(event), o.tellFollower(e)...)
}

// changeJSON is an ended entry in a payload.
type changeJSON struct {
	ID        mergequeue.EntryID  `json:"id"`
	Ref       types.Ref           `json:"ref"`
	Head      types.CommitID      `json:"head"`
	Title     string              `json:"title"`
	URL       string              `json:"url,omitempty"`
	By        types.Actor         `json:"by"`
	Reason    string              `json:"reason,omitempty"`
	LandedAs  types.CommitID      `json:"landed_as,omitempty"`
	Failure   *mergequeue.Failure `json:"failure,omitempty"`
	Conflicts []string            `json:"conflicts,omitempty"`
}

func changeOf(e *mergequeue.Entry) *changeJSON {
	return &changeJSON{
		ID: e.ID, Ref: e.Ref, Head: e.Head, Title: e.Title, URL: e.URL, By: e.By,
		Reason: e.Reason, LandedAs: e.LandedAs, Failure: e.Failure, Conflicts: e.Conflicts,
	}
}

func (o *Outbox) tellFollower(e mergequeue.Entry) []*db.Notice {
	isOnlyIntent := e.State == mergequeue.Waiting && len(e.PushedAs) > 0
	if o.EntryFollowers[e.Repo] == nil || isOnlyIntent {
		return nil
	}
	e.Commits = nil
	body, _ := json.Marshal(e) // texts, a finite confidence, and times near the present always encode
	return []*db.Notice{{Target: entriesTarget(e.Repo), Subject: string(e.ID), Body: string(body), Created: time.Now()}}
}
