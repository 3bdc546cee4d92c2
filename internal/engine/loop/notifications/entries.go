package notifications

import "github.com/scheduler/scheduler/internal/core/mergequeue"

// EntryChanged takes an entry of a merge queue that the next write will store, and adds its notifications to that write.
func (n *Notifications) EntryChanged(e mergequeue.Entry) {
	if n.options.Outbox != nil {
		n.options.Writer.AddNotices(n.options.Outbox.ReportEntry(e)...)
	}
}
