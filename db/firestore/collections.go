package firestore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/firestore"
	"google.golang.org/api/iterator"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
)

// The records of every db.Collection are documents of the one Firestore collection recordsCollection, so that a new
// db.Collection needs no new index.
//
// The field "key" holds the collection's name, a zero byte, and the record's key. It is of Firestore's type "bytes",
// which takes any bytes and sorts by them. An index sees only the first 1,500 bytes of a value, and the limits on
// names and keys keep the field below that. The limit on values lets each fit in one document, also as part of a
// journal's page, so these records never have parts.
//
// A record with a time also has the fields "shard" and "created". One without a time has neither, so it is not in
// the index that DeleteOldRecords reads.

var _ db.CollectionStore = (*store)(nil)

// keyField returns the value of the field "key". No name of a collection has a zero byte.
func keyField(collection db.Collection, key string) []byte {
	return []byte(string(collection) + "\x00" + key)
}

// recordName returns the name of a record's document.
func recordName(collection db.Collection, key string) string {
	return hashKey(recordsCollection, string(keyField(collection, key)))
}

// recordChanges returns one change for each document. If several records have the same key, the last one wins.
func recordChanges(records []db.Record) []change {
	var changes []change
	seen := map[string]bool{}
	for _, r := range slices.Backward(records) {
		c := change{Collection: recordsCollection, Name: recordName(r.Collection, r.Key)}
		if seen[c.Name] {
			continue
		}
		seen[c.Name] = true
		if !r.Delete {
			c.To = &document{Key: keyField(r.Collection, r.Key), Data: r.Value}
			if !r.Time.IsZero() {
				c.To.Created = r.Time.UTC().Truncate(time.Microsecond)
				c.To.Shard = shardOf(c.Name)
			}
		}
		changes = append(changes, c)
	}
	return changes
}

func decodeRecord(snapshot *firestore.DocumentSnapshot) (db.Record, error) {
	d, err := decodeDocument(snapshot)
	collection, key, _ := strings.Cut(string(d.Key), "\x00")
	return db.Record{Collection: db.Collection(collection), Key: key, Value: d.Data, Time: d.Created.UTC()}, err
}

func (s *store) GetRecords(ctx context.Context, collection db.Collection, keys ...string) ([]db.Record, error) {
	found, err := s.getRecords(ctx, collection, keys)
	return found, s.wrapError("read records from", err)
}

func (s *store) getRecords(ctx context.Context, collection db.Collection, keys []string) ([]db.Record, error) {
	keys, err := contract.SortedKeys(collection, keys)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	v, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	var refs []*firestore.DocumentRef
	for _, key := range keys {
		refs = append(refs, s.collection(recordsCollection).Doc(recordName(collection, key)))
	}
	snapshots, err := v.getAll(ctx, refs)
	if err != nil {
		return nil, err
	}
	var found []db.Record
	for _, snapshot := range snapshots {
		if !snapshot.Exists() {
			continue
		}
		record, err := decodeRecord(snapshot)
		if err != nil {
			return nil, err
		}
		found = append(found, record)
	}
	return found, nil
}

func (s *store) ListRecords(ctx context.Context, q db.RecordQuery) ([]db.Record, error) {
	found, err := s.listRecords(ctx, q)
	return found, s.wrapError("read records from", err)
}

func (s *store) listRecords(ctx context.Context, q db.RecordQuery) ([]db.Record, error) {
	keys, err := contract.RangeOf(q)
	if err != nil || keys.Empty() {
		return nil, err
	}
	v, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	start, end := keyField(q.Collection, keys.Start), keyField(q.Collection, keys.End)
	if keys.End == "" {
		// This is greater than every key of the collection, and less than the keys of any collection that
		// sorts after it.
		end = []byte(q.Collection + "\x01")
	}
	query := s.collection(recordsCollection).OrderBy("key", firestore.Asc).StartAt(start).EndBefore(end)
	if q.Descending {
		query = s.collection(recordsCollection).OrderBy("key", firestore.Desc).StartAfter(end).EndAt(start)
	}
	var found []db.Record
	err = v.scanRecords(ctx, query, q.Limit, func(page []db.Record) error {
		found = append(found, page...)
		return nil
	})
	return found, err
}

// scanRecords hands a query's records to visit, in pages. If limit is above zero, it stops after that many.
func (v view) scanRecords(ctx context.Context, query firestore.Query, limit int, visit func([]db.Record) error) error {
	query = v.pin(query)
	for seen := 0; limit <= 0 || seen < limit; {
		size := contract.ExportPageRecords
		if limit > 0 {
			size = min(size, limit-seen)
		}
		page, resumeAfter, err := readRecordPage(ctx, query, size)
		if err != nil || len(page) == 0 {
			return err
		}
		seen += len(page)
		if err := visit(page); err != nil || resumeAfter == nil {
			return err
		}
		query = query.StartAfter(resumeAfter)
	}
	return nil
}

// readRecordPage reads up to size records, or fewer if their values are large. resumeAfter is the last document
// that it has read, or nil if the query has no more.
func readRecordPage(ctx context.Context, query firestore.Query, size int) (page []db.Record, resumeAfter *firestore.DocumentSnapshot, _ error) {
	documents := query.Limit(size).Documents(ctx)
	defer documents.Stop()
	for pageBytes := 0; len(page) < size && pageBytes < contract.ExportPageBytes; {
		snapshot, err := documents.Next()
		if errors.Is(err, iterator.Done) {
			return page, nil, nil
		}
		if err != nil {
			return nil, nil, err
		}
		record, err := decodeRecord(snapshot)
		if err != nil {
			return nil, nil, err
		}
		page = append(page, record)
		pageBytes += len(record.Value)
		resumeAfter = snapshot
	}
	return page, resumeAfter, nil
}

func (s *store) DeleteOldRecords(ctx context.Context, cutoff time.Time, keep func(db.Collection, string) bool) (int64, error) {
	deleted, err := s.deleteOldRecords(ctx, cutoff, keep)
	return deleted, s.wrapError("delete old records from", err)
}

func (s *store) deleteOldRecords(ctx context.Context, cutoff time.Time, keep func(db.Collection, string) bool) (total int64, _ error) {
	query := s.collection(recordsCollection).Select("key", "created").Where("shard", "in", shardValues(1)).
		OrderBy("created", firestore.Asc).EndBefore(cutoff.Truncate(time.Microsecond))
	for {
		r, err := s.finishJournal(ctx)
		// A store that has never held a record may have been set up without the index that this query needs.
		if err != nil || r.Format < collectionsFormat {
			return total, err
		}
		page, err := view{s, r.readAt}.pin(query).Limit(maxChanges).Documents(ctx).GetAll()
		if err != nil || len(page) == 0 {
			return total, err
		}
		unwanted := map[string]bool{}
		for _, snapshot := range page {
			record, err := decodeRecord(snapshot)
			if err != nil {
				return total, err
			}
			if keep == nil || !keep(record.Collection, record.Key) {
				unwanted[snapshot.Ref.ID] = true
			}
		}
		last := page[len(page)-1]
		deleted, err := s.deleteIfStillSelected(ctx, query.EndAt(last), unwanted)
		total += deleted
		if err != nil || len(page) < maxChanges {
			return total, err
		}
		query = query.StartAfter(last)
	}
}

// deleteIfStillSelected deletes the documents with the given names that a query still selects, and counts them.
//
// A record may have been given a later time since the caller listed it. So the query is run again, at the moment
// at which the root was read, and the commit goes through only if the root has not changed since. Every write of a
// record changes the root.
func (s *store) deleteIfStillSelected(ctx context.Context, query firestore.Query, names map[string]bool) (int64, error) {
	if len(names) == 0 {
		return 0, nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	for {
		r, err := s.finishJournal(ctx)
		if err != nil {
			return 0, err
		}
		if err := s.checkLeader(r); err != nil {
			return 0, err
		}
		selected, err := view{s, r.readAt}.pin(query).Documents(ctx).GetAll()
		if err != nil {
			return 0, err
		}
		var changes []change
		for _, snapshot := range selected {
			if names[snapshot.Ref.ID] {
				changes = append(changes, change{Collection: recordsCollection, Name: snapshot.Ref.ID})
			}
		}
		err = s.commit(ctx, r, r.root, func(tx *firestore.Transaction) error { return s.apply(tx, changes, nil) })
		if err == nil {
			return int64(len(changes)), nil
		}
		if !errors.Is(err, errStaleRead) {
			return 0, err
		}
	}
}
