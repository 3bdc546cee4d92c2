package notify

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// Host is where a repository's commit statuses go.
type Host struct {
	githost.Host
	// Context is the name under which the host shows the status of a commit on a branch.
	Context string
}

// hostTarget is the target of a repository's commit statuses. It is part of the stored format, and is the same for
// every kind of host.
func hostTarget(repo types.Repo) string { return "github " + string(repo) }

func (o *Outbox) addHosts() {
	for repo := range o.Hosts {
		o.queues[hostTarget(repo)] = &queue{
			log:     o.Log.With("repo", repo),
			deliver: func(ctx context.Context, _ string, notice *db.Notice) error { return o.setStatus(ctx, repo, notice) },
		}
	}
}

func (o *Outbox) setStatus(ctx context.Context, repo types.Repo, notice *db.Notice) (err error) {
	var status githost.Status
	if err := json.Unmarshal([]byte(notice.Body), &status); err != nil {
		return retry.Permanent(fmt.Errorf("read the stored status: %w", err))
	}
	status.Commit, err = o.commitOf(ctx, repo, notice)
	if err != nil {
		return err
	}
	return o.Hosts[repo].SetStatus(ctx, status)
}
