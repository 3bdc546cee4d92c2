package teststore

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
)

// This file has the records of pins and of the copies of timings that they refer to. Both are shared
// records, whose Time follows the rule in retention.go.

func (p *pin) partKeys() (keys []string) {
	for part := range p.Parts {
		keys = append(keys, fmt.Sprintf("%s/%06d", p.Timings, part))
	}
	return keys
}

// readPin returns a pin with the Time of its record, or nil if there is none.
func (s *Store) readPin(ctx context.Context, key string) (*pin, time.Time, error) {
	records, err := s.records.GetRecords(ctx, pinsCollection, key)
	if err != nil || len(records) == 0 {
		return nil, time.Time{}, err
	}
	var p pin
	if err := json.Unmarshal(records[0].Value, &p); err != nil {
		return nil, time.Time{}, damaged(pinsCollection, key, err)
	}
	return &p, records[0].Time, nil
}

// readPinned returns a pin and its timings, or nil if there is no such pin.
func (s *Store) readPinned(ctx context.Context, key string) (*pin, []byte, error) {
	p, _, err := s.readPin(ctx, key)
	if p == nil {
		return nil, nil, err
	}
	parts, err := s.records.GetRecords(ctx, timingsCollection, p.partKeys()...)
	if err != nil {
		return nil, nil, err
	}
	var compressed []byte
	for _, part := range parts {
		compressed = append(compressed, part.Value...)
	}
	content, err := decompress(compressed)
	if err != nil {
		return nil, nil, damaged(timingsCollection, p.Timings, err)
	}
	return p, content, nil
}

// savePinned makes a copy of timings, and the pins with some keys that refer to it, last until a time.
func (s *Store) savePinned(ctx context.Context, keys []string, p *pin, content []byte, until time.Time) error {
	_, pinnedUntil, err := s.readPin(ctx, keys[0])
	if err != nil || !pinnedUntil.Before(until) {
		return err
	}
	parts := slices.Collect(slices.Chunk(new(compressor).compress(content), maxWriteBytes))
	p.Parts = len(parts)
	stored, err := s.records.GetRecords(ctx, timingsCollection, p.partKeys()[0])
	if err != nil {
		return err
	}
	var records []db.Record
	if len(stored) == 0 || stored[0].Time.Before(until) {
		for i, key := range p.partKeys() {
			records = append(records, db.Record{Collection: timingsCollection, Key: key, Value: parts[i], Time: until})
		}
	}
	value, err := json.Marshal(p)
	if err != nil {
		return err
	}
	for _, key := range keys {
		records = append(records, db.Record{Collection: pinsCollection, Key: key, Value: value, Time: until})
	}
	return s.records.WriteRecords(ctx, db.Batch{}, records)
}

// timingsOf returns the keys of the parts of all copies that some pins refer to.
func (s *Store) timingsOf(ctx context.Context, pinKeys map[string]bool) (map[string]bool, error) {
	parts := map[string]bool{}
	for key := range pinKeys {
		p, _, err := s.readPin(ctx, key)
		if err != nil && !IsPermanent(err) {
			return nil, err
		}
		if p != nil {
			for _, part := range p.partKeys() {
				parts[part] = true
			}
		}
	}
	return parts, nil
}
