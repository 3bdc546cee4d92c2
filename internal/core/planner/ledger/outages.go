package ledger

import "time"

// followOutages amends the records that an attempt's end shows to be part of an outage, which may include its own.
func (l *Ledger) followOutages(now time.Time, ended *entry) {
	if ended.commit == nil {
		return
	}
	amendments := l.parts.Outages.Judge(ended.commit, &ended.Attempt)
	for _, amendment := range amendments {
		amendment.Apply()
		l.parts.Outages.Note(amendment.Attempt.Task)
		l.parts.Changes.AddTask(amendment.Attempt.Task)
	}
	for _, amendment := range amendments {
		l.changed(now, l.entries[amendment.Attempt.ID])
	}
}
