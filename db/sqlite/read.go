package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
	"github.com/scheduler/scheduler/db/internal/entry"
	"github.com/scheduler/scheduler/types"
)

// filter is the WHERE clause of a query.
type filter struct {
	conditions []string
	args       []any
}

func (f *filter) addIf(wanted bool, condition string, args ...any) {
	if wanted {
		f.conditions = append(f.conditions, condition)
		f.args = append(f.args, args...)
	}
}

func (f *filter) addCommits(repo types.Repo, commits []types.CommitID) {
	list, _ := json.Marshal(commits) // a list of strings cannot fail
	f.addIf(repo != "", "repo = ?", repo)
	f.addIf(commits != nil, "commit_id IN (SELECT value FROM json_each(?))", string(list))
}

func (f *filter) addPosition(id string, before db.Position) {
	f.addIf(id != "", "id = ?", id)
	f.addIf(before.ID != "", "created <= ? AND (created, id) < (?, ?)", before.Created.UnixMicro(), before.Created.UnixMicro(), before.ID)
}

func (f *filter) where() string {
	return " WHERE " + strings.Join(append(f.conditions, "true"), " AND ")
}

func (f *filter) selectFrom(table string, newest int) string {
	query := "SELECT id, version, record FROM " + table + f.where()
	if newest > 0 {
		return query + fmt.Sprintf(" ORDER BY created DESC, id DESC LIMIT %d", newest)
	}
	// The caller sorts the result. SQLite would sort whole rows, with their JSON, through temporary files.
	return query
}

func sortByPosition[T any](records []*T, position func(*T) db.Position) {
	slices.SortFunc(records, func(a, b *T) int { return position(a).Compare(position(b)) })
}

func taskFilter(q db.TaskQuery) filter {
	var f filter
	f.addCommits(q.Repo, q.Commits)
	f.addPosition(string(q.ID), q.Before)
	f.addIf(q.Name != "", "name = ?", q.Name)
	// A partial index is used only if the query repeats its condition.
	f.addIf(q.ReuseKey != "", "reuse_key = ? AND reuse_key != ''", q.ReuseKey)
	f.addIf(q.Unfinished, "status IN ('PENDING', 'RUNNING')")
	f.addIf(q.Status != "", "status = ?", q.Status)
	f.addIf(!q.WithDiscarded, "NOT discarded")
	return f
}

func jobFilter(q db.JobQuery) filter {
	var f filter
	f.addCommits(q.Repo, q.Commits)
	f.addPosition(string(q.ID), q.Before)
	f.addIf(q.Requests, "record ->> 'kind' != 'regular'")
	f.addIf(q.OpenRequests, "open_request")
	return f
}

// querier is a pool of connections, or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func taskVersion(t *types.Task) *int64 { return &t.Version }
func jobVersion(j *types.Job) *int64   { return &j.Version }

func (s *store) Tasks(ctx context.Context, q db.TaskQuery) (tasks []*types.Task, err error) {
	f := taskFilter(q)
	err = scanJSONRows(ctx, s.readers, f.selectFrom("tasks", q.Newest), f.args, taskVersion, appendTo(&tasks))
	if q.Newest <= 0 {
		sortByPosition(tasks, func(t *types.Task) db.Position { return db.Position{Created: t.Created, ID: string(t.ID)} })
	}
	return tasks, s.wrapError("read tasks from", err)
}

func (s *store) Jobs(ctx context.Context, q db.JobQuery) (jobs []*types.Job, err error) {
	f := jobFilter(q)
	err = scanJSONRows(ctx, s.readers, f.selectFrom("jobs", q.Newest), f.args, jobVersion, appendTo(&jobs))
	if q.Newest <= 0 {
		sortByPosition(jobs, func(j *types.Job) db.Position { return db.Position{Created: j.Created, ID: string(j.ID)} })
	}
	return jobs, s.wrapError("read jobs from", err)
}

func (s *store) CountTasks(ctx context.Context, before time.Time) (count int64, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT count(*) FROM tasks WHERE created < ?`, before.UnixMicro()).Scan(&count)
	return count, s.wrapError("count tasks in", err)
}

// appendTo returns a visitor that collects all pages in one slice.
func appendTo[T any](all *[]T) func([]T) error {
	return func(page []T) error {
		*all = append(*all, page...)
		return nil
	}
}

// pageSize is how many rows are handled at once.
const pageSize = 500

// scanJSONRows runs a query for the ID, version and JSON of attempts or jobs, and hands them to visit in
// pages. versionOf returns the field that receives the version, which is not part of the JSON.
func scanJSONRows[T any](ctx context.Context, from querier, query string, args []any, versionOf func(*T) *int64, visit func([]*T) error) error {
	rows, err := from.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	var page []*T
	for rows.Next() {
		var id, text sql.RawBytes
		record := new(T)
		if err := rows.Scan(&id, versionOf(record), &text); err != nil {
			return err
		}
		if err := contract.Decode(text, record); err != nil {
			return fmt.Errorf("record %s is damaged: %w", id, err)
		}
		page = append(page, record)
		if len(page) == pageSize {
			if err := visit(page); err != nil {
				return err
			}
			page = nil
		}
	}
	if err := rows.Err(); err != nil || page == nil {
		return err
	}
	return visit(page)
}

func (s *store) State(ctx context.Context, only ...db.Part) (db.State, error) {
	state, err := readState(ctx, s.readers, only...)
	return state, s.wrapError("read", err)
}

func readState(ctx context.Context, from querier, only ...db.Part) (state db.State, err error) {
	var f filter
	kinds, _ := json.Marshal(only) // a list of strings cannot fail
	f.addIf(len(only) > 0, "kind IN (SELECT value FROM json_each(?))", string(kinds))
	rows, err := from.QueryContext(ctx, `SELECT kind, key, record FROM state`+f.where(), f.args...)
	if err != nil {
		return state, err
	}
	defer rows.Close()
	for rows.Next() {
		var e entry.Entry
		if err := rows.Scan(&e.Kind, &e.Key, &e.Value); err != nil {
			return state, err
		}
		if err := e.AddTo(&state); err != nil {
			return state, err
		}
	}
	return state, rows.Err()
}

func (s *store) Export(ctx context.Context, visit func(db.Batch) error) error {
	err := s.readSnapshot(ctx, func(tx *sql.Tx) error { return exportBatches(ctx, tx, visit) })
	return s.wrapError("export", err)
}

func (s *store) ExportWithRecords(ctx context.Context, visit func(db.Batch, []db.Record) error) error {
	err := s.readSnapshot(ctx, func(tx *sql.Tx) error {
		err := scanRecords(ctx, tx, selectRecords, nil, func(page []db.Record) error { return visit(db.Batch{}, page) })
		if err != nil {
			return err
		}
		return exportBatches(ctx, tx, func(batch db.Batch) error { return visit(batch, nil) })
	})
	return s.wrapError("export", err)
}

// exportBatches hands over the state, the attempts and the jobs.
func exportBatches(ctx context.Context, tx *sql.Tx, visit func(db.Batch) error) error {
	state, err := readState(ctx, tx)
	if err != nil {
		return err
	}
	if err := visit(db.Batch{State: state}); err != nil {
		return err
	}
	err = scanJSONRows(ctx, tx, `SELECT id, version, record FROM tasks`, nil, taskVersion, func(page []*types.Task) error {
		return visit(db.Batch{Tasks: page})
	})
	if err != nil {
		return err
	}
	return scanJSONRows(ctx, tx, `SELECT id, version, record FROM jobs`, nil, jobVersion, func(page []*types.Job) error {
		return visit(db.Batch{Jobs: page})
	})
}
