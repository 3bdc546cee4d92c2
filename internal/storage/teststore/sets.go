package teststore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// chunksPerRead bounds the memory and the time of one read.
const chunksPerRead = 64

// Set returns the tests that a types.TestSummary.Results identifies. It reads only the chunks that are not in
// memory, and nothing at all if somebody still holds the set.
func (s *Store) Set(ctx context.Context, id types.Fingerprint) (*testresult.Set, error) {
	h, err := parseHash(id)
	if err != nil {
		return nil, err
	}
	if set := s.sets.get(h); set != nil {
		return set, nil
	}
	refs, err := s.readList(ctx, h)
	if err != nil {
		return nil, err
	}
	chunks, err := s.readChunks(ctx, refs)
	if err != nil {
		return nil, err
	}
	return s.sets.share(h, testresult.NewSet(chunks)), nil
}

// Find returns one test of a set, and its index in the set and in the attempt's durations. It reads the list and at
// most one chunk. If the set lacks the test, the status is Absent and the index is -1.
func (s *Store) Find(ctx context.Context, id types.Fingerprint, name types.TestName) (_ testresult.Test, index int, _ error) {
	absent := testresult.Test{Name: name}
	h, err := parseHash(id)
	if err != nil {
		return absent, -1, err
	}
	refs, err := s.readList(ctx, h)
	if err != nil {
		return absent, -1, err
	}
	for len(refs) > 0 && refs[0].last < name {
		index += refs[0].size
		refs = refs[1:]
	}
	if len(refs) == 0 {
		return absent, -1, nil
	}
	chunks, err := s.readChunks(ctx, refs[:1])
	if err != nil {
		return absent, -1, err
	}
	tests := chunks[0].Tests()
	i, found := slices.BinarySearchFunc(tests, name, func(t testresult.Test, name types.TestName) int { return cmp.Compare(t.Name, name) })
	if !found {
		return absent, -1, nil
	}
	return tests[i], index + i, nil
}

func (s *Store) readList(ctx context.Context, h hash) ([]chunkRef, error) {
	stored, err := s.readShared(ctx, setsCollection, h)
	if err != nil {
		return nil, err
	}
	record, found := stored[h.String()]
	if !found {
		return nil, fmt.Errorf("%w: list %s", ErrNotFound, h)
	}
	content, err := decompressShared(h, record.Value)
	if err != nil {
		return nil, damaged(setsCollection, record.Key, err)
	}
	refs, err := decodeList(content)
	if err != nil {
		return nil, damaged(setsCollection, record.Key, err)
	}
	return refs, nil
}

func (s *Store) readChunks(ctx context.Context, refs []chunkRef) ([]*testresult.Chunk, error) {
	chunks := make([]*testresult.Chunk, len(refs))
	var missing []int
	for i, ref := range refs {
		chunks[i] = s.chunks.get(ref.hash)
		if chunks[i] == nil {
			missing = append(missing, i)
		}
	}
	for some := range slices.Chunk(missing, chunksPerRead) {
		var hashes []hash
		for _, i := range some {
			hashes = append(hashes, refs[i].hash)
		}
		stored, err := s.readShared(ctx, chunksCollection, hashes...)
		if err != nil {
			return nil, err
		}
		for _, i := range some {
			chunk, err := chunkFrom(stored, refs[i])
			if err != nil {
				return nil, damaged(chunksCollection, refs[i].hash.String(), err)
			}
			chunks[i] = s.chunks.share(refs[i].hash, chunk)
		}
	}
	return chunks, nil
}

func chunkFrom(stored map[string]db.Record, ref chunkRef) (*testresult.Chunk, error) {
	record, found := stored[ref.hash.String()]
	if !found {
		return nil, errors.New("it is missing")
	}
	content, err := decompressShared(ref.hash, record.Value)
	if err != nil {
		return nil, err
	}
	return decodeChunk(content, ref.size)
}

// readShared returns the chunks or the sets with some hashes, by key.
func (s *Store) readShared(ctx context.Context, collection db.Collection, hashes ...hash) (map[string]db.Record, error) {
	if s.unsupported != nil {
		return nil, s.unsupported
	}
	var keys []string
	for _, h := range hashes {
		keys = append(keys, h.String())
	}
	records, err := s.records.GetRecords(ctx, collection, keys...)
	byKey := map[string]db.Record{}
	for _, record := range records {
		byKey[record.Key] = record
	}
	return byKey, err
}
