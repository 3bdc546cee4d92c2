package repo

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/storage/cas"
)

// These limit the files that one task takes from a commit. Git stores equal folders only once, so a commit of a dozen
// objects can stand for billions of files.
const (
	maxTreeEntries = 2_000_000
	// maxTreePathBytes limits the sum of the lengths of all paths, which git holds in memory during a checkout.
	maxTreePathBytes = 512 << 20
	maxTreeDepth     = 256
)

// treeSize says what a tree expands to. A folder that appears at several paths counts once for each.
type treeSize struct {
	// entries counts the files, links and folders.
	entries   int64
	pathBytes int64
	// depth is the number of levels of folders below the tree.
	depth int
}

func (s *treeSize) add(other treeSize) {
	s.entries += other.entries
	s.pathBytes += other.pathBytes
	s.depth = max(s.depth, other.depth)
}

// check returns a permanent error if the size is over a limit.
func (s treeSize) check() error {
	switch {
	case s.entries > maxTreeEntries:
		return retry.Permanent(fmt.Errorf("the commit has more than the limit of %d files and folders for one task", maxTreeEntries))
	case s.pathBytes > maxTreePathBytes:
		return retry.Permanent(fmt.Errorf("the paths of the commit's files add up to more than the limit of %d MiB", maxTreePathBytes>>20))
	case s.depth > maxTreeDepth:
		return retry.Permanent(fmt.Errorf("the commit has folders nested more than %d deep", maxTreeDepth))
	}
	return nil
}

// treeSizer measures git trees without expanding them: it reads each distinct tree once. It is not safe for
// concurrent use.
type treeSizer struct {
	objects *catFile
	// sizes holds the trees that have been found to be within the limits.
	sizes map[ObjectID]treeSize
}

func newTreeSizer(objects *catFile) *treeSizer {
	return &treeSizer{objects: objects, sizes: map[ObjectID]treeSize{}}
}

// measure returns the size of a tree that lies depth levels down. It stops with an error as soon as a limit is passed,
// so the sums cannot overflow.
func (s *treeSizer) measure(ctx context.Context, tree ObjectID, depth int) (treeSize, error) {
	size, known := s.sizes[tree]
	if known || ctx.Err() != nil {
		return size, ctx.Err()
	}
	if err := (treeSize{depth: depth}).check(); err != nil {
		return size, err
	}
	entries, err := listTree(s.objects, tree)
	if err != nil {
		return size, err
	}
	for _, entry := range entries {
		var below treeSize
		if entry.kind == cas.Directory {
			below, err = s.measure(ctx, entry.id, depth+1)
			if err != nil {
				return size, err
			}
			below.depth++
		}
		// The entry's name is part of its own path, and of every path below it.
		below.entries++
		below.pathBytes += below.entries * int64(len(entry.name)+1)
		size.add(below)
		if err := size.check(); err != nil {
			return size, err
		}
	}
	s.sizes[tree] = size
	return size, nil
}

// checkPaths returns an error if what lies at some paths below a folder is over the limits. The rest of the folder is
// not counted, so a task can take a small part of a commit of any size.
func (s *treeSizer) checkPaths(ctx context.Context, folder []treeEntry, paths []string) error {
	var total treeSize
	counted := map[string]bool{}
	// A folder is shorter than the paths below it, so it comes first, and those are then skipped.
	for _, path := range slices.SortedFunc(slices.Values(paths), func(a, b string) int { return len(a) - len(b) }) {
		if isAtOrBelow(path, counted) {
			continue
		}
		counted[path] = true
		tree, err := s.findTree(folder, strings.Split(path, "/"))
		if err != nil {
			return err
		}
		size, err := s.measure(ctx, tree, 0)
		if err != nil {
			return err
		}
		total.add(size)
		if err := total.check(); err != nil {
			return err
		}
	}
	return nil
}

func isAtOrBelow(path string, folders map[string]bool) bool {
	for i := range len(path) {
		if path[i] == '/' && folders[path[:i]] {
			return true
		}
	}
	return folders[path]
}

// findTree returns the tree that some names lead to from a folder, or "" if they lead to a file or to nothing.
func (s *treeSizer) findTree(folder []treeEntry, names []string) (ObjectID, error) {
	// A malformed tree may have a name twice. The last entry is then the one that a task gets.
	var found treeEntry
	for _, entry := range folder {
		if entry.name == names[0] {
			found = entry
		}
	}
	switch {
	case found.kind != cas.Directory:
		return "", nil
	case len(names) == 1:
		return found.id, nil
	}
	below, err := listTree(s.objects, found.id)
	if err != nil {
		return "", err
	}
	return s.findTree(below, names[1:])
}
