package notify

import (
	"net/url"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/types"
)

// ReportRevert returns the notices for a revert that has left a state. Nobody hears of the end of a revert that they
// have not heard of.
func (o *Outbox) ReportRevert(before revert.State, r revert.Revert) []*db.Notice {
	event := Event{
		Repo: r.Repo, Branch: mergequeue.ShortRef(r.Branch), Summary: r.Summary(), Revert: &r,
		Page: "/commits/" + string(r.Commit) + "?repo=" + url.QueryEscape(string(r.Repo)),
	}
	switch {
	case r.State == revert.Proposed:
		event.Type = RevertProposed
	case r.State == revert.Queued:
		event.Type, event.Page = RevertQueued, "/queue/"+url.PathEscape(string(r.Entry))
	case r.State == revert.Withdrawn && (before == revert.Proposed || before == revert.Queued):
		event.Type = RevertWithdrawn
	default:
		return nil
	}
	if r.Task != "" {
		event.Topic = Topic{Tasks: []types.TaskName{r.Task}, Tests: r.Tests}
	}
	return o.Announce(event)
}

// revertJSON is a revert in a payload.
type revertJSON struct {
	Commit types.CommitID   `json:"commit"`
	Head   types.CommitID   `json:"head"`
	By     types.Actor      `json:"by"`
	Task   types.TaskName   `json:"task,omitempty"`
	Tests  []types.TestName `json:"tests,omitempty"`
	URL    string           `json:"url,omitempty"`
	Detail string           `json:"detail,omitempty"`
}

func revertOf(r *revert.Revert) *revertJSON {
	return &revertJSON{Commit: r.Commit, Head: r.Head, By: r.By, Task: r.Task, Tests: r.Tests, URL: r.URL, Detail: r.Detail}
}
