package teststore

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// maxWriteBytes is the size at which chunks are written rather than gathered. The store takes one write at a time,
// and the loop's own writes must not wait long.
const maxWriteBytes = 256 << 10

// Results is what an attempt's reports say.
type Results struct {
	// Cases are in order of name and without repeats, as testresult.Report.Merged returns them.
	Cases  []testresult.Case
	Errors []testresult.Error
	// Incomplete is as in types.TestSummary.
	Incomplete bool
}

// Save stores the results of an attempt, and returns their set with its ID, which belongs in
// types.TestSummary.Results. It may be repeated, also after an error.
//
// The attempt must not be stored as ended yet, because retention spares only what unfinished attempts may need. Its
// TaskResult should be the final one. The attempt joins its suite's history unless it belongs to a try job, is
// reused, or has run out of memory.
func (s *Store) Save(ctx context.Context, attempt *types.Task, results Results) (types.Fingerprint, *testresult.Set, error) {
	if s.unsupported != nil {
		return "", nil, s.unsupported
	}
	refs, chunks, err := s.cut(results.Cases)
	if err != nil {
		return "", nil, err
	}
	var c compressor
	list := encodeList(refs)
	h := hash(sha256.Sum256(list))
	if err := s.saveSet(ctx, &c, sharedUntil(attempt.Created), list, refs, chunks); err != nil {
		return "", nil, fmt.Errorf("save the list of tests of attempt %s: %w", attempt.ID, err)
	}
	id := types.Fingerprint(h.String())
	records := slices.Concat(
		detailRecords(attempt, durationsKind, c.compress(encodeDurations(results.Cases))),
		detailRecords(attempt, messagesKind, c.compress(encodeMessages(results))),
	)
	if !attempt.HasTryLimits() && attempt.ReusedFrom == "" && attempt.Reason != types.ReasonOutOfMemory {
		entry, err := historyRecord(attempt, id, results.Incomplete)
		if err != nil {
			return "", nil, err
		}
		records = append(records, entry)
	}
	if err := s.records.WriteRecords(ctx, db.Batch{}, records); err != nil {
		return "", nil, fmt.Errorf("save the test results of attempt %s: %w", attempt.ID, err)
	}
	return id, s.sets.share(h, testresult.NewSet(chunks)), nil
}

// Load returns the results that Save has stored for an attempt that has ended, with durations and messages
// as far as they were kept.
func (s *Store) Load(ctx context.Context, attempt *types.Task) (Results, error) {
	if attempt.Tests == nil {
		return Results{}, fmt.Errorf("%w: attempt %s has no reports", ErrNotFound, attempt.ID)
	}
	set, err := s.Set(ctx, attempt.Tests.Results)
	if err != nil {
		return Results{}, err
	}
	durations, err := s.Durations(ctx, attempt.ID)
	if err != nil {
		return Results{}, err
	}
	if len(durations) != set.Len() {
		return Results{}, damaged(detailsCollection, string(attempt.ID), fmt.Errorf("it has %d durations for %d tests", len(durations), set.Len()))
	}
	messages, err := s.Messages(ctx, attempt.ID)
	if err != nil {
		return Results{}, err
	}
	cases := make([]testresult.Case, set.Len())
	for i, test := range set.All() {
		cases[i] = testresult.Case{Test: test, Duration: durations[i], Message: messages.ByTest[test.Name]}
	}
	return Results{Cases: cases, Errors: messages.Errors, Incomplete: attempt.Tests.Incomplete}, nil
}

// cut divides cases into chunks, and takes those from memory that are in use.
func (s *Store) cut(cases []testresult.Case) (refs []chunkRef, chunks []*testresult.Chunk, _ error) {
	tests := make([]testresult.Test, len(cases))
	for i := range cases {
		tests[i] = cases[i].Test
		if i > 0 && tests[i-1].Name >= tests[i].Name {
			return nil, nil, fmt.Errorf("%w: test %q is repeated or out of order", db.ErrInvalidRecord, tests[i].Name)
		}
	}
	for _, part := range testresult.Cut(tests) {
		content := encodeChunk(part)
		ref := chunkRef{sha256.Sum256(content), len(part), part[len(part)-1].Name}
		chunk := s.chunks.get(ref.hash)
		if chunk == nil {
			// A chunk that was made of the part itself would keep all of the report's tests in memory.
			decoded, err := decodeChunk(content, len(part))
			if err != nil {
				return nil, nil, fmt.Errorf("%w: %w", db.ErrInvalidRecord, err)
			}
			chunk = s.chunks.share(ref.hash, decoded)
		}
		refs, chunks = append(refs, ref), append(chunks, chunk)
	}
	return refs, chunks, nil
}

// saveSet makes sure that a set and its chunks are stored with a Time of at least until. The list is written last,
// so a list that lasts long enough vouches for its chunks.
func (s *Store) saveSet(ctx context.Context, c *compressor, until time.Time, list []byte, refs []chunkRef, chunks []*testresult.Chunk) error {
	if err := s.sharing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.sharing.Release(1)
	h := hash(sha256.Sum256(list))
	stored, err := s.readShared(ctx, setsCollection, h)
	if err != nil || lasts(stored, h, until) {
		return err
	}
	// If a damaged record is replaced, its Time must not fall.
	until = latest(until, stored[h.String()].Time)
	var pending []db.Record
	pendingBytes := 0
	for start := 0; start < len(refs); start += chunksPerRead {
		var hashes []hash
		for _, ref := range refs[start:min(start+chunksPerRead, len(refs))] {
			hashes = append(hashes, ref.hash)
		}
		stored, err := s.readShared(ctx, chunksCollection, hashes...)
		if err != nil {
			return err
		}
		for i, chunkHash := range hashes {
			if lasts(stored, chunkHash, until) {
				continue
			}
			key, value := chunkHash.String(), c.compress(encodeChunk(chunks[start+i].Tests()))
			pending = append(pending, db.Record{Collection: chunksCollection, Key: key, Value: value, Time: latest(until, stored[key].Time)})
			pendingBytes += len(value)
			if pendingBytes >= maxWriteBytes || len(pending) == chunksPerRead {
				if err := s.records.WriteRecords(ctx, db.Batch{}, pending); err != nil {
					return err
				}
				pending, pendingBytes = nil, 0
			}
		}
	}
	pending = append(pending, db.Record{Collection: setsCollection, Key: h.String(), Value: c.compress(list), Time: until})
	return s.records.WriteRecords(ctx, db.Batch{}, pending)
}

// lasts reports whether a chunk or a set is stored, whole, and with a Time of at least until.
func lasts(stored map[string]db.Record, h hash, until time.Time) bool {
	record, found := stored[h.String()]
	if !found || record.Time.Before(until) {
		return false
	}
	_, err := decompressShared(h, record.Value)
	return err == nil
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
