package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
	"github.com/scheduler/scheduler/db/internal/entry"
	"github.com/scheduler/scheduler/types"
)

// The insert and the update of a table take the same arguments, with the old version as ?2. Each changes no row if
// the version is not the stored one, which is how a conflict is found.
const (
	insertTask = `INSERT INTO tasks VALUES (?1, ?2 + 1, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO NOTHING`
	updateTask = `UPDATE tasks SET version = ?2 + 1, status = ?7, reuse_key = ?8, discarded = ?9, record = ?10
		WHERE id = ?1 AND version = ?2 AND repo = ?3 AND commit_id = ?4 AND name = ?5 AND created = ?6`
	insertJob = `INSERT INTO jobs VALUES (?1, ?2 + 1, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING`
	updateJob = `UPDATE jobs SET version = ?2 + 1, open_request = ?6, record = ?7
		WHERE id = ?1 AND version = ?2 AND repo = ?3 AND commit_id = ?4 AND created = ?5`
)

func (s *store) Write(ctx context.Context, batch db.Batch) error {
	return s.WriteRecords(ctx, batch, nil)
}

func (s *store) WriteRecords(ctx context.Context, batch db.Batch, records []db.Record) error {
	if err := contract.ValidateRecords(records); err != nil {
		return s.wrapError("write to", err)
	}
	err := s.transact(ctx, func(tx *sql.Tx) error {
		// Canceling the context already rolls the transaction back. The driver would start a goroutine for each
		// statement that also watched the context.
		ctx := context.WithoutCancel(ctx)
		w := &batchWriter{tx: tx, prepared: s.statements, bound: map[string]*sql.Stmt{}}
		for _, t := range batch.Tasks {
			if err := w.task(ctx, t); err != nil {
				return fmt.Errorf("task %s: %w", t.ID, err)
			}
		}
		for _, j := range batch.Jobs {
			if err := w.job(ctx, j); err != nil {
				return fmt.Errorf("job %s: %w", j.ID, err)
			}
		}
		if err := errors.Join(deleteFrom(ctx, tx, "tasks", batch.DeleteTasks), deleteFrom(ctx, tx, "jobs", batch.DeleteJobs)); err != nil {
			return err
		}
		if err := writeState(ctx, tx, batch.State); err != nil {
			return err
		}
		return writeRecords(ctx, tx, records)
	})
	if err != nil {
		return s.wrapError("write to", err)
	}
	contract.RaiseVersions(batch)
	return nil
}

func deleteFrom[ID ~string](ctx context.Context, tx *sql.Tx, table string, ids []ID) error {
	if len(ids) == 0 {
		return nil
	}
	list, _ := json.Marshal(ids) // a list of strings cannot fail
	_, err := tx.ExecContext(ctx, "DELETE FROM "+table+" WHERE id IN (SELECT value FROM json_each(?))", string(list))
	return err
}

// prepareWrites prepares the statements for attempts and jobs, so that they are not parsed again for each batch.
func (s *store) prepareWrites(ctx context.Context) error {
	s.statements = map[string]*sql.Stmt{}
	for _, query := range []string{insertTask, updateTask, insertJob, updateJob} {
		statement, err := s.writer.PrepareContext(ctx, query)
		if err != nil {
			return err
		}
		s.statements[query] = statement
	}
	return nil
}

// batchWriter writes the attempts and jobs of one transaction.
type batchWriter struct {
	tx *sql.Tx
	// prepared holds the store's statements, by their text.
	prepared map[string]*sql.Stmt
	// bound holds the statements that have been bound to tx so far. The end of the transaction releases them.
	bound map[string]*sql.Stmt
}

func (w *batchWriter) task(ctx context.Context, t *types.Task) error {
	record, err := json.Marshal(t)
	if err != nil {
		return err
	}
	query := updateTask
	if t.Version == 0 {
		query = insertTask
	}
	return w.changeOne(ctx, query,
		t.ID, t.Version, t.Repo, t.Commit, t.Name, t.Created.UnixMicro(), t.Status, t.ReuseKey, t.Discarded, string(record))
}

func (w *batchWriter) job(ctx context.Context, j *types.Job) error {
	record, err := json.Marshal(j)
	if err != nil {
		return err
	}
	query := updateJob
	if j.Version == 0 {
		query = insertJob
	}
	return w.changeOne(ctx, query, j.ID, j.Version, j.Repo, j.Commit, j.Created.UnixMicro(), contract.IsOpenRequest(j), string(record))
}

// changeOne runs a statement that must change exactly one row, and returns ErrConflict if it changes none.
func (w *batchWriter) changeOne(ctx context.Context, query string, args ...any) error {
	if w.bound[query] == nil {
		w.bound[query] = w.tx.StmtContext(ctx, w.prepared[query])
	}
	result, err := w.bound[query].ExecContext(ctx, args...)
	if err != nil {
		return err
	}
	changed, err := result.RowsAffected()
	if err != nil || changed == 1 {
		return err
	}
	return db.ErrConflict
}

func writeState(ctx context.Context, tx *sql.Tx, state db.State) (err error) {
	for _, e := range entry.All(state) {
		if e.Value == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM state WHERE kind = ? AND key = ?`, e.Kind, e.Key)
		} else {
			_, err = tx.ExecContext(ctx, `INSERT OR REPLACE INTO state VALUES (?, ?, ?)`, e.Kind, e.Key, string(e.Value))
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", e.Kind, e.Key, err)
		}
	}
	return nil
}
