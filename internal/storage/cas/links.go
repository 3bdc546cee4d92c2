package cas

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// TaskFolder describes the folder in which a task has run.
type TaskFolder struct {
	// Dir is the folder's absolute path.
	Dir string
	// IsInput reports whether the task was given something at a relative path. Its dependants are expected to have
	// that too, so a relative link to it stays a link.
	IsInput func(path string) bool
	// Confined is set for a task that could not read this machine's files, as in a container. No output's path may then
	// pass through a symlink that leads out of the folder, because the task would get at those files through us.
	Confined bool
}

// checkConfined returns an error if the task is confined, and the way to one of its outputs leaves its folder.
func (t TaskFolder) checkConfined(output string) error {
	if !t.Confined {
		return nil
	}
	_, err := statInside(t.Dir, filepath.Dir(output))
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return fmt.Errorf("the output %q lies behind a symlink that is absolute or leads out of the task's folder: %w", output, err)
}

// statInside is os.Stat for a relative path, no step of which may leave dir. It is not enough that the path ends inside,
// because another task could turn a link on the way to somewhere else after we have looked.
func statInside(dir, path string) (fs.FileInfo, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.Stat(path)
}

// linkResolver decides what becomes of the symlinks among a task's outputs. A "real" path has no symlinks in it.
type linkResolver struct {
	task    TaskFolder
	root    string
	outputs []string

	// realRoot, realTaskDir and places are set at the first symlink, since most outputs have none.
	realRoot, realTaskDir string
	// places maps the real path of each output, and of each target that is copied, to its path in the tree. A second
	// link to a copied target leads to that copy, which also ends any cycle of links.
	places map[string]string
}

// resolve takes a link's path on disk, its path in the tree, and its target. It returns the target that the link
// gets in the tree or, with mustCopy set, the path of what takes the link's place.
func (l *linkResolver) resolve(path, at, target string) (_ string, mustCopy bool) {
	if l.places == nil {
		l.findPlaces()
	}
	written := filepath.Clean(target)
	if !filepath.IsAbs(target) {
		dir := realPath(filepath.Dir(path))
		written = filepath.Join(dir, target)
		if l.worksUnchanged(dir, written, at, target) {
			return target, false
		}
	}
	final, err := filepath.EvalSymlinks(path)
	dangles := err != nil
	if dangles {
		final = realPath(written)
	}
	if place, found := l.placeOf(final); found {
		return linkTo(place, at), false
	}
	inTask, found := below(l.realTaskDir, final)
	switch {
	case found && (dangles || inTask == "."):
		return linkTo(inTask, at), false
	case found:
		l.places[final] = at
		return final, true
	}
	if _, passesTask := below(l.realTaskDir, realPath(filepath.Dir(written))); passesTask {
		return final, false // The link leads out of the task's folder through another link there.
	}
	return target, false
}

func (l *linkResolver) findPlaces() {
	l.realRoot, l.realTaskDir = realPath(l.root), realPath(l.task.Dir)
	l.places = map[string]string{}
	for _, at := range l.outputs {
		path := filepath.Join(l.realRoot, at)
		l.places[filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))] = filepath.Clean(at)
	}
}

// worksUnchanged reports whether a relative link can stay as it is. The link is in the real folder dir, and its target
// names the path written.
func (l *linkResolver) worksUnchanged(dir, written, at, target string) bool {
	inTree := filepath.Join(filepath.Dir(at), target)
	if place, found := l.placeOf(written); found {
		return place == inTree
	}
	if dir != filepath.Join(l.realRoot, filepath.Dir(at)) {
		return false // The link is in a folder that has another place in the tree.
	}
	if inTask, found := below(l.realTaskDir, written); !found || l.task.IsInput(inTask) {
		return true
	}
	// A link that dangles here may be meant for something that a dependant has.
	_, err := os.Stat(written)
	return err != nil
}

// placeOf returns where the tree has what is at a real path.
func (l *linkResolver) placeOf(path string) (string, bool) {
	for outer := path; outer != filepath.Dir(outer); outer = filepath.Dir(outer) {
		if place, found := l.places[outer]; found {
			return filepath.Join(place, path[len(outer):]), true
		}
	}
	return "", false
}

// linkTo returns the target with which a link at one path of a tree leads to another.
func linkTo(place, at string) string {
	target, _ := filepath.Rel(filepath.Dir(at), place) // This cannot fail for two paths in one tree.
	return filepath.ToSlash(target)
}

// below returns a path relative to dir, and whether it is dir or lies in it.
func below(dir, path string) (string, bool) {
	relative, err := filepath.Rel(dir, path)
	return relative, err == nil && filepath.IsLocal(relative)
}

// realPath resolves the symlinks in as much of a clean, absolute path as exists.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if path == filepath.Dir(path) {
		return path
	}
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}
