package loop

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// These name the rules that a merge queue must keep. The checks below need the world's mutex, unless they say that they
// take it.
const (
	onlyPassedLands   = "the branch moved to a commit where a job has not passed"
	pushesRecorded    = "a push was sent before its intent was stored"
	onlyLeaderPushes  = "a deposed leader pushed"
	onlyApprovedLands = "a change landed against the host's objection"
	landsOnce         = "a change landed twice"
	noneForgotten     = "a change was forgotten"
	noGoodRejected    = "a good change was rejected or removed"
)

func (l *life) checkLeads() {
	if l.deposed && !l.dead {
		l.violate(onlyLeaderPushes, "it was asked to")
	}
}

func (w *world) checkIntent(update repo.Update) {
	for _, commit := range w.ancestry(update.To)[len(w.ancestry(update.From)):] {
		isStored := slices.ContainsFunc(slices.Collect(maps.Values(w.queue.entries)), func(e mergequeue.Entry) bool {
			return e.State == mergequeue.Waiting && e.Head == w.commits[commit].change && slices.Contains(e.PushedAs, commit)
		})
		if !isStored {
			w.violate(pushesRecorded, "%s", commit)
		}
	}
}

// checkLanding is given the commits that a push is about to add to the branch.
func (w *world) checkLanding(added []types.CommitID) {
	to := added[len(added)-1]
	for _, name := range []types.TaskName{"build", "unit", "device"} {
		hasPassed := slices.ContainsFunc(slices.Collect(maps.Values(w.runs)), func(r *fakeRun) bool {
			return r.request.Name == name && r.request.Tags["scheduler_revision"] == string(to) && r.state().Status == types.TaskSuccess
		})
		if !hasPassed || slices.Contains(w.commits[to].broken, name) {
			w.violate(onlyPassedLands, "%s at %s", name, to)
		}
	}
	all := w.ancestry(to)
	for i, commit := range added {
		change := w.queue.changes[w.commits[commit].change]
		if w.brings(all[:len(w.line)+i], func(other *fakeChange) bool { return other == change }) {
			w.violate(landsOnce, "%s", commit)
		}
		if change.unapproved {
			w.violate(onlyApprovedLands, "%s", commit)
		}
		change.pushed = true
		w.queue.landings++
	}
}

func (w *world) checkRecords(records []db.Record) {
	for _, record := range records {
		var e mergequeue.Entry
		if !strings.HasPrefix(string(record.Collection), "queue_") || record.Delete || json.Unmarshal(record.Value, &e) != nil {
			continue
		}
		change := w.queue.changes[e.Head]
		before, known := w.queue.entries[e.ID]
		switch {
		case known && before.State != mergequeue.Waiting:
			w.violate(noneForgotten, "%s went from %s to %s", e.Head, before.State, e.State)
		case e.State == mergequeue.Landed && !change.pushed:
			w.violate(noneForgotten, "%s is said to have landed, and has not", e.Head)
		case e.State == mergequeue.Rejected && change.breaks == "" && !change.isLarge && !change.conflicts,
			e.State == mergequeue.Removed && !change.withdrawn && !change.moved && !change.unapproved:
			w.violate(noGoodRejected, "%s: %s", e.Head, e.Reason)
		}
		w.tell("stored", string(e.Head), string(e.State), e.Reason)
		w.queue.entries[e.ID] = e
	}
}

// checkEntryAcknowledged takes the mutex.
func (w *world) checkEntryAcknowledged(id mergequeue.EntryID) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if _, stored := w.queue.entries[id]; !stored {
		w.violate(noneForgotten, "an entry was acknowledged, and is not stored")
	}
}

// waitingChange names a change that has yet to leave the queue. One that the remote refuses need not, because it can be
// rejected only if others land after it.
func (w *world) waitingChange() string {
	if w.queue == nil {
		return ""
	}
	entries := slices.Collect(maps.Values(w.queue.entries))
	waits := func(e mergequeue.Entry) bool {
		return e.State == mergequeue.Waiting && !w.queue.changes[e.Head].isLarge
	}
	if i := slices.IndexFunc(entries, waits); i >= 0 {
		return fmt.Sprintf("%+v", entries[i])
	}
	return ""
}

// checkEndsOfChanges takes the mutex. Each change on the branch must be known to have landed, unless its author took it
// back while a push of it was lost on the way.
func (w *world) checkEndsOfChanges() {
	if w.queue == nil {
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, commit := range w.line {
		head := w.commits[commit].change
		hasLanded := func(e mergequeue.Entry) bool { return e.Head == head && e.State == mergequeue.Landed }
		if head == "" || slices.ContainsFunc(slices.Collect(maps.Values(w.queue.entries)), hasLanded) {
			continue
		}
		if change := w.queue.changes[head]; w.struck[latePush] == 0 || !change.withdrawn && !change.moved {
			w.violate(noneForgotten, "%s is on the branch, and no entry says so", head)
		}
	}
}
