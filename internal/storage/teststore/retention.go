package teststore

import (
	"context"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// A sweep deletes the attempts that were created before a cutoff, except some survivors, and then the records whose
// Time is before the same cutoff, except those that Keep names.
//
// An attempt's own records have its creation as their Time, so they go in the same sweep as it does.
//
// A shared record has a Time after the creation of every attempt that needs it. So it is old only if all of those
// attempts are, and then only the survivors matter. That also holds while a sweep overlaps a save. The attempt that is
// being saved is unfinished, and the cutoff is never after the creation of an unfinished attempt. The save either finds
// a shared record with a later Time, which the sweep leaves alone, or writes it whole with such a Time. The sweep may
// have deleted it before that write, but the store does not let it do so afterwards.

// sharedTimeStep is the step in which the Time of a shared record rises. Raising it rewrites the record, so that
// happens once in this period rather than for each attempt. In return, a record may outlive its last attempt by as much.
const sharedTimeStep = time.Hour

func sharedUntil(created time.Time) time.Time {
	return created.Truncate(sharedTimeStep).Add(sharedTimeStep)
}

// Survivors holds what the attempts need that a sweep has spared although they are old.
type Survivors struct {
	results map[types.TaskID]types.Fingerprint
	pinKeys map[string]bool
}

// NewSurvivors returns Survivors without any attempt.
func NewSurvivors() Survivors {
	return Survivors{results: map[types.TaskID]types.Fingerprint{}, pinKeys: map[string]bool{}}
}

// Add notes that an attempt was spared.
func (s Survivors) Add(attempt *types.Task) {
	if attempt.Tests != nil && attempt.Tests.Results != "" {
		s.results[attempt.ID] = attempt.Tests.Results
	}
	if attempt.HasReports() && spec.SuiteOf(attempt.Name) != attempt.Name {
		s.pinKeys[pinKey(attempt)] = true
	}
}

// Keep returns the function that makes db.CollectionStore.DeleteOldRecords spare what the survivors need.
func (s *Store) Keep(ctx context.Context, survivors Survivors) (func(db.Collection, string) bool, error) {
	sets, chunks := map[string]bool{}, map[string]bool{}
	for _, id := range survivors.results {
		h, err := parseHash(id)
		if err != nil || sets[h.String()] {
			continue
		}
		sets[h.String()] = true
		refs, err := s.readList(ctx, h)
		// A list that is damaged or gone leads to no chunk, and must not stop every sweep.
		if err != nil && !IsPermanent(err) {
			return nil, err
		}
		for _, ref := range refs {
			chunks[ref.hash.String()] = true
		}
	}
	timings, err := s.timingsOf(ctx, survivors.pinKeys)
	if err != nil {
		return nil, err
	}
	return func(collection db.Collection, key string) bool {
		switch collection {
		case chunksCollection:
			return chunks[key]
		case setsCollection:
			return sets[key]
		case pinsCollection:
			return survivors.pinKeys[key]
		case timingsCollection:
			return timings[key]
		case detailsCollection:
			return survivors.results[attemptOfDetail(key)] != ""
		case historyCollection:
			return survivors.results[attemptOfEntry(key)] != ""
		}
		return false
	}, nil
}
