package persist

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/types"
)

const (
	// WaitingCollection has the waiting entries of all merge queues, by ID. They have no Time, so retention spares them.
	WaitingCollection db.Collection = "queue_waiting"
	// endedCollection has the ended entries, by target and then by the time of their end, from which retention counts.
	endedCollection  db.Collection = "queue_ended"
	pausesCollection db.Collection = "queue_pauses"
)

// StoredQueues is what the store holds about merge queues.
type StoredQueues struct {
	// Supported is false for a store without collections, which cannot keep a queue.
	Supported bool
	// Entries holds all waiting entries, and the latest ended ones of the targets that were asked for.
	Entries map[mergequeue.Target][]mergequeue.Entry
	Pauses  map[mergequeue.Target]*types.Pause
}

// pauseValue is the stored form of a queue's pause.
type pauseValue struct {
	mergequeue.Target
	Pause *types.Pause `json:"pause"`
}

// ReadQueues reads what the merge queues of a session begin with. No session may be writing meanwhile.
func (s *Store) ReadQueues(ctx context.Context, targets []mergequeue.Target) (StoredQueues, error) {
	collections, ok := s.db.(db.CollectionStore)
	if !ok {
		return StoredQueues{}, nil
	}
	ctx, end := s.beginBlocking(ctx)
	defer end()
	entries, entriesErr := readAll[mergequeue.Entry](ctx, collections, WaitingCollection)
	pauses, pausesErr := readAll[pauseValue](ctx, collections, pausesCollection)
	if err := errors.Join(entriesErr, pausesErr); err != nil {
		return StoredQueues{}, err
	}
	for _, target := range targets {
		query := db.RecordQuery{Collection: endedCollection, Prefix: targetKey(target), Descending: true, Limit: mergequeue.MaxEnded}
		ended, err := readValues[mergequeue.Entry](ctx, collections, query)
		if err != nil {
			return StoredQueues{}, err
		}
		entries = append(entries, ended...)
	}
	stored := StoredQueues{Supported: true, Entries: map[mergequeue.Target][]mergequeue.Entry{}}
	for _, e := range entries {
		stored.Entries[e.Target] = append(stored.Entries[e.Target], e)
	}
	for _, value := range pauses {
		put(&stored.Pauses, value.Target, value.Pause)
	}
	return stored, nil
}

func targetKey(target mergequeue.Target) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s\n%s", target.Repo, target.Branch)))
}

// SetQueueEntry stores an entry of a merge queue.
func (w *Writer) SetQueueEntry(e mergequeue.Entry) {
	value, _ := json.Marshal(e) // texts, a finite confidence, and times near the present always encode
	if e.State == mergequeue.Waiting {
		w.records = append(w.records, db.Record{Collection: WaitingCollection, Key: string(e.ID), Value: value})
		return
	}
	key := fmt.Sprintf("%s/%020d/%s", targetKey(e.Target), e.Ended.UnixMicro(), e.ID)
	w.records = append(w.records,
		db.Record{Collection: WaitingCollection, Key: string(e.ID), Delete: true},
		db.Record{Collection: endedCollection, Key: key, Value: value, Time: e.Ended})
}

// SetQueuePause stores a merge queue's pause, or deletes it if pause is nil.
func (w *Writer) SetQueuePause(target mergequeue.Target, pause *types.Pause) {
	record := db.Record{Collection: pausesCollection, Key: targetKey(target), Delete: pause == nil}
	if pause != nil {
		record.Value, _ = json.Marshal(pauseValue{target, pause}) // it encodes as an entry does
	}
	w.records = append(w.records, record)
}
