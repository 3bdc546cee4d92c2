package db

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

var (
	// ErrNoCollections means that a store does not implement [CollectionStore].
	ErrNoCollections = errors.New("this kind of store cannot hold collections of records")
	// ErrInvalidRecord means that a collection's name, a key, a value or a time is outside the limits that [Record]
	// states. A call that returns it has changed nothing, and would fail in the same way if it were repeated.
	ErrInvalidRecord = errors.New("invalid record")
)

// The limits of a [Record]. They are the same in every store, so whatever one store holds can be copied to another.
const (
	MaxCollectionBytes = 64
	MaxKeyBytes        = 1024
	MaxValueBytes      = 512 << 10
)

// CollectionStore is a store that also holds collections: named sets of records, each ordered by key. A feature
// that needs a new kind of record chooses a collection and encodes its own keys and values, so no store has to change.
//
// The interface is optional. A feature asks for it with [Collections], and reports the error if the store lacks it.
// Records are deliberately not a field of [Batch], which a store that does not know them would ignore in silence.
//
// A type that wraps a [DB] must implement CollectionStore exactly when the store inside it does. Embedding the DB
// alone hides the collections, and a copy made through such a wrapper would leave them out.
//
// All methods may be called concurrently, and each read sees the store as it was at one moment.
type CollectionStore interface {
	DB

	// WriteRecords is [DB.Write] for a batch together with changes to records: it stores all of both, or nothing.
	// Either may be empty. Each record replaces the one with the same collection and key or, if its Delete is set,
	// removes it. If several have the same collection and key, the last one counts.
	//
	// Records have no version, so they never cause ErrConflict. If one of them fails [Record.Validate],
	// WriteRecords returns that error and stores nothing.
	WriteRecords(ctx context.Context, batch Batch, records []Record) error

	// GetRecords returns the records of a collection that have the given keys, once each and in ascending order of
	// key. A key that has no record is left out. A name or a key that no record could have is an ErrInvalidRecord.
	GetRecords(ctx context.Context, collection Collection, keys ...string) ([]Record, error)

	// ListRecords returns the records that a query selects, in the order that it asks for.
	ListRecords(ctx context.Context, query RecordQuery) ([]Record, error)

	// DeleteOldRecords deletes, from all collections, the records whose Time is not zero and is before the cutoff.
	// It returns how many it has deleted, also when it fails partway. It works in small steps, so that other
	// writes are not held up, and it never deletes a record that has been given a later Time, or none, meanwhile.
	//
	// If keep is not nil, it is asked about each old record first, and the record is spared if it returns true.
	// It is called with no lock held, so it may use the store.
	DeleteOldRecords(ctx context.Context, cutoff time.Time, keep func(collection Collection, key string) bool) (int64, error)

	// ExportWithRecords is [DB.Export] with the records of all collections added, as they were at the same moment.
	// In each call of visit, the batch or the records may be empty. Export itself leaves the records out.
	ExportWithRecords(ctx context.Context, visit func(Batch, []Record) error) error
}

// Collections returns the store as a [CollectionStore], or [ErrNoCollections] if it is not one.
func Collections(store DB) (CollectionStore, error) {
	collections, ok := store.(CollectionStore)
	if !ok {
		return nil, ErrNoCollections
	}
	return collections, nil
}

// Collection is the name of a collection: 1 to [MaxCollectionBytes] of the characters a to z, 0 to 9 and the
// underscore. A collection does not have to be created. One that was never written to is empty.
type Collection string

// Record is one key of a collection, with its value.
type Record struct {
	Collection Collection
	// Key is 1 to [MaxKeyBytes] bytes of any value, and need not be UTF-8. Keys are ordered byte by byte, as Go
	// orders strings. Replace a part whose length you do not control, such as a test's name, by its hash.
	Key string
	// Value is up to [MaxValueBytes] bytes, which the store does not look into. It may be empty. Split anything
	// larger over several keys with one prefix, and write them in one call.
	Value []byte
	// Time is the moment from which retention counts the record's age. A record whose Time is zero stays until it
	// is deleted by its key. Any other Time must be in the years 1970 to 9999. It comes back in UTC, rounded down to
	// the microsecond.
	Time time.Time
	// Delete makes WriteRecords remove the record, if it exists, in place of storing Value and Time. It is never
	// set in a record that was read.
	Delete bool
}

// Validate returns an error that wraps [ErrInvalidRecord] if the record is outside the limits. Use it to find a bad
// record before it joins a write, all of which would be refused.
func (r Record) Validate() error {
	var problem string
	switch year := r.Time.UTC().Year(); {
	case !r.Collection.valid():
		return fmt.Errorf("%w: the collection %.80q must be named by 1 to %d of the characters a-z, 0-9 and _", ErrInvalidRecord, r.Collection, MaxCollectionBytes)
	case r.Key == "" || len(r.Key) > MaxKeyBytes:
		problem = fmt.Sprintf("its key has %d bytes, and must have 1 to %d", len(r.Key), MaxKeyBytes)
	case len(r.Value) > MaxValueBytes:
		problem = fmt.Sprintf("its value has %d bytes, and may have at most %d", len(r.Value), MaxValueBytes)
	case !r.Time.IsZero() && (year < 1970 || year > 9999):
		problem = fmt.Sprintf("its time is in the year %d, and must be zero or in the years 1970 to 9999", year)
	default:
		return nil
	}
	return fmt.Errorf("%w %.80q in %s: %s", ErrInvalidRecord, r.Key, r.Collection, problem)
}

func (c Collection) valid() bool {
	forbidden := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' }
	return c != "" && len(c) <= MaxCollectionBytes && !strings.ContainsFunc(string(c), forbidden)
}

// RecordQuery selects a range of keys in one collection. A record must meet every condition that is set, and a
// field with its zero value sets none. An invalid name, or a condition that is longer than [MaxKeyBytes], is an
// [ErrInvalidRecord].
type RecordQuery struct {
	// Collection is required.
	Collection Collection
	// Prefix selects the keys that begin with it.
	Prefix string
	// Start selects the keys that are greater than or equal to it, in either direction of reading.
	Start string
	// End selects the keys that are less than it, in either direction of reading.
	End string
	// Descending returns the greatest key first. The default is the least key first.
	Descending bool
	// Limit, if above zero, is the greatest number of records to return. Fewer are returned only if there are no more.
	Limit int
	// After selects the keys that follow it in the direction of reading. To get the next page, repeat the query
	// with After set to the last key of the page before. That record need not exist any longer.
	After string
}
