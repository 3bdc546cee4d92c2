package repo

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/scheduler/scheduler/types"
)

// maxLinks is how many symbolic links are followed in one path, so that a cycle of them ends.
const maxLinks = 40

// Await returns the origin for a path at which there is no usable repository yet, such as one on a disk that is not
// mounted. Its mirror reports an error until there is one.
//
// Records and the mirror are found by the origin's name, so it gets the name that Locate would give a repository there.
func Await(path string) (Origin, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return Origin{}, err
	}
	dir := resolveLinks(absolute, maxLinks)
	return Origin{Name: types.Repo(dir), Local: true, address: dir, awaited: true}, nil
}

// resolveLinks is filepath.EvalSymlinks for an absolute path that need not exist.
func resolveLinks(path string, linksLeft int) string {
	if filepath.Dir(path) == path {
		return path
	}
	parent := resolveLinks(filepath.Dir(path), linksLeft)
	path = filepath.Join(parent, filepath.Base(path))
	target, err := os.Readlink(path)
	if err != nil || linksLeft == 0 {
		return path
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(parent, target)
	}
	return resolveLinks(filepath.Clean(target), linksLeft-1)
}

// checkAwaited makes the checks that an origin from Await has not passed yet.
func (o Origin) checkAwaited(ctx context.Context) error {
	if !o.awaited {
		return nil
	}
	if _, err := os.Stat(o.address); err != nil {
		return fmt.Errorf("find the repository: %w", err)
	}
	return o.CheckWhole(ctx)
}
