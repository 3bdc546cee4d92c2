package stores

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/engine/hostbridge"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/storage/backup"
	"github.com/scheduler/scheduler/internal/storage/datadir"
	"github.com/scheduler/scheduler/internal/storage/storecopy"
)

// storeNameFile is the file in a data folder that names the store of its service, unless that is SQLite.
const storeNameFile = "scheduler.store"

// NoteInUse records in a data folder which store its service has opened.
func NoteInUse(c *config.Config, dir *datadir.Dir) error {
	path := filepath.Join(dir.Root(), storeNameFile)
	if !c.HasSharedStore() {
		return os.RemoveAll(path)
	}
	return os.WriteFile(path, []byte(c.SharedStoreName()), 0o600)
}

// Backup writes an archive of the service that has a configuration and a data folder. That service may be running.
func Backup(ctx context.Context, c *config.Config, data, file string) (backup.Summary, error) {
	if err := checkUsed(c, data); err != nil {
		return backup.Summary{}, err
	}
	store, _, err := Open(ctx, c, filepath.Join(data, datadir.DatabaseName))
	if err != nil {
		return backup.Summary{}, err
	}
	defer store.Close()
	// A mistyped Firestore instance or PostgreSQL schema opens as an empty store.
	if empty, err := storecopy.IsEmpty(ctx, store); err != nil || empty {
		return backup.Summary{}, cmp.Or(err, errors.New("the store holds nothing to back up"))
	}
	return backup.Create(ctx, file, store, backup.Folder(filepath.Join(cmp.Or(c.SharedData, data), "logs")))
}

// checkUsed refuses a folder that no service has used, which would give a backup without logs.
func checkUsed(c *config.Config, data string) error {
	// After a move to another store, the folder still has its old SQLite file.
	if name, err := os.ReadFile(filepath.Join(data, storeNameFile)); err == nil && !c.HasSharedStore() {
		return fmt.Errorf("the service of %s keeps its records in %s; give its --config", data, name)
	}
	if c.SharedData != "" {
		if _, err := os.Stat(filepath.Join(c.SharedData, "logs")); err != nil {
			return fmt.Errorf("find the logs in the shared folder: %w", err)
		}
		return datadir.CheckShared(c.SharedData, c.SharedStoreName())
	}
	if !datadir.Is(data) {
		return fmt.Errorf("no service has used the data folder %s; give the --data, --config or --repo that the service has", data)
	}
	if _, err := os.Stat(filepath.Join(data, datadir.DatabaseName)); err != nil && !c.HasSharedStore() {
		return fmt.Errorf("find the store: %w; if it is not SQLite, give the service's --config", err)
	}
	return datadir.Check(data)
}

// Restore fills the empty store and folders of a service from an archive. It touches none of them unless the whole
// archive is sound.
func Restore(ctx context.Context, c *config.Config, data, file string) (_ backup.Summary, err error) {
	archive, err := backup.Open(ctx, file)
	if err != nil {
		return backup.Summary{}, err
	}
	defer archive.Close()
	dir, err := datadir.Open(ctx, data)
	if err != nil {
		return backup.Summary{}, err
	}
	defer dir.Close()
	store, _, err := Open(ctx, c, dir.Database())
	if err != nil {
		return backup.Summary{}, err
	}
	if c.SharedData != "" {
		err = dir.Share(c.SharedData, c.SharedStoreName())
	}
	if err == nil {
		// What was still to be done at the time of the backup may have been done or withdrawn since.
		err = archive.Restore(ctx, store, backup.Folder(dir.Logs()), persist.WaitingCollection, hostbridge.CursorCollection)
	}
	return archive.Summary, errors.Join(err, store.Close())
}

// Compact rewrites the SQLite file of a data folder that no service is using, and returns its size before and after.
func Compact(ctx context.Context, data string) (before, after int64, _ error) {
	file := filepath.Join(data, datadir.DatabaseName)
	old, err := os.Stat(file)
	if err != nil {
		return 0, 0, fmt.Errorf("find the store to compact: %w", err)
	}
	dir, err := datadir.Open(ctx, data)
	if err != nil {
		return 0, 0, err
	}
	defer dir.Close()
	store, err := sqlite.Open(ctx, file)
	if err != nil {
		return 0, 0, err
	}
	err = store.(interface{ Compact(context.Context) error }).Compact(ctx)
	if err := errors.Join(err, store.Close()); err != nil {
		return 0, 0, err
	}
	compacted, err := os.Stat(file)
	if err != nil {
		return 0, 0, err
	}
	return old.Size(), compacted.Size(), nil
}
