package sqlread

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
)

// GetRecords implements [db.CollectionStore].
func (r *Reader) GetRecords(ctx context.Context, collection db.Collection, keys ...string) (found []db.Record, err error) {
	err = r.Call(ctx, "read records from", func(ctx context.Context) error {
		keys, err := contract.SortedKeys(collection, keys)
		if err != nil {
			return err
		}
		return r.inSnapshot(ctx, func(tx *sql.Tx) error {
			// Both databases limit the number of arguments of one statement.
			for some := range slices.Chunk(keys, PageSize) {
				if err := r.scanRecords(ctx, tx, r.Dialect.keysQuery(collection, some), appendTo(&found)); err != nil {
					return err
				}
			}
			return nil
		})
	})
	return found, err
}

// ListRecords implements [db.CollectionStore].
func (r *Reader) ListRecords(ctx context.Context, q db.RecordQuery) (found []db.Record, err error) {
	err = r.Call(ctx, "read records from", func(ctx context.Context) error {
		keys, err := contract.RangeOf(q)
		if err != nil || keys.Empty() {
			return err
		}
		return r.scanRecords(ctx, r.Pool, r.Dialect.RangeQuery(q, keys), appendTo(&found))
	})
	return found, err
}

// scanRecords runs a query for recordColumns, and hands its rows to visit in pages.
func (r *Reader) scanRecords(ctx context.Context, from Querier, query Query, visit func([]db.Record) error) error {
	if r.HasRecords != nil {
		exists, err := r.HasRecords(ctx, from)
		if err != nil || !exists {
			return err
		}
	}
	rows, err := from.QueryContext(ctx, query.SQL, query.Args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var page []db.Record
	pageBytes := 0
	for rows.Next() {
		var record db.Record
		var micros sql.NullInt64
		if err := rows.Scan(&record.Collection, &record.Key, &micros, &record.Value); err != nil {
			return err
		}
		if micros.Valid {
			record.Time = time.UnixMicro(micros.Int64).UTC()
		}
		page = append(page, record)
		pageBytes += len(record.Value)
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
