package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// Host is where a repository's commit statuses go.
type Host struct {
	githost.Host
	// Context is the name under which the host shows the status of a commit on a branch.
	Context string
	// FailedTests, if set, returns the tests that go with the status of a run that has failed.
	FailedTests func(context.Context, types.RepoState) []githost.FailedTest
	// ShowCulprit, if set, is called after a commit was named as a culprit, or that was taken back. It is called as
	// an EntryFollower is.
	ShowCulprit func(ctx context.Context, commit types.CommitID, retracted bool) error
}

// storedStatus is the body of a status's notice.
type storedStatus struct {
	githost.Status
	// Tested is set if the status is to have the failed tests of that run. They are read only when it is sent, because
	// the loop must not wait for that.
	Tested *types.RepoState `json:"tested,omitempty"`
}

// hostTarget is the target of a repository's commit statuses. It is part of the stored format, and is the same for
// every kind of host.
func hostTarget(repo types.Repo) string { return "github " + string(repo) }

func (o *Outbox) addHosts() {
	for repo, host := range o.Hosts {
		o.queues[hostTarget(repo)] = &queue{
			log:     o.Log.With("repo", repo),
			deliver: func(ctx context.Context, _ string, notice *db.Notice) error { return o.setStatus(ctx, repo, notice) },
		}
		if host.ShowCulprit == nil {
			continue
		}
		o.queues[culpritsTarget(repo)] = &queue{log: o.Log.With("repo", repo), deliver: func(ctx context.Context, _ string, notice *db.Notice) error {
			return host.ShowCulprit(ctx, types.CommitID(notice.Subject), EventType(notice.Body) == CulpritRetracted)
		}}
	}
}

func (o *Outbox) setStatus(ctx context.Context, repo types.Repo, notice *db.Notice) (err error) {
	var status storedStatus
	if err := json.Unmarshal([]byte(notice.Body), &status); err != nil {
		return retry.Permanent(fmt.Errorf("read the stored status: %w", err))
	}
	status.Commit, err = o.commitOf(ctx, repo, notice)
	if err != nil {
		return err
	}
	host := o.Hosts[repo]
	if status.Tested != nil && host.FailedTests != nil {
		status.Failures = host.FailedTests(ctx, *status.Tested)
	}
	return host.SetStatus(ctx, status.Status)
}

func culpritsTarget(repo types.Repo) string { return "culprits " + string(repo) }

// culpritNotices returns the notice for a host's ShowCulprit, if an event calls for one. Its subject is the commit, and
// its body the type of the event.
func (o *Outbox) culpritNotices(e Event) []*db.Notice {
	aboutOneCommit := (e.Type == CulpritFound || e.Type == CulpritRetracted) && e.Culprit.Kind == planner.CulpritCommit
	if !aboutOneCommit || o.Hosts[e.Repo].ShowCulprit == nil {
		return nil
	}
	return []*db.Notice{{Target: culpritsTarget(e.Repo), Subject: string(e.Culprit.Last()), Body: string(e.Type), Created: time.Now().UTC()}}
}
