// Package sqlite is the embedded store: one file, in write-ahead mode, synced once a batch.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	_ "modernc.org/sqlite" // the driver

	"github.com/scheduler/scheduler/db"
)

// applicationID marks a file as ours. It reads "schd".
const applicationID = 0x73636864

// migrations[n] takes the format from version n to n+1. A released one never changes.
//
// A record is its JSON. The other columns repeat what queries select by.
var migrations = []string{`
CREATE TABLE tasks (
	id        TEXT NOT NULL UNIQUE,
	version   INTEGER NOT NULL,
	repo      TEXT NOT NULL,
	commit_id TEXT NOT NULL,
	name      TEXT NOT NULL,
	created   INTEGER NOT NULL,
	status    TEXT NOT NULL,
	reuse_key TEXT NOT NULL,
	discarded INTEGER NOT NULL,
	record    TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_by_time ON tasks (created);
CREATE INDEX tasks_by_commit ON tasks (commit_id, repo);
CREATE INDEX tasks_by_name ON tasks (name, repo, created);
CREATE INDEX tasks_by_reuse_key ON tasks (reuse_key, created) WHERE reuse_key != '';
CREATE INDEX tasks_unfinished ON tasks (created) WHERE status IN ('PENDING', 'RUNNING');

CREATE TABLE jobs (
	id           TEXT NOT NULL UNIQUE,
	version      INTEGER NOT NULL,
	repo         TEXT NOT NULL,
	commit_id    TEXT NOT NULL,
	created      INTEGER NOT NULL,
	open_request INTEGER NOT NULL,
	record       TEXT NOT NULL
) STRICT;
CREATE INDEX jobs_by_time ON jobs (created);
CREATE INDEX jobs_requests ON jobs (created) WHERE record ->> 'kind' != 'regular';
CREATE INDEX jobs_by_commit ON jobs (commit_id, repo);
CREATE INDEX jobs_open_requests ON jobs (created) WHERE open_request;

CREATE TABLE state (
	kind   TEXT NOT NULL,
	key    TEXT NOT NULL,
	record TEXT NOT NULL,
	PRIMARY KEY (kind, key)
) STRICT;
`}

type store struct {
	path string
	// writer has one connection, so that writes queue here and not in SQLite's busy loop.
	writer, readers *sql.DB
	// statements are the writer's, by their text.
	statements map[string]*sql.Stmt
}

// Open opens the store in a file, which it creates or upgrades as needed.
func Open(ctx context.Context, path string) (db.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	source := (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String() + "?_pragma=busy_timeout(10000)"
	s := &store{path: path}
	if s.writer, err = sql.Open("sqlite", source+"&_pragma=synchronous(FULL)&_pragma=cache_size(-16384)&_pragma=wal_autocheckpoint(4000)&_txlock=immediate"); err != nil {
		return nil, s.errorf("open", err)
	}
	s.writer.SetMaxOpenConns(1)
	if err = s.migrate(ctx); err == nil {
		err = s.prepareWrites(ctx)
	}
	if err == nil {
		s.readers, err = sql.Open("sqlite", source+"&_pragma=query_only(1)")
	}
	if err != nil {
		return nil, errors.Join(s.errorf("open", err), s.writer.Close())
	}
	s.readers.SetMaxOpenConns(4)
	return s, nil
}

// migrate changes nothing in a file that it refuses.
func (s *store) migrate(ctx context.Context) error {
	var application, version, tables int
	err := s.writer.QueryRowContext(ctx,
		`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version`,
	).Scan(&application, &version, &tables)
	switch {
	case err != nil:
		return err
	case application != applicationID && tables > 0:
		return errors.New("it is another program's database")
	case version > len(migrations):
		return fmt.Errorf("%w (format %d; this one reads up to %d): upgrade, or use another data folder", db.ErrNewerFormat, version, len(migrations))
	}
	if _, err := s.writer.ExecContext(ctx, `PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	for ; version < len(migrations); version++ {
		err := s.transact(ctx, func(tx *sql.Tx) error {
			stamp := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;", applicationID, version+1)
			_, err := tx.ExecContext(ctx, migrations[version]+stamp)
			return err
		})
		if err != nil {
			return fmt.Errorf("upgrade to format %d: %w", version+1, err)
		}
	}
	return nil
}

func (s *store) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // it fails only if SQLite has already rolled back
		return err
	}
	return tx.Commit()
}

func (s *store) Close() error {
	return s.errorf("close", errors.Join(s.readers.Close(), s.writer.Close()))
}

func (s *store) errorf(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s the store %s: %w", action, s.path, err)
}
