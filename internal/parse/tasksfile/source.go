package tasksfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/scheduler/scheduler/internal/parse/glob"
)

// Source says where a tasks file is, and so where the files are that it includes.
type Source struct {
	// Name is what problems call the file, and tells its format.
	Name string
	// Tree is nil if the file can include no others.
	Tree Tree
	// Path is the file's path in Tree.
	Path string
	// folder is the root of a Tree on disk. Problems have it in front of an included file's path.
	folder string
}

func (s Source) nameOf(file string) string {
	if s.folder == "" {
		return file
	}
	return filepath.Join(s.folder, filepath.FromSlash(file))
}

// OnDisk returns the source of a tasks file that is not read from a commit. Its includes start at its own folder, or
// at the work tree's root if it is at one of Paths.
func OnDisk(name string) Source {
	source := Source{Name: name, Path: filepath.Base(name), folder: filepath.Dir(name)}
	for _, usual := range Paths() {
		if strings.HasSuffix("/"+filepath.ToSlash(filepath.Clean(name)), "/"+usual) {
			source.Path = usual
			source.folder = filepath.Join(name, strings.Repeat("../", 1+strings.Count(usual, "/")))
		}
	}
	source.Tree = diskTree(source.folder)
	return source
}

// diskTree is the Tree of the folder at a path. As in a commit, no symlink leads out of it.
type diskTree string

func (d diskTree) Read(file string) ([]byte, error) {
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Opening a named pipe would wait for ever.
	info, err := root.Stat(file)
	if errors.Is(err, syscall.ENOTDIR) || err == nil && !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	f, err := root.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxIncludedBytes+1))
}

func (d diskTree) Match(pattern string) (files []string, _ error) {
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	start := FixedFolder(pattern)
	list := glob.NewList([]string{pattern}, nil)
	searched := 0
	err = fs.WalkDir(root.FS(), start, func(file string, entry fs.DirEntry, err error) error {
		searched++
		switch {
		case file == start && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)):
			return nil
		case err != nil:
			return err
		case searched > MaxSearchedEntries || len(files) > MaxIncludedFiles:
			return ErrSearchTooLarge
		case entry.IsDir() && file != "." && (!list.MatchFolder(file) || isOutsideCommits(root, file)):
			return fs.SkipDir
		case !entry.IsDir() && glob.MatchPath(pattern, file):
			files = append(files, file)
		}
		return nil
	})
	return files, err
}

// isOutsideCommits reports whether a folder is git's own, another repository, or one that ignores all its files, as a
// data folder does.
func isOutsideCommits(root *os.Root, folder string) bool {
	_, err := root.Lstat(path.Join(folder, ".git"))
	if err == nil || path.Base(folder) == ".git" {
		return true
	}
	ignored, _ := root.ReadFile(path.Join(folder, ".gitignore")) // Most folders have none.
	return string(ignored) == "*\n"
}
