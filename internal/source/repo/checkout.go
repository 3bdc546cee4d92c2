package repo

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/scheduler/scheduler/types"
)

// Checkout makes a real checkout of a commit in an empty folder, with history,
// tags and submodules. It borrows the mirror's objects and never writes to
// them; its remote is the origin.
func (m *Mirror) Checkout(ctx context.Context, commit types.CommitID, dir string) error {
	err := m.reading(ctx, func() error {
		if _, err := m.lookups.require(string(commit), nil); err != nil {
			return err
		}
		err := cloneAt(ctx, m.dir, m.Name, commit, dir)
		if err != nil && !m.holdsTreeOf(ctx, commit) {
			return asDamage(err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return addSubmodules(ctx, dir, m.Local)
}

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
		// Git bars a stranger's repository from naming local submodules. This one is the user's own.
		clone = append(clone, "-c", "protocol.file.allow=always")
	}
	_, err := clone.run(ctx, "submodule", "--quiet", "update", "--init", "--recursive")
	return err
}

// holdsTreeOf reads every file of a commit, to tell a damaged mirror from a full disk.
func (m *Mirror) holdsTreeOf(ctx context.Context, commit types.CommitID) bool {
	return m.git.command(ctx, "archive", string(commit)).Run() == nil
}
