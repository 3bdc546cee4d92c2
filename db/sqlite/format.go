package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/sqlread"
)

// applicationID marks a file as the scheduler's. Its bytes spell "schd".
const applicationID = 0x73636864

// The versions of the file's format, which SQLite keeps as user_version.
const (
	// baseFormat has attempts, jobs and the state. Open brings every file up to it.
	baseFormat = 1
	// collectionsFormat adds the records of collections.
	//
	// It needs a version of its own, because a program that knows only baseFormat would open the file, ignore the
	// records, and leave them out of a "store copy" without a word. The version makes that program refuse the file.
	//
	// A file gets this version in the transaction that stores its first record rather than when it is opened.
	// Until then there is nothing to lose, so going back to the older program remains possible, and a backup made
	// with a newer program does not lock an older service out of its own store.
	collectionsFormat = 2
)

// migrations[n] takes the format from version n to n+1. A migration that has been released must never change.
//
// An attempt, a job or an entry of the state is stored as JSON in the column "record". The other columns repeat
// the fields that queries select by. Times are in microseconds since 1970.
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
`, `
CREATE TABLE records (
	collection TEXT NOT NULL,
	key        BLOB NOT NULL,
	time       INTEGER,
	value      BLOB NOT NULL,
	PRIMARY KEY (collection, key)
) STRICT;
CREATE INDEX records_by_time ON records (time) WHERE time IS NOT NULL;
`}

// prepareFile refuses a file that is another program's or too new, and changes nothing in it. It brings any other
// file up to baseFormat.
func (s *store) prepareFile(ctx context.Context) error {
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
		return newerFormatError(version)
	}
	if tables == 0 {
		// This lets the file shrink. It has an effect only before the first page is written.
		if _, err := s.writer.ExecContext(ctx, `PRAGMA auto_vacuum = INCREMENTAL`); err != nil {
			return err
		}
	}
	if _, err := s.writer.ExecContext(ctx, `PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	if version >= baseFormat {
		return nil
	}
	return s.transact(ctx, func(tx *sql.Tx) error { return upgrade(ctx, tx, baseFormat) })
}

// upgrade runs the migrations that the file still needs to reach a version. It reads the file's version inside the
// transaction, because another process may have upgraded the file since it was opened.
func upgrade(ctx context.Context, tx *sql.Tx, target int) error {
	version, err := readFormat(ctx, tx)
	if err != nil {
		return err
	}
	for ; version < target; version++ {
		stamp := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;", applicationID, version+1)
		if _, err := tx.ExecContext(ctx, migrations[version]+stamp); err != nil {
			return fmt.Errorf("upgrade to format %d: %w", version+1, err)
		}
	}
	return nil
}

// readFormat returns the file's version, or an error if this program does not know that version.
func readFormat(ctx context.Context, from sqlread.Querier) (version int, err error) {
	if err := from.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&version); err != nil {
		return 0, err
	}
	if version > len(migrations) {
		return 0, newerFormatError(version)
	}
	return version, nil
}

func newerFormatError(version int) error {
	return fmt.Errorf("%w (format %d; this one reads up to %d): upgrade, or use another data folder", db.ErrNewerFormat, version, len(migrations))
}
