package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"modernc.org/sqlite"
)

// errFileLost is wrapped by the errors of a store whose files are not where it opened them.
var errFileLost = errors.New("was deleted, moved or replaced while the store was open")

// fileGuard notices when one of the store's files is deleted, moved or replaced. SQLite itself does not: it goes on
// writing to the file that it has open, which the next process to open the path will never see.
type fileGuard struct {
	// mutex guards all fields.
	mutex sync.Mutex
	// files holds the database, its write-ahead log and the log's index. It is empty until watch has been called.
	files []guardedFile
	// anchor is a connection that stays open for as long as the store does. SQLite deletes the log and its index when
	// the last connection closes, and database/sql may close any other connection at any time.
	anchor *sql.Conn
	// checkpointed is set if the log has been emptied since the loss was noticed.
	checkpointed bool
}

type guardedFile struct {
	path   string
	opened fs.FileInfo
}

// watch notes which files the store at a path consists of. It keeps one of the pool's connections until close.
func (g *fileGuard) watch(ctx context.Context, path string, pool *sql.DB) error {
	anchor, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.anchor = anchor
	// A connection opens the log with its first read.
	if _, err := anchor.ExecContext(context.WithoutCancel(ctx), `SELECT count(*) FROM sqlite_schema`); err != nil {
		return err
	}
	// If the path is a symbolic link, the log lies beside its target.
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	for _, name := range []string{path, target + "-wal", target + "-shm"} {
		info, err := os.Stat(name)
		if err != nil {
			return err
		}
		g.files = append(g.files, guardedFile{name, info})
	}
	return nil
}

// check returns an error unless every file is in its place.
func (g *fileGuard) check() error {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.checkLocked()
}

// checkAfterWrite is check for a caller who may just have added to the log.
func (g *fileGuard) checkAfterWrite() error {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.checkpointed = false
	return g.checkLocked()
}

func (g *fileGuard) checkLocked() error {
	for _, file := range g.files {
		found, err := os.Stat(file.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err != nil || !os.SameFile(found, file.opened) {
			lost := fmt.Errorf("%s %w; move it back, or restart", filepath.Base(file.path), errFileLost)
			return errors.Join(lost, g.checkpoint())
		}
	}
	return nil
}

// checkpoint moves the latest writes from the log into the database that is open, and empties the log. If the log was
// deleted or the database was moved, that saves those writes. If the database was replaced, it keeps the next process
// from applying the old log to the new file, which would corrupt it.
//
// It is not repeated, because a process that has opened the new file may be using the log by then.
func (g *fileGuard) checkpoint() error {
	if g.checkpointed {
		return nil
	}
	var busy, pages, moved int
	err := g.anchor.QueryRowContext(context.Background(), `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &moved)
	if err != nil {
		return fmt.Errorf("save the write-ahead log: %w", err)
	}
	g.checkpointed = busy == 0
	return nil
}

// close gives the anchor back to its pool.
func (g *fileGuard) close() error {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.anchor == nil {
		return nil
	}
	return errors.Join(g.checkLocked(), g.anchor.Close())
}

// guardedConnector opens connections only while the files are in place. Otherwise a new connection would create an
// empty database, or read another database through this one's log.
type guardedConnector struct {
	source string
	guard  *fileGuard
}

func (c guardedConnector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c guardedConnector) Connect(context.Context) (driver.Conn, error) {
	if err := c.guard.check(); err != nil {
		return nil, err
	}
	return c.Driver().Open(c.source)
}

// CheckFiles returns the error with which a write would be refused because a file is not in its place. It lets an idle
// service notice that.
func (s *store) CheckFiles() error { return s.wrapError("check", s.files.check()) }
