package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// owner is the user and the group of a file.
type owner struct{ user, group int }

// Reclaim makes a folder that a container has had safe to use on this machine. Everything in it comes to belong to this
// process's user, no file stays setuid or setgid, and pipes, sockets and devices are deleted. Symlinks stay, and are
// not followed. The container must be gone.
//
// The engine may be nil, for a worker that no longer has one. Without root, it then cannot take back other users' files.
func (e *Engine) Reclaim(ctx context.Context, dir string) error {
	err := reclaimTop(dir)
	if errors.Is(err, fs.ErrPermission) && e != nil && e.rootless && e.program == Podman {
		// The container's other users are subordinate IDs of this user, which it commands only in Podman's namespace.
		_, err = e.call(ctx, "unshare", "chown", "-R", "-h", "0:0", dir)
		if err == nil {
			err = reclaimTop(dir)
		}
	}
	if err != nil {
		return fmt.Errorf("take back the files in %s: %w", dir, err)
	}
	return nil
}

func reclaimTop(dir string) error {
	// A container can change the owner and the mode of the folder itself, but cannot replace it.
	if err := errors.Join(os.Lchown(dir, os.Getuid(), os.Getgid()), os.Chmod(dir, 0o755)); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return reclaimContents(root)
}

// reclaimContents works through open folders rather than paths, which can be longer than the system allows.
func reclaimContents(folder *os.Root) error {
	list, err := folder.Open(".")
	if err != nil {
		return err
	}
	names, err := list.Readdirnames(0)
	if err := errors.Join(err, list.Close()); err != nil {
		return err
	}
	for _, name := range names {
		if err := reclaimEntry(folder, name); err != nil {
			return err
		}
	}
	return nil
}

func reclaimEntry(folder *os.Root, name string) error {
	info, err := folder.Lstat(name)
	if err != nil {
		return err
	}
	mode := info.Mode()
	if mode.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		// Opening one of these could block, or reach a device. The folder may be read-only.
		_ = folder.Chmod(".", 0o755)
		return folder.Remove(name)
	}
	if own := (owner{os.Getuid(), os.Getgid()}); ownerOf(info) != own {
		if err := folder.Lchown(name, own.user, own.group); err != nil {
			return err
		}
	}
	if mode.IsRegular() && mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		return folder.Chmod(name, mode.Perm())
	}
	if !mode.IsDir() {
		return nil
	}
	if mode&0o500 != 0o500 {
		if err := folder.Chmod(name, mode.Perm()|0o700); err != nil {
			return err
		}
	}
	inner, err := folder.OpenRoot(name)
	if err != nil {
		return err
	}
	defer inner.Close()
	return reclaimContents(inner)
}
