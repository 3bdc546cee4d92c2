package datadir

import (
	"fmt"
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
		err = CheckShared(root, store)
	}
	if mark := filepath.Join(root, sharedFile); err == nil && isBlank(os.ReadFile(mark)) {
		err = os.WriteFile(mark, fmt.Appendf(nil, "%d\n%s\n", format, store), 0o600)
	}
	if err != nil {
		return fmt.Errorf("open the shared folder %s: %w", path, err)
	}
	d.files = root
	return nil
}

// CheckShared says why Share would refuse a folder, and changes nothing.
func CheckShared(root, store string) error {
	text, err := os.ReadFile(filepath.Join(root, sharedFile))
	if isBlank(text, err) {
		return checkAbsent(filepath.Join(root, "blobs"), filepath.Join(root, "logs"))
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
