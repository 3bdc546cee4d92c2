package teststore

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// A key of the history is the hash of the repository, the hash of the suite, the attempt's creation in microseconds,
// and the attempt's ID. The first three have fixed lengths.
const (
	nameHashBytes    = 12
	suitePrefixBytes = 2 * nameHashBytes
	idOffset         = suitePrefixBytes + 8
)

// Attempt is one entry of a suite's history. It is written before the planner has judged the attempt, and never
// changes, so only the attempt's own record says whether it was muted, discarded or blamed on its machine.
// The JSON names are part of the stored format.
type Attempt struct {
	ID types.TaskID `json:"id"`
	// TaskKey has the name of the shard, and not that of the suite.
	types.TaskKey
	Purpose types.Purpose   `json:"purpose,omitempty"`
	Machine types.MachineID `json:"machine,omitempty"`
	Created time.Time       `json:"created"`
	// Finished is by the executor's clock.
	Finished time.Time `json:"finished,omitzero"`
	// Results identifies the attempt's set.
	Results types.Fingerprint `json:"results"`
	// Partial is set for a partial run.
	Partial bool `json:"partial,omitempty"`
	// Incomplete is as in types.TestSummary.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Position returns the value of Query.Before that selects the attempts older than this one.
func (a Attempt) Position() db.Position { return db.Position{Created: a.Created, ID: string(a.ID)} }

// Query selects attempts of one suite.
type Query struct {
	Repo types.Repo
	// Suite is a name that spec.SuiteOf has returned.
	Suite types.TaskName
	// Before, if set, selects the attempts before a position. To get the next page, set it to the position of the
	// last attempt of the page before. db.Before makes one from a time.
	Before db.Position
	// Limit, if above zero, is the greatest number of attempts to return.
	Limit int
}

// Attempts lists the attempts of all shards of a suite that have results, the most recently created first. Try jobs'
// attempts, reused ones and those that ran out of memory are not among them.
func (s *Store) Attempts(ctx context.Context, q Query) ([]Attempt, error) {
	query := db.RecordQuery{Prefix: nameHash(q.Repo) + nameHash(q.Suite), Descending: true, Limit: q.Limit}
	if q.Before.ID != "" {
		query.End = historyKey(q.Repo, q.Suite, q.Before)
	}
	return s.listHistory(ctx, query)
}

// Suites returns the suites of a repository that have a history, in order of name. It makes one small read for each.
func (s *Store) Suites(ctx context.Context, repo types.Repo) (suites []types.TaskName, _ error) {
	query := db.RecordQuery{Prefix: nameHash(repo), Descending: true, Limit: 1}
	for {
		found, err := s.listHistory(ctx, query)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			slices.Sort(suites)
			return suites, nil
		}
		suite := spec.SuiteOf(found[0].Name)
		suites = append(suites, suite)
		query.End = nameHash(repo) + nameHash(suite)
	}
}

func (s *Store) listHistory(ctx context.Context, query db.RecordQuery) ([]Attempt, error) {
	if s.unsupported != nil {
		return nil, s.unsupported
	}
	query.Collection = historyCollection
	records, err := s.records.ListRecords(ctx, query)
	if err != nil {
		return nil, err
	}
	attempts := make([]Attempt, len(records))
	for i, record := range records {
		if err := json.Unmarshal(record.Value, &attempts[i]); err != nil {
			return nil, damaged(historyCollection, record.Key, err)
		}
		// Paging goes by the content, and would never end if that led back to an earlier key.
		if attempts[i].key() != record.Key {
			return nil, damaged(historyCollection, record.Key, errors.New("its content does not match its key"))
		}
	}
	return attempts, nil
}

func historyRecord(t *types.Task, results types.Fingerprint, incomplete bool) (db.Record, error) {
	entry := Attempt{
		ID: t.ID, TaskKey: t.TaskKey, Purpose: t.Purpose, Machine: t.Machine, Created: t.Created, Finished: t.Finished,
		Results: results, Partial: t.IsPartial(), Incomplete: incomplete,
	}
	value, err := json.Marshal(entry)
	if err != nil {
		return db.Record{}, fmt.Errorf("%w: attempt %s: %w", db.ErrInvalidRecord, t.ID, err)
	}
	return db.Record{Collection: historyCollection, Key: entry.key(), Value: value, Time: t.Created}, nil
}

func (a Attempt) key() string { return historyKey(a.Repo, spec.SuiteOf(a.Name), a.Position()) }

func historyKey(repo types.Repo, suite types.TaskName, at db.Position) string {
	micros := binary.BigEndian.AppendUint64(nil, uint64(max(0, at.Created.UnixMicro())))
	return nameHash(repo) + nameHash(suite) + string(micros) + at.ID
}

// attemptOfEntry returns the attempt that a key of the history belongs to.
func attemptOfEntry(key string) types.TaskID { return types.TaskID(key[min(idOffset, len(key)):]) }

func nameHash[Name ~string](name Name) string {
	sum := sha256.Sum256([]byte(name))
	return string(sum[:nameHashBytes])
}
