package repo

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

// Checkout makes a real git checkout of a trusted commit in an empty folder, with history, tags, submodules and the
// files that are kept in Git LFS. The checkout borrows the mirror's objects and never writes to them. Its remote is the
// origin rather than the mirror.
func (m *Mirror) Checkout(ctx context.Context, commit types.CommitID, dir string) error {
	return m.CheckoutFor(ctx, &types.TaskRequest{Checkout: &types.RepoState{Repo: m.Name, Commit: commit}}, dir)
}

// CheckoutFor is Checkout for a task, whose commit may be untrusted.
func (m *Mirror) CheckoutFor(ctx context.Context, request *types.TaskRequest, dir string) error {
	commit := request.Checkout.Commit
	c := &checkout{dir: dir, forImage: request.Image != "", finder: partFinder{externals: m.Externals(), origin: m.Origin, skipLFS: skipsLFS(), noNetwork: request.NoNetwork}}
	err := m.readCommit(ctx, commit, func() error {
		if _, err := m.lookups.queryExisting(string(commit), nil); err != nil {
			return err
		}
		c.size = treeSize{}
		err := m.loans.lend(ctx, commit, dir, func() error { return c.cloneAt(ctx, m.dir, m.URL(), commit, dir) })
		if err != nil && !canReadTree(ctx, m.git, commit) {
			return asDamage(err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.complete(ctx, func() error {
		return c.addFound(ctx, func() error { return c.finder.addRepository(ctx, m.dir, m.URL(), *request.Checkout) })
	})
}

// Dissociate gives a checkout its own copy of the objects that it borrows, so that it works where nothing but its
// folder can be seen, as in a container. Its submodules have their own already.
func Dissociate(ctx context.Context, dir string) error {
	alternates := alternatesFile(filepath.Join(dir, ".git"))
	if _, err := os.Stat(alternates); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// The window of zero keeps the deltas that exist, and spends no time on a search for more.
	if _, err := gitIn(dir).run(ctx, "repack", "-a", "-d", "-q", "-n", "--window=0"); err != nil {
		return err
	}
	return os.Remove(alternates)
}

// alternatesFile lists the folders from which a repository borrows objects.
func alternatesFile(gitDir string) string {
	return filepath.Join(gitDir, "objects", "info", "alternates")
}

// checkout is the state of one checkout while it is being made.
type checkout struct {
	dir string
	// forImage is set if the task's git may be that of a container image.
	forImage bool
	// finder fetches parts on this machine.
	finder partFinder
	// size is that of the files which have been checked out so far. The limits cover all submodules together.
	size treeSize
	// clones holds the folders of the submodules so far.
	clones []string
}

// cloneAt replaces dir by a clone that shares the objects of a bare repository, and checks out a commit there.
func (c *checkout) cloneAt(ctx context.Context, bare, origin string, commit types.CommitID, dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	_, err := git{}.run(ctx, "clone", "--quiet", "--shared", "--no-checkout", "--template=", "--origin=origin", "--", bare, dir)
	if err == nil {
		_, err = gitIn(dir).run(ctx, "remote", "set-url", "--", "origin", origin)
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

// complete calls addParts if the repository's own clone lacks something, and then tells git of the submodules.
func (c *checkout) complete(ctx context.Context, addParts func() error) error {
	if !hasSubmodulesFile(c.dir) {
		if c.finder.skipLFS {
			return nil
		}
		if pointers, err := pointersIn(ctx, c.dir); err != nil || len(pointers) == 0 {
			return err
		}
	}
	if err := addParts(); err != nil {
		return err
	}
	for _, dir := range append([]string{c.dir}, c.clones...) {
		if !hasSubmodulesFile(dir) {
			continue
		}
		if _, err := gitIn(dir).run(ctx, "submodule", "--quiet", "init"); err != nil {
			return err
		}
	}
	if len(c.clones) == 0 {
		return nil
	}
	// This moves each submodule's .git to where git keeps it, and leaves a relative link.
	_, err := gitIn(c.dir).run(ctx, "submodule", "--quiet", "absorbgitdirs")
	return err
}

func hasSubmodulesFile(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, submodulesFile))
	return err == nil
}

// addFound calls find, which uses the checkout's finder, and adds the parts that it has found.
func (c *checkout) addFound(ctx context.Context, find func() error) error {
	before := len(c.finder.parts)
	if err := find(); err != nil {
		return err
	}
	for _, part := range c.finder.parts[before:] {
		err := c.cloneSubmodule(ctx, part)
		c.finder.externals.discardIfUnreadable(ctx, part, err)
		if err == nil {
			err = c.placeLFSFiles(ctx, part.LFSFiles, c.folderOf(part))
		}
		if err != nil {
			return part.explain(err)
		}
	}
	return nil
}

func (c *checkout) folderOf(part Part) string { return filepath.Join(c.dir, part.Path) }

// cloneSubmodule checks out a part from its bare repository, unless it is the repository itself. The clone gets objects
// of its own, so that the cache can be swept while the task runs.
func (c *checkout) cloneSubmodule(ctx context.Context, part Part) error {
	if part.Path == "" {
		return nil
	}
	dir := c.folderOf(part)
	// On a file system that ignores case, a link in the commit can take the place of a submodule's folder.
	realRoot, rootErr := filepath.EvalSymlinks(c.dir)
	realDir, dirErr := filepath.EvalSymlinks(dir)
	entries, readErr := os.ReadDir(dir)
	if errors.Join(rootErr, dirErr, readErr) != nil || !filepath.IsLocal(part.Path) || len(entries) > 0 || !strings.EqualFold(realDir, filepath.Join(realRoot, part.Path)) {
		return errors.New("another file of the commit has taken the place of its folder")
	}
	if err := c.cloneAt(ctx, part.bare, part.URL, part.Commit, dir); err != nil {
		return err
	}
	c.clones = append(c.clones, dir)
	return Dissociate(ctx, dir)
}

// canReadTree reads every file of a commit. After a checkout has failed, that tells a damaged mirror from another
// cause, such as a full disk. A commit that is over the limits is not read, and counts as readable.
func canReadTree(ctx context.Context, g git, commit types.CommitID) bool {
	if _, err := measureCommit(ctx, g, commit); err != nil {
		return retry.IsPermanent(err)
	}
	return g.withoutLFS().command(ctx, "archive", string(commit)).Run() == nil
}
