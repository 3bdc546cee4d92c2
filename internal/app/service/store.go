package service

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/firestore"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/storage/datadir"
	"github.com/scheduler/scheduler/internal/storage/lease"
	"github.com/scheduler/scheduler/internal/storage/storecopy"
)

func (s *Service) openStore(ctx context.Context, o Options) (db.DB, error) {
	kind, open := "sqlite", s.openConfiguredStore
	if o.DryRun {
		open = s.openScratchStore
	} else if o.Firestore != nil {
		kind = "firestore"
	}
	store, err := open(ctx, o)
	if err != nil {
		return nil, err
	}
	s.add(store.Close)
	if shared, is := store.(lease.Store); is {
		s.lease = lease.New(shared, s.describe, o.Log)
		s.add(func() error { s.lease.Close(); return nil })
	}
	if _, absent := os.Stat(s.Dir.Database()); o.Firestore != nil && absent == nil {
		if empty, _ := storecopy.IsEmpty(ctx, store); empty { // a store that fails says so below
			o.Log.Warn(`the data folder's records are not in Firestore, which is empty; to keep them, use "scheduler store copy" before the first start`, "data", s.Dir.Root())
		}
	}
	return s.metrics.WatchStore(kind, store), storecopy.CheckWhole(ctx, store)
}

func (s *Service) openConfiguredStore(ctx context.Context, o Options) (db.DB, error) {
	if o.Firestore != nil {
		return firestore.Open(ctx, *o.Firestore)
	}
	return sqlite.Open(ctx, s.Dir.Database())
}

// openScratchStore gives a dry run a copy of the store, to write what never happened to.
func (s *Service) openScratchStore(ctx context.Context, o Options) (db.DB, error) {
	dir := s.Dir.DryRun()
	s.add(func() error { return os.RemoveAll(dir) })
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return nil, err
	}
	scratch, err := sqlite.Open(ctx, filepath.Join(dir, "scratch.db"))
	if _, absent := os.Stat(s.Dir.Database()); err != nil || o.Firestore == nil && errors.Is(absent, fs.ErrNotExist) {
		return scratch, err
	}
	configured, err := s.openConfiguredStore(ctx, o)
	if err == nil {
		_, err = storecopy.Copy(ctx, configured, "the service's store", scratch)
		err = errors.Join(err, configured.Close())
	}
	if err != nil {
		return nil, errors.Join(err, scratch.Close())
	}
	return scratch, nil
}

// OpenStore opens the store of a service, which may be running. It also says where that is.
func OpenStore(ctx context.Context, o Options) (_ db.DB, place string, _ error) {
	if o.Firestore != nil {
		store, err := firestore.Open(ctx, *o.Firestore)
		return store, o.Firestore.String(), err
	}
	folder, err := o.DataFolder(ctx)
	if err != nil {
		return nil, "", err
	}
	if !datadir.Is(folder) {
		dir, err := datadir.Open(ctx, folder)
		if err != nil {
			return nil, "", err
		}
		defer dir.Close()
		o.Log.Warn("no service has used this data folder yet; if one is running, give its --data, --config or --repo", "data", folder)
	}
	store, err := sqlite.Open(ctx, filepath.Join(folder, datadir.DatabaseName))
	return store, folder, err
}
