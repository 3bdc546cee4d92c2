package persist

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// The records of these collections have no Time, because they must outlast retention. Package mutes deletes them.
const (
	mutesCollection db.Collection = "mutes"
	liftsCollection db.Collection = "mute_lifts"
)

// MuteKey identifies a mute. The JSON names are part of the stored format.
type MuteKey struct {
	Repo types.Repo     `json:"repo"`
	Task types.TaskName `json:"task,omitempty"`
	Test string         `json:"test"`
}

// KeyOf returns the key of a mute.
func KeyOf(m testresult.Mute) MuteKey { return MuteKey{m.Repo, m.Task, m.Test} }

// Lift notes that a mute of the rule for flaky tests has ended. The JSON names are part of the stored format.
type Lift struct {
	MuteKey
	// CountFrom is as in testhistory.Standing.
	CountFrom time.Time `json:"count_from"`
}

// StoredMutes is what the store holds about mutes.
type StoredMutes struct {
	// Supported is false for a store without collections, which cannot keep a mute.
	Supported bool
	Mutes     []testresult.Mute
	Lifts     []Lift
}

func readMutes(ctx context.Context, store db.DB) (StoredMutes, error) {
	collections, ok := store.(db.CollectionStore)
	if !ok {
		return StoredMutes{}, nil
	}
	mutes, err := readAll[testresult.Mute](ctx, collections, mutesCollection)
	if err != nil {
		return StoredMutes{}, err
	}
	lifts, err := readAll[Lift](ctx, collections, liftsCollection)
	return StoredMutes{Supported: true, Mutes: mutes, Lifts: lifts}, err
}

// readAllIfSupported is readAll for a store that may lack collections, and then has no records.
func readAllIfSupported[T any](ctx context.Context, store db.DB, collection db.Collection) ([]T, error) {
	collections, ok := store.(db.CollectionStore)
	if !ok {
		return nil, nil
	}
	return readAll[T](ctx, collections, collection)
}

// readAll decodes all records of a collection that holds JSON.
func readAll[T any](ctx context.Context, store db.CollectionStore, collection db.Collection) ([]T, error) {
	return readValues[T](ctx, store, db.RecordQuery{Collection: collection})
}

func readValues[T any](ctx context.Context, store db.CollectionStore, query db.RecordQuery) ([]T, error) {
	records, err := store.ListRecords(ctx, query)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(records))
	for i, record := range records {
		if err := json.Unmarshal(record.Value, &values[i]); err != nil {
			return nil, fmt.Errorf("read the record %s of the collection %q: %w", record.Key, query.Collection, err)
		}
	}
	return values, nil
}

// SetMute stores a mute, or deletes it if mute is nil.
func (w *Writer) SetMute(key MuteKey, mute *testresult.Mute) {
	w.records = append(w.records, muteRecord(mutesCollection, key, mute))
}

// SetLift stores a lift, or deletes it if lift is nil.
func (w *Writer) SetLift(key MuteKey, lift *Lift) {
	w.records = append(w.records, muteRecord(liftsCollection, key, lift))
}

func muteRecord[T any](collection db.Collection, key MuteKey, value *T) db.Record {
	hash := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s", key.Repo, key.Task, key.Test))
	record := db.Record{Collection: collection, Key: fmt.Sprintf("%x", hash), Delete: value == nil}
	if value != nil {
		record.Value, _ = json.Marshal(value) // texts, and times that are at most months away, always encode
	}
	return record
}
