package repo

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// A commit holds only pointers to the files that are kept in Git LFS, and a mirror has none of those files to push.
// That is no loss for a change on one of the origin's branches, whose files were pushed with it. But those of a change
// from a fork may be in that fork alone, so this file makes sure that the origin serves them before the change lands.

var lfsObjectName = regexp.MustCompile(`\b[0-9a-f]{64}\b`)

// lfsObjection says why a commit must not be pushed, or returns "".
func (m *Mirror) lfsObjection(ctx context.Context, update Update) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	scratch, err := os.MkdirTemp(m.dir, "lfs-check")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	pointers, err := m.foreignPointers(ctx, update)
	if err == nil && len(pointers) > 0 {
		err = m.dropOutsideLFS(ctx, pointers, update.To, scratch)
	}
	if err != nil || len(pointers) == 0 {
		return "", err
	}
	example := slices.Min(slices.Collect(maps.Keys(pointers)))
	if _, err := m.git.run(ctx, "lfs", "version"); err != nil {
		return fmt.Sprintf("files such as %q are kept in Git LFS; install git-lfs on the service's machine, so that it can see whether the repository has them", example), nil
	}
	err = m.fetchPointed(ctx, pointers, scratch)
	// Git LFS names an object that the server lacks. Any other failure says nothing about the change.
	if err != nil && lfsObjectName.MatchString(err.Error()) {
		return fmt.Sprintf("the repository lacks the content of files in Git LFS, such as %q; send it there with \"git lfs push\"", example), nil
	}
	return "", err
}

// foreignPointers returns, by path, the files that look like pointers in those commits of a push that come from no
// branch of the origin.
func (m *Mirror) foreignPointers(ctx context.Context, update Update) (map[string]ObjectID, error) {
	var revisions strings.Builder
	seen := map[types.CommitID]bool{update.From: true}
	for open := []types.CommitID{update.To}; len(open) > 0; open = open[1:] {
		commit := open[0]
		if seen[commit] {
			continue
		}
		seen[commit] = true
		if from := m.recipes.of(commit); from != nil {
			onto, other := from.sources()
			open = append(open, onto, other)
		} else if m.Has(commit) {
			fmt.Fprintln(&revisions, commit)
		}
	}
	if update.From != "" && m.Has(update.From) {
		fmt.Fprintf(&revisions, "^%s\n", update.From)
	}
	listing, err := m.git.runWithInput(ctx, strings.NewReader(revisions.String()),
		"rev-list", "--objects", fmt.Sprint("--filter=blob:limit=", maxLFSPointerBytes), "--stdin", "--not", "--branches")
	if err != nil {
		return nil, err
	}
	pointers := map[string]ObjectID{}
	for line := range strings.SplitSeq(listing, "\n") {
		// The newest version of a path comes first.
		id, path, _ := strings.Cut(line, " ")
		if path == "" || pointers[path] != "" {
			continue
		}
		start, err := m.objects.content(id, int64(len(lfsPointerPrefix)))
		if err != nil {
			return nil, err
		}
		if string(start) == lfsPointerPrefix {
			pointers[path] = ObjectID(id)
		}
	}
	return pointers, nil
}

// dropOutsideLFS drops the paths that a commit's attributes do not give to Git LFS, such as an example in a manual.
func (m *Mirror) dropOutsideLFS(ctx context.Context, pointers map[string]ObjectID, commit types.CommitID, scratch string) error {
	indexed := m.git.withVariables("GIT_INDEX_FILE=" + filepath.Join(scratch, "index"))
	if _, err := indexed.run(ctx, "read-tree", string(commit)); err != nil {
		return err
	}
	paths := strings.Join(slices.Collect(maps.Keys(pointers)), "\x00") + "\x00"
	out, err := indexed.runWithInput(ctx, strings.NewReader(paths), "check-attr", "--cached", "-z", "--stdin", "filter")
	// Each answer is a path, the attribute's name, and its value.
	for answer := range slices.Chunk(strings.Split(out, "\x00"), 3) {
		if len(answer) == 3 && answer[2] != "lfs" {
			delete(pointers, answer[0])
		}
	}
	return err
}

// fetchPointed downloads what some pointers stand for. Git LFS fetches by commit, so they get a commit of their own.
func (m *Mirror) fetchPointed(ctx context.Context, pointers map[string]ObjectID, scratch string) error {
	var entries strings.Builder
	for _, id := range slices.Compact(slices.Sorted(maps.Values(pointers))) {
		fmt.Fprintf(&entries, "100644 blob %s\t%[1]s\n", id)
	}
	tree, err := m.git.runWithInput(ctx, strings.NewReader(entries.String()), "mktree")
	if err != nil {
		return err
	}
	commit, err := m.commitWriter().scaffold(ctx, ObjectID(tree))
	if err != nil {
		return err
	}
	address := m.address
	if m.Local {
		address = "file://" + address
	}
	// The files go into a clone that is thrown away. Its HEAD is the origin's, so no change can name another LFS server.
	clone := filepath.Join(scratch, "clone")
	if _, err := (git{}).run(ctx, "clone", "--quiet", "--bare", "--shared", "--template=", "--", m.dir, clone); err != nil {
		return err
	}
	fetcher := m.login.in(gitOfBare(clone)).with("lfs.fetchinclude=", "lfs.fetchexclude=")
	_, err = fetcher.run(ctx, "lfs", "fetch", address, string(commit))
	return err
}
