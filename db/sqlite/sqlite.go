// Package sqlite is the embedded store. It keeps everything in one SQLite file in write-ahead mode, and syncs the
// file once for each batch. The store that [Open] returns is also a [db.CollectionStore].
//
// One connection does all the writing. A small pool of read-only connections serves the queries, which never wait
// for a write.
//
// If the file or its write-ahead log is deleted, moved or replaced while the store is open, every write fails until it
// is back in place.
package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/sqlread"
)

// busyTimeoutMillis is how long a connection waits for another process that is writing.
const busyTimeoutMillis = 10000

// dialect gives a list as JSON, so that a query has one argument for it however long it is.
var dialect = sqlread.Dialect{
	Text:  func(text string) sqlread.Argument { return text },
	OneOf: "IN (SELECT value FROM json_each(?))",
	List: func(texts []string) sqlread.Argument {
		list, _ := json.Marshal(texts) // a list of strings cannot fail
		return string(list)
	},
	IsRequest: "record ->> 'kind' != 'regular'",
}

type store struct {
	// Reader serves the queries, from a pool of read-only connections.
	sqlread.Reader
	path string
	// writer has one connection, so that writes queue in Go rather than in SQLite's busy loop.
	writer *sql.DB
	// statements holds the writer's prepared statements, by their text. It does not change after Open.
	statements map[string]*sql.Stmt
	files      fileGuard
}

// Open opens the store in a file, which it creates or upgrades as needed.
func Open(ctx context.Context, path string) (db.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	source := (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String() + fmt.Sprintf("?_pragma=busy_timeout(%d)", busyTimeoutMillis)
	s := &store{path: path}
	s.Reader = sqlread.Reader{Dialect: &dialect, Call: s.read, Stream: s.read, HasRecords: hasRecordsTable}
	s.writer = sql.OpenDB(guardedConnector{source + "&_pragma=synchronous(FULL)&_pragma=cache_size(-16384)&_pragma=wal_autocheckpoint(4000)&_txlock=immediate", &s.files})
	s.writer.SetMaxOpenConns(1)
	s.Pool = sql.OpenDB(guardedConnector{source + "&_pragma=query_only(1)", &s.files})
	// Four connections serve queries, and the guard keeps the fifth.
	s.Pool.SetMaxOpenConns(5)
	err = s.prepareFile(ctx)
	if err == nil {
		err = s.prepareWrites(ctx)
	}
	if err == nil {
		err = s.files.watch(ctx, path, s.Pool)
	}
	if err != nil {
		return nil, errors.Join(s.wrapError("open", err), s.Close())
	}
	return s, nil
}

// transact runs work in a write transaction, which it commits unless work returns an error.
func (s *store) transact(ctx context.Context, work func(*sql.Tx) error) error {
	if err := s.files.check(); err != nil {
		return err
	}
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // it fails only if SQLite has already rolled back
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	return s.files.checkAfterWrite()
}

func (s *store) read(ctx context.Context, action string, queries func(context.Context) error) error {
	return s.wrapError(action, queries(ctx))
}

func (s *store) Close() error {
	return s.wrapError("close", errors.Join(s.files.close(), s.Pool.Close(), s.writer.Close()))
}

// wrapError adds the action and the file's path to an error. It returns nil for nil.
func (s *store) wrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s the store %s: %w", action, s.path, err)
}
