package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// filter is the WHERE clause of a query.
type filter struct {
	conditions []string
	args       []any
}

func (f *filter) addIf(wanted bool, condition string, args ...any) {
	if wanted {
		f.conditions, f.args = append(f.conditions, condition), append(f.args, args...)
	}
}

func (f *filter) addPlace(repo types.Repo, commits []types.CommitID) {
	list, _ := json.Marshal(commits) // a list of strings cannot fail
	f.addIf(repo != "", "repo = ?", repo)
	f.addIf(commits != nil, "commit_id IN (SELECT value FROM json_each(?))", string(list))
}

func (f *filter) selectFrom(table string, newest int) string {
	query := "SELECT id, version, record FROM " + table + " WHERE " + strings.Join(append(f.conditions, "true"), " AND ")
	if newest > 0 {
		return query + fmt.Sprintf(" ORDER BY created DESC, id DESC LIMIT %d", newest)
	}
	return query + " ORDER BY created, id"
}

func taskFilter(q db.TaskQuery) filter {
	var f filter
	f.addPlace(q.Repo, q.Commits)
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
	f.addPlace(q.Repo, q.Commits)
	f.addIf(q.OpenRequests, "open_request")
	return f
}

func (s *store) Tasks(ctx context.Context, q db.TaskQuery) ([]*types.Task, error) {
	f := taskFilter(q)
	tasks, err := readRecords(ctx, s.readers, f.selectFrom("tasks", q.Newest), f.args, func(t *types.Task) *int64 { return &t.Version })
	return tasks, s.errorf("read tasks from", err)
}

func (s *store) Jobs(ctx context.Context, q db.JobQuery) ([]*types.Job, error) {
	f := jobFilter(q)
	jobs, err := readRecords(ctx, s.readers, f.selectFrom("jobs", 0), f.args, func(j *types.Job) *int64 { return &j.Version })
	return jobs, s.errorf("read jobs from", err)
}

func readRecords[T any](ctx context.Context, from *sql.DB, query string, args []any, versionOf func(*T) *int64) ([]*T, error) {
	rows, err := from.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var records []*T
	for rows.Next() {
		var id, text sql.RawBytes
		record := new(T)
		if err := rows.Scan(&id, versionOf(record), &text); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text, record); err != nil {
			return nil, fmt.Errorf("record %s is damaged: %w", id, err)
		}
		records = append(records, record)
	}
	return records, rows.Err()
}

func (s *store) State(ctx context.Context) (db.State, error) {
	var state db.State
	var err error
	if state.SkipRules, err = readState[string, *types.SkipRule](ctx, s.readers, skipRuleKind); err == nil {
		if state.Streaks, err = readState[types.MachineKind, int](ctx, s.readers, streakKind); err == nil {
			state.Histories, err = readState[types.Repo, []types.CommitID](ctx, s.readers, historyKind)
		}
	}
	return state, s.errorf("read", err)
}

func readState[K ~string, V any](ctx context.Context, from *sql.DB, kind stateKind) (map[K]V, error) {
	rows, err := from.QueryContext(ctx, `SELECT key, record FROM state WHERE kind = ?`, kind)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	entries := map[K]V{}
	for rows.Next() {
		var key, text sql.RawBytes
		var value V
		if err := rows.Scan(&key, &text); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(text, &value); err != nil {
			return nil, fmt.Errorf("%s %s is damaged: %w", kind, key, err)
		}
		entries[K(key)] = value
	}
	return entries, rows.Err()
}
