package repo

import (
	"context"
	"errors"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// FolderEntry is a file, a symlink or a folder in a commit.
type FolderEntry struct {
	Name string
	// Folder is the ID of a folder, and empty for anything else.
	Folder ObjectID
}

// FindFolder returns the ID of the folder at a path in a commit, or "" if there is none. The root has the path ".". It
// follows symlinks that stay inside the tree.
func (m *Mirror) FindFolder(ctx context.Context, commit types.CommitID, path string) (id ObjectID, err error) {
	if path == "." {
		path = ""
	}
	err = m.readCommit(ctx, commit, func() error {
		found, err := m.lookups.query(string(commit)+":"+path, nil)
		if errors.Is(err, errNoObject) {
			// Git gives the same answer if the whole commit is missing, which is damage.
			_, err = m.lookups.queryExisting(string(commit)+"^{tree}", nil)
		} else if found.kind == "tree" {
			id = found.id
		}
		return err
	})
	return id, err
}

// ListFolder returns the entries of a folder, without its submodules.
func (m *Mirror) ListFolder(ctx context.Context, folder ObjectID) (entries []FolderEntry, err error) {
	var all []treeEntry
	err = m.withRepair(ctx, func() (err error) {
		all, err = listTree(m.objects, folder)
		return err
	})
	for _, entry := range all {
		switch {
		case entry.kind != cas.Directory:
			entries = append(entries, FolderEntry{Name: entry.name})
		case entry.id != "":
			entries = append(entries, FolderEntry{Name: entry.name, Folder: entry.id})
		}
	}
	return entries, err
}
