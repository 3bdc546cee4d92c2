package ledger

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/mergeline"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// A merge queue's attempt is speculative until its commit enters the window. Until then it belongs only to its site,
// has no blamelist, and is seen by neither the culprit search nor the outages. This file links attempts to sites, and
// carries them over to the window.

// linkToSite attaches an attempt to the site of its commit, and reports whether that link is new.
func (l *Ledger) linkToSite(e *entry) (linked bool) {
	site := l.parts.Lines.Site(e.RepoState)
	if site == nil || e.site != nil || e.Discarded || e.ForTag || !l.counts(e, site.Task(e.Name)) {
		return false
	}
	e.site = site
	site.Add(site.Task(e.Name), &e.Attempt)
	if e.commit == nil && e.request == nil {
		e.definition = site.Task(e.Name)
	}
	if !site.IsUntrusted() {
		l.trust(e, site.Task(e.Name))
	}
	return e.site != nil
}

// counts reports whether an attempt's result counts for a definition, which may be nil.
func (l *Ledger) counts(e *entry, t *spec.Task) bool {
	return t != nil && t.Definition == e.Definition && !e.Created.Before(l.options.IgnoreBefore)
}

func (e *entry) leaveSite() {
	if e.site != nil {
		t := e.site.Task(e.Name)
		e.site.Remove(t, &e.Attempt)
		e.site.Recount(t)
		e.site = nil
	}
}

// trust takes from an untrusted attempt whatever must not count once its commit is trusted. Its verdict stays, unless
// it lacked the task's secrets. Its outputs do not, since other strangers' tasks have used the same machines and caches.
func (l *Ledger) trust(e *entry, t *spec.Task) {
	switch {
	case !e.Queue.Untrusted:
	case !e.IsEvidence() || len(t.Secrets) > 0:
		l.discard(e)
	case e.Status == types.TaskSuccess && !e.Outputs.IsEmpty() && !e.OutputsLost:
		e.OutputsLost = true
		l.parts.Changes.AddTask(e.Task)
	}
}

// FollowLine brings the links up to date after a line has changed. The attempts that it has at the added commits are
// linked at once, and the finished ones at the dropped sites are forgotten unless they belong elsewhere.
func (l *Ledger) FollowLine(repo types.Repo, added []types.CommitID, dropped []*mergeline.Site) {
	for _, site := range dropped {
		for a := range site.Attempts() {
			e := l.entries[a.ID]
			e.site = nil
			l.forgetIfUnused(e)
		}
	}
	known := l.sortedUnfinishedOfQueues()
	for _, id := range added {
		if c := l.parts.Windows.Repo(repo).Commit(id); c != nil {
			for a := range c.Attempts() {
				known = append(known, l.entries[a.ID])
			}
		}
	}
	for _, e := range known {
		linked := l.linkToSite(e)
		if linked {
			l.recount(e)
		}
	}
	// A site becomes trusted when the untrusted changes ahead of it land.
	for _, site := range l.parts.Lines.Sites() {
		if site.IsUntrusted() {
			continue
		}
		for _, a := range slices.Collect(site.Attempts()) {
			if e := l.entries[a.ID]; e.Queue.Untrusted && e.Queue.Speculative {
				l.trust(e, site.Task(e.Name))
				l.recount(e)
				l.forgetIfUnused(e)
			}
		}
	}
}

func (l *Ledger) sortedUnfinishedOfQueues() (entries []*entry) {
	for e := range l.unfinishedOfQueues {
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b *entry) int { return scope.CompareAge(&a.Attempt, &b.Attempt) })
	return entries
}

// LeftBehindBy returns the unfinished attempts of a target's queue that belong nowhere, oldest first.
func (l *Ledger) LeftBehindBy(repo types.Repo, branch types.Ref) (attempts []*scope.Attempt) {
	for _, e := range l.sortedUnfinishedOfQueues() {
		if e.Repo == repo && e.Queue.Branch == branch && !e.isLinked() {
			attempts = append(attempts, &e.Attempt)
		}
	}
	return attempts
}

// carryOver makes regular attempts of those speculative ones whose commits are in the window, and returns them. They
// take their blamelists as if they had just started, so the stored blamelists must have been claimed before.
//
// A failure is carried over only if the task has also passed at its commit, which shows a flake. Otherwise a later
// change of the same push has mended it, or nobody has looked again, and the branch is not to turn red for that.
func (l *Ledger) carryOver(now time.Time, speculative []*entry) (carried []*entry) {
	passed := map[types.TaskKey]bool{}
	for _, e := range speculative {
		passed[e.TaskKey] = passed[e.TaskKey] || e.Status == types.TaskSuccess && (!e.IsPartial() || e.Tests != nil && e.Tests.Completes != "")
	}
	for _, e := range speculative {
		c := l.parts.Windows.Commit(e.RepoState)
		if c == nil || !e.Queue.Speculative || e.Discarded {
			continue
		}
		t := c.Task(e.Name)
		isOfUse := e.IsEvidence() && passed[e.TaskKey] || !e.Status.Done() && e.CanceledBy == ""
		if !isOfUse || !l.counts(e, t) {
			l.discard(e)
			continue
		}
		l.trust(e, t)
		if e.Discarded {
			continue
		}
		e.Queue.Speculative, e.definition, e.commit = false, t, c
		l.parts.Changes.AddTask(e.Task)
		c.Add(t, &e.Attempt)
		if !e.IsPartial() {
			c.TakeBlamelist(now, &e.Attempt)
		}
		carried = append(carried, e)
	}
	for _, e := range speculative {
		l.forgetIfUnused(e)
	}
	return carried
}
