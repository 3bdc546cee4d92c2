package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

const (
	// incrementalVacuum is the value of auto_vacuum in a file that can give back its free pages a few at a time. It is
	// a property of the SQLite file and not of our format, so every release can use such a file.
	incrementalVacuum = 2
	// pagesPerStep is how many pages one transaction gives back. A page has 4 KiB.
	pagesPerStep = 256
	// maxLogPages is the length of the write-ahead log at which shrinking stops, if a reader keeps it from being emptied.
	maxLogPages = 4000
	// maxQuickRewritePages is the most pages in use with which a file is rewritten while writes wait.
	maxQuickRewritePages = 8192
)

// space describes the pages of the file.
type space struct {
	total, free int
	autoVacuum  int
}

// Shrink gives the file's free pages and its write-ahead log back to the file system. It works in short transactions,
// between which other writes take their turn. It never waits for a reader: during a long export it stops early.
//
// A file from the first release must be rewritten once before it can shrink in steps. Shrink does that if the file
// holds little. Otherwise it reports that the file needs Compact.
func (s *store) Shrink(ctx context.Context) (needsCompact bool, err error) {
	needsCompact, err = s.shrink(ctx)
	return needsCompact, s.wrapError("shrink", err)
}

func (s *store) shrink(ctx context.Context) (needsCompact bool, _ error) {
	for {
		// The log is emptied first, which makes room for the step on a full disk.
		logPages, err := s.emptyLog(ctx)
		if err != nil || logPages > maxLogPages {
			return false, err
		}
		var now space
		err = s.writer.QueryRowContext(ctx,
			`SELECT page_count, freelist_count, auto_vacuum FROM pragma_page_count, pragma_freelist_count, pragma_auto_vacuum`,
		).Scan(&now.total, &now.free, &now.autoVacuum)
		switch {
		case err != nil || now.free == 0:
			return false, err
		case now.autoVacuum == incrementalVacuum:
			err = s.transact(ctx, func(tx *sql.Tx) error { return releasePages(ctx, tx) })
		case now.free < max(pagesPerStep, now.total/10):
			return false, nil
		case now.total-now.free > maxQuickRewritePages:
			return true, nil
		default:
			// The copy is made in memory, because a container may have no folder for temporary files.
			err = s.rewrite(ctx, "MEMORY")
		}
		if err != nil {
			return false, err
		}
	}
}

func releasePages(ctx context.Context, tx *sql.Tx) error {
	rows, err := tx.QueryContext(ctx, fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, pagesPerStep))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		// SQLite releases one page for each row that is read.
	}
	return rows.Err()
}

// Compact rewrites the whole file without its free pages, and in such a way that Shrink works on it from then on. All
// writes wait meanwhile. If it fails, as on a full disk, the file is as it was.
func (s *store) Compact(ctx context.Context) error {
	err := s.rewrite(ctx, "FILE")
	if err == nil {
		_, err = s.emptyLog(ctx)
	}
	return s.wrapError("compact", err)
}

// rewrite runs VACUUM, which is one transaction and leaves the file in its place, as the guard requires.
func (s *store) rewrite(ctx context.Context, tempStore string) error {
	return s.withWriter(ctx, "temp_store = "+tempStore, "temp_store = DEFAULT", func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, `PRAGMA auto_vacuum = INCREMENTAL; VACUUM`)
		return err
	})
}

// emptyLog moves the write-ahead log into the file, which is when the file gets shorter, and cuts the log to nothing.
// It returns the number of pages that stay in the log because a reader needs them.
func (s *store) emptyLog(ctx context.Context) (pages int, err error) {
	// With a timeout, SQLite would wait for the readers while it holds the write lock.
	err = s.withWriter(ctx, "busy_timeout = 0", fmt.Sprint("busy_timeout = ", busyTimeoutMillis), func(conn *sql.Conn) error {
		var busy, moved int
		return conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &moved)
	})
	return pages, err
}

// withWriter is transact for work that cannot be in a transaction. It sets one pragma before the work, and another after.
func (s *store) withWriter(ctx context.Context, before, after string, work func(*sql.Conn) error) error {
	conn, err := s.writer.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := s.files.check(); err != nil {
		return err
	}
	_, err = conn.ExecContext(ctx, "PRAGMA "+before)
	if err == nil {
		err = work(conn)
	}
	_, resetErr := conn.ExecContext(context.WithoutCancel(ctx), "PRAGMA "+after)
	return errors.Join(err, resetErr, s.files.checkAfterWrite())
}
