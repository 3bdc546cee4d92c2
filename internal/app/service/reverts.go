package service

import (
	"cmp"
	"time"

	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/engine/reverter"
)

// newReverter needs a service that listens. That of a dry run has no repositories, since it must not push.
func (b *setupBuilder) newReverter(u *setup) *reverter.Reverter {
	o := u.options
	options := reverter.Options{Requests: b.requests, DB: b.db, Leads: b.leadership.Check, BaseURL: cmp.Or(o.PublicURL, b.port.URL()), Now: time.Now, Log: o.Log}
	if o.Goal != Forever || o.DryRun {
		return reverter.New(options)
	}
	for i, r := range o.Repos {
		repository := reverter.Repository{Watcher: u.watchers[i], Host: u.hosts[i], PerDay: r.RevertsPerDay}
		if r.Revert.On() {
			repository.Mode = revert.Mode(r.Revert)
		}
		if r.Queue != nil {
			repository.QueueBranches = r.Queue.Branches
		}
		options.Repos = append(options.Repos, repository)
	}
	return reverter.New(options)
}
