package postgres

import (
	"context"
	"crypto/sha256"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
	"github.com/scheduler/scheduler/db/internal/entry"
	"github.com/scheduler/scheduler/db/internal/sqlread"
	"github.com/scheduler/scheduler/types"
)

var _ db.CollectionStore = (*store)(nil)

// writeBatch gets one array for each column of each table, because the driver can send those without knowing our types.
const writeBatch = `SELECT %[1]s.write_batch($1, $2, $3,
	ARRAY(SELECT ROW(t.*)::%[1]s.tasks FROM unnest($4::bytea[], $5::bigint[], $6::bytea[], $7::bytea[], $8::bytea[], $9::bigint[],
		$10::bytea[], $11::bytea[], $12::boolean[], $13::bytea[]) t),
	ARRAY(SELECT ROW(j.*)::%[1]s.jobs FROM unnest($14::bytea[], $15::bigint[], $16::bytea[], $17::bytea[], $18::bigint[],
		$19::boolean[], $20::boolean[], $21::bytea[]) j),
	$22, $23,
	ARRAY(SELECT ROW(s.*)::%[1]s.state FROM unnest($24::bytea[], $25::bytea[], $26::bytea[], $27::bytea[]) s),
	ARRAY(SELECT ROW(r.*)::%[1]s.records FROM unnest($28::bytea[], $29::bytea[], $30::bigint[], $31::bytea[]) r))`

func (s *store) Write(ctx context.Context, batch db.Batch) error {
	return s.WriteRecords(ctx, batch, nil)
}

func (s *store) WriteRecords(ctx context.Context, batch db.Batch, records []db.Record) error {
	return s.call(ctx, "write to", func(ctx context.Context) error {
		if err := contract.ValidateRecords(records); err != nil {
			return err
		}
		args, err := taskColumns(batch.Tasks)
		if err != nil {
			return err
		}
		jobs, err := jobColumns(batch.Jobs)
		if err != nil {
			return err
		}
		args = append(append(args, jobs...), toBytes(batch.DeleteTasks), toBytes(batch.DeleteJobs))
		args = append(append(args, stateColumns(batch.State)...), recordColumns(records)...)
		if err := s.fenced(ctx, s.writeStatement, nil, args...); err != nil {
			return err
		}
		contract.RaiseVersions(batch)
		return nil
	})
}

// column returns one value for each row.
func column[Row, Value any](rows []Row, valueOf func(Row) Value) []Value {
	values := make([]Value, len(rows))
	for i, row := range rows {
		values[i] = valueOf(row)
	}
	return values
}

func encodeAll[T any](records []*T) (encoded [][]byte, err error) {
	encoded = make([][]byte, len(records))
	for i, record := range records {
		encoded[i], err = contract.EncodeExact(record)
		if err != nil {
			return nil, err
		}
	}
	return encoded, nil
}

func taskColumns(tasks []*types.Task) ([]sqlread.Argument, error) {
	encoded, err := encodeAll(tasks)
	return []sqlread.Argument{
		column(tasks, func(t *types.Task) []byte { return []byte(t.ID) }),
		column(tasks, func(t *types.Task) int64 { return t.Version }),
		column(tasks, func(t *types.Task) []byte { return []byte(t.Repo) }),
		column(tasks, func(t *types.Task) []byte { return []byte(t.Commit) }),
		column(tasks, func(t *types.Task) []byte { return []byte(t.Name) }),
		column(tasks, func(t *types.Task) int64 { return t.Created.UnixMicro() }),
		column(tasks, func(t *types.Task) []byte { return []byte(t.Status) }),
		column(tasks, func(t *types.Task) []byte { return []byte(t.ReuseKey) }),
		column(tasks, func(t *types.Task) bool { return t.Discarded }),
		encoded,
	}, err
}

func jobColumns(jobs []*types.Job) ([]sqlread.Argument, error) {
	encoded, err := encodeAll(jobs)
	return []sqlread.Argument{
		column(jobs, func(j *types.Job) []byte { return []byte(j.ID) }),
		column(jobs, func(j *types.Job) int64 { return j.Version }),
		column(jobs, func(j *types.Job) []byte { return []byte(j.Repo) }),
		column(jobs, func(j *types.Job) []byte { return []byte(j.Commit) }),
		column(jobs, func(j *types.Job) int64 { return j.Created.UnixMicro() }),
		column(jobs, func(j *types.Job) bool { return j.Kind != types.JobRegular }),
		column(jobs, contract.IsOpenRequest),
		encoded,
	}, err
}

func stateColumns(state db.State) []sqlread.Argument {
	entries := entry.Exact(state)
	return []sqlread.Argument{
		column(entries, func(e entry.Entry) []byte { return []byte(e.Kind) }),
		column(entries, func(e entry.Entry) []byte { return new(sha256.Sum256([]byte(e.Key)))[:] }),
		column(entries, func(e entry.Entry) []byte { return []byte(e.Key) }),
		column(entries, func(e entry.Entry) []byte { return e.Value }),
	}
}

func recordColumns(records []db.Record) []sqlread.Argument {
	return []sqlread.Argument{
		column(records, func(r db.Record) []byte { return []byte(r.Collection) }),
		column(records, func(r db.Record) []byte { return []byte(r.Key) }),
		column(records, func(r db.Record) *int64 {
			if r.Time.IsZero() {
				return nil
			}
			return new(r.Time.UnixMicro())
		}),
		// The driver sends a nil slice as NULL, which asks for a deletion.
		column(records, func(r db.Record) []byte {
			switch {
			case r.Delete:
				return nil
			case r.Value == nil:
				return []byte{}
			}
			return r.Value
		}),
	}
}

// oldRecord is a record that retention may delete. Its fields are its position in the index by time.
type oldRecord struct {
	Micros          int64
	Collection, Key []byte
}

func (s *store) DeleteOldRecords(ctx context.Context, cutoff time.Time, keep func(db.Collection, string) bool) (total int64, _ error) {
	const action = "delete old records from"
	list := "SELECT time, collection, key FROM " + s.schema + `.records
		WHERE time < $1 AND (time, collection, key) > ($2, $3, $4) ORDER BY time, collection, key LIMIT $5`
	remove := "SELECT " + s.schema + ".delete_old_records($1, $2, $3, $4, $5, $6)"
	last := oldRecord{Micros: math.MinInt64, Collection: []byte{}, Key: []byte{}}
	for {
		var page []oldRecord
		err := s.call(ctx, action, func(ctx context.Context) (err error) {
			rows, _ := s.readers.Query(ctx, list, cutoff.UnixMicro(), last.Micros, last.Collection, last.Key, sqlread.PageSize) // CollectRows returns its error
			page, err = pgx.CollectRows(rows, pgx.RowToStructByPos[oldRecord])
			return err
		})
		if err != nil || len(page) == 0 {
			return total, err
		}
		last = page[len(page)-1]
		var collections, keys [][]byte
		for _, r := range page {
			if keep == nil || !keep(db.Collection(r.Collection), string(r.Key)) {
				collections, keys = append(collections, r.Collection), append(keys, r.Key)
			}
		}
		if len(keys) == 0 {
			continue
		}
		var deleted int64
		err = s.call(ctx, action, func(ctx context.Context) error {
			return s.fenced(ctx, remove, &deleted, cutoff.UnixMicro(), collections, keys)
		})
		if err != nil {
			return total, err
		}
		total += deleted
	}
}
