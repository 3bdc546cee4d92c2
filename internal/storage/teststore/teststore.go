// Package teststore keeps the results of single tests in a store's collections.
//
// The cost follows the news. Which tests an attempt ran, and how each ended, is a testresult.Set. Its chunks, and the
// list of those chunks, are stored under the hashes of their content, so attempts share whatever they have in common.
// An attempt has only its durations, its messages and an entry in its suite's history to itself.
//
//	Collection    Key                                        Value
//	test_chunks   hash                                       some tests, each with status, selector and file
//	test_sets     hash                                       the hash, size and last name of each chunk
//	test_details  attempt, kind, part                        the durations or the messages
//	test_history  hashes of repo and suite, time, attempt    an Attempt
//	test_timings  hash, part                                 the timings by which shards divide a suite
//	test_pins     hashes of repo, suite and commit           which timings the shards of a commit get
//
// retention.go says how long each of them lives.
package teststore

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/testresult"
)

const (
	chunksCollection  db.Collection = "test_chunks"
	setsCollection    db.Collection = "test_sets"
	detailsCollection db.Collection = "test_details"
	historyCollection db.Collection = "test_history"
	timingsCollection db.Collection = "test_timings"
	pinsCollection    db.Collection = "test_pins"
)

var (
	// ErrNotFound means that the results were never stored, or that retention has deleted them.
	ErrNotFound = errors.New("the store does not have these test results")
	// ErrDamaged means that a record cannot be decoded, or lacks a part.
	ErrDamaged = errors.New("stored test results are damaged")
)

// IsPermanent reports whether an error of this package would only come again if the call were repeated. Any other
// error means that the store is away.
func IsPermanent(err error) bool {
	return errors.Is(err, ErrNotFound) || errors.Is(err, ErrDamaged) || errors.Is(err, db.ErrNoCollections) || errors.Is(err, db.ErrInvalidRecord)
}

func damaged(collection db.Collection, key string, cause error) error {
	return fmt.Errorf("%w: record %q in %s: %w", ErrDamaged, key, collection, cause)
}

// Store saves and reads test results. Its methods may be called concurrently. Any number of Stores may read the same
// db.DB, but only one at a time may save to it.
type Store struct {
	records db.CollectionStore
	// unsupported is the error of every call if the db.DB has no collections. records is then nil.
	unsupported error
	// sharing is held while shared records are checked and written, so that no save lowers the Time of one.
	sharing *semaphore.Weighted
	// pinning is held while a commit's timings are looked for and pinned.
	pinning sync.Mutex

	chunks inUse[testresult.Chunk]
	sets   inUse[testresult.Set]
}

// New returns the test results of a store. If that has no collections, all calls fail with db.ErrNoCollections.
func New(store db.DB) *Store {
	records, err := db.Collections(store)
	return &Store{records: records, unsupported: err, sharing: semaphore.NewWeighted(1)}
}
