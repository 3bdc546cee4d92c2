package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
	"github.com/scheduler/scheduler/db/internal/sqlread"
)

// All collections share the table "records". It does not exist until the first record is stored (see
// collectionsFormat), so each read first asks whether it does. Keys are always bound as []byte: SQLite compares
// blobs byte by byte, and never finds a blob equal to a text.

var _ db.CollectionStore = (*store)(nil)

const (
	// The driver binds a nil slice as NULL, which coalesce turns into an empty value.
	putRecord = `INSERT INTO records (collection, key, time, value) VALUES (?, ?, ?, coalesce(?, x''))
		ON CONFLICT DO UPDATE SET time = excluded.time, value = excluded.value`
	deleteRecord = `DELETE FROM records WHERE collection = ? AND key = ?`

	selectOldRecords = `SELECT time, rowid, collection, key FROM records
		WHERE time < ? AND (time, rowid) > (?, ?) ORDER BY time, rowid LIMIT ?`
	deleteOldRecord = deleteRecord + ` AND time < ?`
)

// hasRecordsTable reports whether a record has ever been stored in the file.
func hasRecordsTable(ctx context.Context, from sqlread.Querier) (bool, error) {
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

// oldRecord is a record that retention may delete, with its position in the index by time.
type oldRecord struct {
	micros, rowID int64
	collection    db.Collection
	key           string
}

func (s *store) DeleteOldRecords(ctx context.Context, cutoff time.Time, keep func(db.Collection, string) bool) (int64, error) {
	const action = "delete old records from"
	exists, err := hasRecordsTable(ctx, s.Pool)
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
	rows, err := s.Pool.QueryContext(ctx, selectOldRecords, cutoff.UnixMicro(), after.micros, after.rowID, sqlread.PageSize)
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
