package repo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// A file that is kept in Git LFS is committed as a pointer, which is a short text that begins in this way.
	lfsPointerPrefix   = "version https://git-lfs.github.com/spec/"
	maxLFSPointerBytes = 1024
	// skipLFSVariable is the variable with which users tell Git LFS to leave pointers as they are.
	skipLFSVariable = "GIT_LFS_SKIP_SMUDGE"
)

// withoutLFS returns a git that leaves the pointers of Git LFS as they are, even if the user has set up its filter.
// Otherwise an LFS server that is down would fail a checkout in the same way as a damaged mirror.
func (g git) withoutLFS() git {
	return g.with("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.clean=", "filter.lfs.required=false")
}

// fetchLFSFiles replaces the pointers in a checkout by the files that they stand for. It fails if it cannot, because
// a task that got a pointer in place of its data might pass without testing anything.
func fetchLFSFiles(ctx context.Context, dir string) error {
	if slices.Contains([]string{"1", "true", "on", "yes", "t"}, strings.ToLower(os.Getenv(skipLFSVariable))) {
		return nil
	}
	clone := gitIn(dir)
	listing, err := clone.run(ctx, "ls-files", "-z", "--", ":(attr:filter=lfs)")
	if err != nil || listing == "" {
		return err
	}
	paths := strings.Split(listing, "\x00")
	first := slices.IndexFunc(paths, func(path string) bool { return isLFSPointer(filepath.Join(dir, path)) })
	if first < 0 {
		return nil
	}
	advice := "install git-lfs on this machine"
	_, err = clone.run(ctx, "lfs", "version")
	if err == nil {
		// This sets up the filter in the checkout alone, so that the task's git does not see the files as changed.
		_, err = clone.run(ctx, "lfs", "install", "--local", "--skip-repo", "--force")
	}
	if err == nil {
		advice = `make "git lfs pull" work on this machine without a prompt`
		_, err = clone.run(ctx, "lfs", "pull")
	}
	if err != nil {
		return fmt.Errorf("files such as %q are kept in Git LFS; %s, or set %s=1 there to give tasks the pointers: %w", paths[first], advice, skipLFSVariable, err)
	}
	return nil
}

func isLFSPointer(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxLFSPointerBytes {
		return false
	}
	content, err := os.ReadFile(path)
	return err == nil && strings.HasPrefix(string(content), lfsPointerPrefix)
}
