package repo

import (
	"context"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// ListFiles returns all files of a commit, as if it had added them.
func (m *Mirror) ListFiles(ctx context.Context, commit types.CommitID) ([]ChangedPath, error) {
	return listFiles(ctx, m.git, "ls-tree", "-r", "-z", string(commit))
}

// ListWorkTree is ListFiles for the files that git tracks in the work tree around a folder.
func ListWorkTree(ctx context.Context, dir string) ([]ChangedPath, error) {
	return listFiles(ctx, gitIn(dir), "ls-files", "--stage", "--full-name", "-z", "--", ":/")
}

// listFiles runs a command whose entries begin with a mode, and have the path after a tab.
func listFiles(ctx context.Context, g git, args ...string) (files []ChangedPath, _ error) {
	const submoduleMode = "160000"
	listing, err := g.run(ctx, args...)
	for entry := range strings.SplitSeq(listing, "\x00") {
		if _, path, found := strings.Cut(entry, "\t"); found {
			files = append(files, ChangedPath{Path: path, IsSubmodule: strings.HasPrefix(entry, submoduleMode)})
		}
	}
	return files, err
}
