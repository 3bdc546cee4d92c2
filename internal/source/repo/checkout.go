package repo

import (
	"context"
	"os"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

// Checkout makes a real git checkout of a commit in an empty folder, with history, tags, submodules and the files
// that are kept in Git LFS. The checkout borrows the mirror's objects and never writes to them. Its remote is the
// origin rather than the mirror.
func (m *Mirror) Checkout(ctx context.Context, commit types.CommitID, dir string) error {
	c := &checkout{localOrigin: m.Local}
	err := m.readCommit(ctx, commit, func() error {
		if _, err := m.lookups.queryExisting(string(commit), nil); err != nil {
			return err
		}
		err := c.cloneAt(ctx, m.dir, m.Name, commit, dir)
		if err != nil && !m.canReadTree(ctx, commit) {
			return asDamage(err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.complete(ctx, dir)
}

// checkout is the state of one checkout while it is being made.
type checkout struct {
	// localOrigin is set if the origin is a path on this machine.
	localOrigin bool
	// size is that of the files which have been checked out so far. The limits cover all submodules together.
	size treeSize
}

// cloneAt replaces dir by a clone that shares the objects of a bare repository, and checks out a commit there.
func (c *checkout) cloneAt(ctx context.Context, bare string, origin types.Repo, commit types.CommitID, dir string) error {
	c.size = treeSize{}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	_, err := git{}.run(ctx, "clone", "--quiet", "--shared", "--no-checkout", "--template=", "--origin=origin", "--", bare, dir)
	if err == nil {
		_, err = gitIn(dir).run(ctx, "remote", "set-url", "--", "origin", string(origin))
	}
	if err != nil {
		return err
	}
	return c.writeFiles(ctx, dir, commit)
}

// writeFiles checks out a commit in a clone that has no files yet, unless the commit is over the limits.
func (c *checkout) writeFiles(ctx context.Context, dir string, commit types.CommitID) error {
	size, err := measureCommit(ctx, gitIn(dir), commit)
	if err != nil {
		return err
	}
	c.size.add(size)
	if err := c.size.check(); err != nil {
		return err
	}
	_, err = gitIn(dir).withoutLFS().run(ctx, "checkout", "--quiet", "--force", "--no-recurse-submodules", "--detach", string(commit))
	return err
}

func measureCommit(ctx context.Context, clone git, commit types.CommitID) (treeSize, error) {
	objects := &catFile{git: clone, mode: "--batch"}
	defer objects.stop()
	tree, err := objects.queryExisting(string(commit)+"^{tree}", skipContent)
	if err != nil {
		return treeSize{}, err
	}
	return newTreeSizer(objects).measure(ctx, tree.id, 0)
}

// complete adds the files that come from elsewhere than the mirror: those in Git LFS, and those of submodules.
func (c *checkout) complete(ctx context.Context, dir string) error {
	if err := fetchLFSFiles(ctx, dir); err != nil {
		return err
	}
	return c.addSubmodules(ctx, dir)
}

// canReadTree reads every file of a commit. After a checkout has failed, that tells a damaged mirror from another
// cause, such as a full disk. A commit that is over the limits is not read, and counts as readable.
func (m *Mirror) canReadTree(ctx context.Context, commit types.CommitID) bool {
	if _, err := measureCommit(ctx, m.git, commit); err != nil {
		return retry.IsPermanent(err)
	}
	return m.git.withoutLFS().command(ctx, "archive", string(commit)).Run() == nil
}
