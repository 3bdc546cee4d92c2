package repo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

const (
	// A file that is kept in Git LFS is committed as a pointer, which is a short text that begins in this way.
	lfsPointerPrefix   = "version https://git-lfs.github.com/spec/"
	maxLFSPointerBytes = 1024
	// skipLFSVariable is the variable with which users tell Git LFS to leave pointers as they are.
	skipLFSVariable = "GIT_LFS_SKIP_SMUDGE"
	// lfsPaths selects, for git, the files whose attributes give them to Git LFS.
	lfsPaths = ":(attr:filter=lfs)"
)

// withoutLFS returns a git that leaves the pointers of Git LFS as they are, even if the user has set up its filter.
// Otherwise an LFS server that is down would fail a checkout in the same way as a damaged mirror.
func (g git) withoutLFS() git {
	return g.with("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.clean=", "filter.lfs.required=false")
}

// skipsLFS reports whether the tasks on this machine get pointers in place of the files.
func skipsLFS() bool {
	return slices.Contains([]string{"1", "true", "on", "yes", "t"}, strings.ToLower(os.Getenv(skipLFSVariable)))
}

// pointersIn returns the paths of the pointers in a checkout.
func pointersIn(ctx context.Context, dir string) ([]string, error) {
	listing, err := gitIn(dir).run(ctx, "ls-files", "-z", "--", lfsPaths)
	return slices.DeleteFunc(strings.Split(listing, "\x00"), func(path string) bool { return !isLFSPointer(filepath.Join(dir, path)) }), err
}

// placeLFSFiles replaces pointers in a checkout by a tree of files, so that the task's git does not see them as changed.
func (c *checkout) placeLFSFiles(ctx context.Context, files types.Digest, dir string) error {
	if files.IsEmpty() {
		return nil
	}
	paths, err := pointersIn(ctx, dir)
	if err != nil {
		return err
	}
	if err := c.finder.externals.Store.Materialize(ctx, files, dir); err != nil {
		return fmt.Errorf("lay out the files of Git LFS: %w", err)
	}
	clone, update := gitIn(dir), []string{"update-index"}
	// The filter is set up in the checkout alone. It would make git fail in an image without Git LFS, so there, as on a
	// machine without it, git is only told not to look at the files.
	hasFilter := false
	if !c.forImage {
		_, err := clone.run(ctx, "lfs", "install", "--local", "--skip-repo", "--force")
		hasFilter = err == nil
	}
	if !hasFilter {
		update = append(update, "--assume-unchanged")
	}
	_, err = clone.runWithInput(ctx, strings.NewReader(strings.Join(paths, "\x00")), append(update, "-z", "--stdin")...)
	return err
}

func isLFSPointer(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxLFSPointerBytes {
		return false
	}
	content, err := os.ReadFile(path)
	return err == nil && strings.HasPrefix(string(content), lfsPointerPrefix)
}
