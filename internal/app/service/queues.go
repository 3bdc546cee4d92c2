package service

import (
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/types"
)

// queueSettings describes the merge queues of a setup. A single run has none, and neither has a dry run, which must
// not push.
func (u *setup) queueSettings() (all []loop.QueueSettings) {
	o := u.options
	if o.Goal != Forever || o.DryRun {
		return nil
	}
	for i, r := range o.Repos {
		if r.Queue == nil {
			continue
		}
		for _, branch := range r.Queue.Branches {
			target := mergequeue.Target{Repo: u.watchers[i].Name, Branch: types.Ref("refs/heads/" + branch)}
			settings := loop.QueueSettings{Target: target, Method: r.Queue.Method, Jobs: r.Queue.Jobs, Git: u.watchers[i]}
			if bridge := u.frontend.bridges[target.Repo]; bridge != nil {
				settings.Admit, settings.Confirm = bridge.Admit, bridge.Confirm
			}
			all = append(all, settings)
		}
	}
	return all
}
