package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
)

// All collections share the table "records". It does not exist until the first record is stored (see
// collectionsFormat), so each read first asks whether it does. Keys are always bound as []byte: SQLite compares
// blobs byte by byte, and never finds a blob equal to a text.

var _ db.CollectionStore = (*store)(nil)

const (
	selectRecords = `SELECT collection, key, time, value FROM records`
	// The driver binds a nil slice as NULL, which coalesce turns into an empty value.
	putRecord = `INSERT INTO records (collection, key, time, value) VALUES (?, ?, ?, coalesce(?, x''))
		ON CONFLICT DO UPDATE SET time = excluded.time, value = excluded.value`
	deleteRecord = `DELETE FROM records WHERE collection = ? AND key = ?`

	selectOldRecords = `SELECT time, rowid, collection, key FROM records
		WHERE time < ? AND (time, rowid) > (?, ?) ORDER BY time, rowid LIMIT ?`
	deleteOldRecord = deleteRecord + ` AND time < ?`
)

// hasRecordsTable reports whether a record has ever been stored in the file.
func hasRecordsTable(ctx context.Context, from querier) (bool, error) {
	version, err := readFormat(ctx, from)
	return version >= collectionsFormat, err
}

// writeRecords applies the records in order, so that the last one for a key counts.
func writeRecords(ctx context.Context, tx *sql.Tx, records []db.Record) error {
	if len(records) == 0 {
		return nil
	}
	if contract.StoresAny(records) {
		if err := upgrade(ctx, tx, collectionsFormat); err != nil {
			return err
		}
	} else if exists, err := hasRecordsTable(ctx, tx); err != nil || !exists {
		return err
	}
	// The end of the transaction closes both statements.
	put, err := tx.PrepareContext(ctx, putRecord)
	if err != nil {
		return err
	}
	remove, err := tx.PrepareContext(ctx, deleteRecord)
	if err != nil {
		return err
	}
	for _, r := range records {
		if r.Delete {
			_, err = remove.ExecContext(ctx, r.Collection, []byte(r.Key))
		} else {
			micros := sql.NullInt64{Int64: r.Time.UnixMicro(), Valid: !r.Time.IsZero()}
			_, err = put.ExecContext(ctx, r.Collection, []byte(r.Key), micros, r.Value)
		}
		if err != nil {
			return fmt.Errorf("record %.80q in %s: %w", r.Key, r.Collection, err)
		}
	}
	return nil
}

// scanRecords runs a query that begins with selectRecords, and hands its rows to visit in pages.
func scanRecords(ctx context.Context, from querier, query string, args []any, visit func([]db.Record) error) error {
	exists, err := hasRecordsTable(ctx, from)
	if err != nil || !exists {
		return err
	}
	rows, err := from.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var page []db.Record
	pageBytes := 0
	for rows.Next() {
		var r db.Record
		var micros sql.NullInt64
		if err := rows.Scan(&r.Collection, &r.Key, &micros, &r.Value); err != nil {
			return err
		}
		if micros.Valid {
			r.Time = time.UnixMicro(micros.Int64).UTC()
		}
		page = append(page, r)
		pageBytes += len(r.Value)
		if len(page) == contract.ExportPageRecords || pageBytes >= contract.ExportPageBytes {
			if err := visit(page); err != nil {
				return err
			}
			page, pageBytes = nil, 0
		}
	}
	if err := rows.Err(); err != nil || page == nil {
		return err
	}
	return visit(page)
}

func (s *store) GetRecords(ctx context.Context, collection db.Collection, keys ...string) ([]db.Record, error) {
	keys, err := contract.SortedKeys(collection, keys)
	if err != nil {
		return nil, s.wrapError("read records from", err)
	}
	var found []db.Record
	err = s.readSnapshot(ctx, func(tx *sql.Tx) error {
		// SQLite limits the number of arguments of one statement.
		for some := range slices.Chunk(keys, pageSize) {
			args := []any{collection}
			for _, key := range some {
				args = append(args, []byte(key))
			}
			query := selectRecords + ` WHERE collection = ? AND key IN (?` + strings.Repeat(", ?", len(some)-1) + `) ORDER BY key`
			if err := scanRecords(ctx, tx, query, args, appendTo(&found)); err != nil {
				return err
			}
		}
		return nil
	})
	return found, s.wrapError("read records from", err)
}

func (s *store) ListRecords(ctx context.Context, q db.RecordQuery) ([]db.Record, error) {
	keys, err := contract.RangeOf(q)
	if err != nil || keys.Empty() {
		return nil, s.wrapError("read records from", err)
	}
	var found []db.Record
	query, args := selectRange(q, keys)
	err = scanRecords(ctx, s.readers, query, args, appendTo(&found))
	return found, s.wrapError("read records from", err)
}

func selectRange(q db.RecordQuery, keys contract.KeyRange) (query string, args []any) {
	var f filter
	f.addIf(true, "collection = ?", q.Collection)
	f.addIf(keys.Start != "", "key >= ?", []byte(keys.Start))
	f.addIf(keys.End != "", "key < ?", []byte(keys.End))
	query = selectRecords + f.where() + " ORDER BY key"
	if q.Descending {
		query += " DESC"
	}
	if q.Limit > 0 {
		query += fmt.Sprintf(" LIMIT %d", q.Limit)
	}
	return query, f.args
}

// oldRecord is a record that retention may delete, with its position in the index by time.
type oldRecord struct {
	micros, rowID int64
	collection    db.Collection
	key           string
}

func (s *store) DeleteOldRecords(ctx context.Context, cutoff time.Time, keep func(db.Collection, string) bool) (int64, error) {
	const action = "delete old records from"
	exists, err := hasRecordsTable(ctx, s.readers)
	if err != nil || !exists {
		return 0, s.wrapError(action, err)
	}
	var total int64
	last := oldRecord{micros: math.MinInt64}
	for {
		page, err := s.listOldRecords(ctx, cutoff, last)
		if err != nil || len(page) == 0 {
			return total, s.wrapError(action, err)
		}
		last = page[len(page)-1]
		if keep != nil {
			page = slices.DeleteFunc(page, func(r oldRecord) bool { return keep(r.collection, r.key) })
		}
		deleted, err := s.deleteIfStillOld(ctx, cutoff, page)
		if err != nil {
			return total, s.wrapError(action, err)
		}
		total += deleted
	}
}

// listOldRecords returns the next page of the records from before the cutoff, oldest first.
func (s *store) listOldRecords(ctx context.Context, cutoff time.Time, after oldRecord) ([]oldRecord, error) {
	rows, err := s.readers.QueryContext(ctx, selectOldRecords, cutoff.UnixMicro(), after.micros, after.rowID, pageSize)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var page []oldRecord
	for rows.Next() {
		var r oldRecord
		if err := rows.Scan(&r.micros, &r.rowID, &r.collection, &r.key); err != nil {
			return nil, err
		}
		page = append(page, r)
	}
	return page, rows.Err()
}

// deleteIfStillOld checks each record's time again as it deletes it, since it may have been written after it was listed.
func (s *store) deleteIfStillOld(ctx context.Context, cutoff time.Time, page []oldRecord) (deleted int64, err error) {
	if len(page) == 0 {
		return 0, nil
	}
	err = s.transact(ctx, func(tx *sql.Tx) error {
		remove, err := tx.PrepareContext(ctx, deleteOldRecord)
		if err != nil {
			return err
		}
		for _, r := range page {
			result, err := remove.ExecContext(ctx, r.collection, []byte(r.key), cutoff.UnixMicro())
			if err != nil {
				return err
			}
			rows, err := result.RowsAffected()
			if err != nil {
				return err
			}
			deleted += rows
		}
		return nil
	})
	return deleted, err
}
