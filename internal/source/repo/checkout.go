package repo

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/scheduler/scheduler/types"
)

// Checkout makes a real git checkout of a commit in an empty folder, with history, tags and submodules. The checkout
// borrows the mirror's objects and never writes to them. Its remote is the origin rather than the mirror.
func (m *Mirror) Checkout(ctx context.Context, commit types.CommitID, dir string) error {
	err := m.readCommit(ctx, commit, func() error {
		if _, err := m.lookups.queryExisting(string(commit), nil); err != nil {
			return err
		}
		err := cloneAt(ctx, m.dir, m.Name, commit, dir)
		if err != nil && !m.canReadTree(ctx, commit) {
			return asDamage(err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return addSubmodules(ctx, dir, m.Local)
}

// cloneAt replaces dir by a clone that shares the objects of a bare repository, and checks out a commit there.
func cloneAt(ctx context.Context, bare string, origin types.Repo, commit types.CommitID, dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	_, err := git{}.run(ctx, "clone", "--quiet", "--shared", "--no-checkout", "--template=", "--origin=origin", "--", bare, dir)
	if err == nil {
		_, err = gitIn(dir).run(ctx, "remote", "set-url", "--", "origin", string(origin))
	}
	if err == nil {
		_, err = gitIn(dir).run(ctx, "checkout", "--quiet", "--detach", string(commit))
	}
	return err
}

func addSubmodules(ctx context.Context, dir string, local bool) error {
	clone := gitIn(dir)
	if _, err := os.Stat(filepath.Join(dir, ".gitmodules")); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if local {
		// By default git refuses submodules at local paths, which an untrusted repository could abuse. A local origin
		// is the user's own.
		clone = append(clone, "-c", "protocol.file.allow=always")
	}
	_, err := clone.run(ctx, "submodule", "--quiet", "update", "--init", "--recursive")
	return err
}

// canReadTree reads every file of a commit. After a checkout has failed, that tells a damaged mirror from another
// cause, such as a full disk.
func (m *Mirror) canReadTree(ctx context.Context, commit types.CommitID) bool {
	return m.git.command(ctx, "archive", string(commit)).Run() == nil
}
