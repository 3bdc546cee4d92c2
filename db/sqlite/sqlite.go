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
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/scheduler/scheduler/db"
)

type store struct {
	path string
	// writer has one connection, so that writes queue in Go rather than in SQLite's busy loop.
	writer *sql.DB
	// readers is the pool of read-only connections.
	readers *sql.DB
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
	source := (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String() + "?_pragma=busy_timeout(10000)"
	s := &store{path: path}
	s.writer = sql.OpenDB(guardedConnector{source + "&_pragma=synchronous(FULL)&_pragma=cache_size(-16384)&_pragma=wal_autocheckpoint(4000)&_txlock=immediate", &s.files})
	s.writer.SetMaxOpenConns(1)
	s.readers = sql.OpenDB(guardedConnector{source + "&_pragma=query_only(1)", &s.files})
	// Four connections serve queries, and the guard keeps the fifth.
	s.readers.SetMaxOpenConns(5)
	err = s.prepareFile(ctx)
	if err == nil {
		err = s.prepareWrites(ctx)
	}
	if err == nil {
		err = s.files.watch(ctx, path, s.readers)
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

// readSnapshot runs work in a read-only transaction, so that all its queries see the store as it was at one moment.
func (s *store) readSnapshot(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.readers.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // nothing was written, so nothing can be lost
	return work(tx)
}

func (s *store) Close() error {
	return s.wrapError("close", errors.Join(s.files.close(), s.readers.Close(), s.writer.Close()))
}

// wrapError adds the action and the file's path to an error. It returns nil for nil.
func (s *store) wrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s the store %s: %w", action, s.path, err)
}
