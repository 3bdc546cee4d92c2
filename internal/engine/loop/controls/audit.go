package controls

import (
	"fmt"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/types"
)

// maxAuditEntries is how many entries the audit log keeps. Older ones are deleted.
const maxAuditEntries = 1000

// AuditLog records who changed what, which the pages show as "Changes". An entry is stored in the same batch as
// its change. An AuditLog is for the loop's goroutine only.
type AuditLog struct {
	options Options
	// keys lists the keys of the stored entries, oldest first.
	keys []string
	// unstored are the entries that wait for the next write.
	unstored []*types.Change
}

// NewAuditLog continues the stored log.
func NewAuditLog(options Options, stored db.State) *AuditLog {
	return &AuditLog{options: options, keys: slices.Sorted(maps.Keys(stored.Changes))}
}

// Add records a change. It also makes the pools plan again, since nearly every change affects what may run.
func (l *AuditLog) Add(by types.Actor, action types.Action, subject string) {
	// The subject is cut short, because one request may name thousands of jobs.
	change := &types.Change{Time: l.options.Now(), By: by, Action: action, Subject: fmt.Sprintf("%.500s", subject)}
	key := db.NewKey()
	l.options.Writer.SetChange(key, change)
	l.keys = append(l.keys, key)
	for len(l.keys) > maxAuditEntries {
		l.options.Writer.SetChange(l.keys[0], nil)
		l.keys = l.keys[1:]
	}
	l.unstored = append(l.unstored, change)
	l.options.Events.Emit(event.WorkChanged{})
}

// Stored logs the changes that the last write has stored.
func (l *AuditLog) Stored() {
	for _, change := range l.unstored {
		l.options.Log.Info("a change was made", "by", change.By, "action", change.Action, "subject", change.Subject)
	}
	l.unstored = nil
}
