package service

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// copyOutputs returns a folder with an attempt's outputs, for a person to look at after a run has ended. It returns ""
// if the attempt has left none, or the content store no longer has them.
func (s *Service) copyOutputs(ctx context.Context, task *types.Task) (string, error) {
	dir := s.Dir.OutputsCopy(task.ID)
	// An earlier run may have made the copy, which then only has to be marked as used.
	if err := os.Chtimes(dir, time.Time{}, time.Now()); err == nil {
		return dir, nil
	}
	tree, err := s.declaredOutputs(ctx, task)
	if err == nil && !tree.IsEmpty() {
		err = materializeWhole(ctx, s.builder.blobs, tree, dir)
	}
	switch {
	case err == nil && !tree.IsEmpty():
		return dir, nil
	case errors.Is(err, cas.ErrMissing):
		return "", nil
	}
	return "", err
}

// declaredOutputs brings an attempt's outputs into the local content store. It returns them without the test reports
// and the logs of services, which the report presents in other ways.
func (s *Service) declaredOutputs(ctx context.Context, task *types.Task) (types.Digest, error) {
	for _, pool := range s.current.Load().executors.Pools() {
		if pool.Name != task.Pool || pool.Files == nil {
			continue
		}
		if err := pool.Files.Fetch(ctx, task.Outputs); err != nil {
			return types.Digest{}, err
		}
	}
	root, err := s.builder.blobs.Folder(task.Outputs)
	if err != nil {
		return types.Digest{}, err
	}
	delete(root, types.ReportsFolder)
	delete(root, types.ServiceLogsFolder)
	return s.builder.blobs.PutFolder(root)
}

// materializeWhole gives a folder its name only once it is complete, since a folder of that name is never filled again.
func materializeWhole(ctx context.Context, store *cas.Store, tree types.Digest, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(filepath.Dir(dir), "")
	if err != nil {
		return err
	}
	err = store.Materialize(ctx, tree, staging)
	if err == nil {
		err = os.Rename(staging, dir)
	}
	return errors.Join(err, os.RemoveAll(staging))
}
