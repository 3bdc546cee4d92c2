package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// sharedFile holds a shared folder's format and, on a second line, the name of its store.
const sharedFile = "scheduler.shared"

// Share moves Blobs and Logs to a folder that all the instances of a store use. It has no lock, since only their leader writes there.
func (d *Dir) Share(path, store string) error {
	root, err := makeFolder(path)
	if err == nil {
		err = checkShared(root, store)
	}
	if err != nil {
		return fmt.Errorf("open the shared folder %s: %w", path, err)
	}
	d.files = root
	return nil
}

func checkShared(root, store string) error {
	mark := filepath.Join(root, sharedFile)
	text, err := os.ReadFile(mark)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 {
		if err := checkAbsent(filepath.Join(root, "blobs"), filepath.Join(root, "logs")); err != nil {
			return err
		}
		return os.WriteFile(mark, fmt.Appendf(nil, "%d\n%s\n", format, store), 0o600)
	} else if err != nil {
		return err
	}
	version, owner, _ := strings.Cut(string(text), "\n")
	if err := checkVersion(sharedFile, version); err != nil {
		return err
	} else if owner = strings.TrimSpace(owner); owner != store {
		return fmt.Errorf("it belongs to the store %s; give another folder or, if that store has moved, write %s in its %s", owner, store, sharedFile)
	}
	return nil
}
