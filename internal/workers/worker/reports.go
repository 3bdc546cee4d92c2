package worker

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// findReports returns the regular files in the task's folder that match the request's reports, by their paths there.
func (r *run) findReports() map[string]fs.FileInfo {
	found := map[string]fs.FileInfo{}
	dir := os.DirFS(r.slot.taskDir())
	if r.contained != nil {
		// A symlink out of the folder would show the task this machine's files.
		root, err := os.OpenRoot(r.slot.taskDir())
		if err != nil {
			return found
		}
		defer root.Close()
		dir = root.FS()
	}
	for _, pattern := range r.request.Reports {
		// A bad pattern or an unreadable folder gives fewer files, and the service warns of a missing report.
		names, _ := doublestar.Glob(dir, pattern, doublestar.WithNoFollow())
		for _, name := range names {
			if info, err := fs.Stat(dir, name); err == nil && info.Mode().IsRegular() {
				found[name] = info
			}
		}
	}
	return found
}

// noteOldReports remembers the reports that the inputs or a cache have brought along, so that they are not taken for
// this run's. It does not delete them, because a wide pattern can match a file that the command needs.
//
// A file's time only moves every few milliseconds, so a quick command could write a report without changing it. The time
// is therefore set back by a hair first.
func (r *run) noteOldReports() {
	if len(r.request.Reports) == 0 {
		return
	}
	for name, info := range r.findReports() {
		// If this fails, the worst outcome is a warning that a report is missing.
		_ = os.Chtimes(filepath.Join(r.slot.taskDir(), name), time.Time{}, info.ModTime().Add(-time.Microsecond))
	}
	r.oldReports = r.findReports()
}

// addReports adds the reports that the command has written to its outputs, under types.ReportsFolder.
func (r *run) addReports(outputs types.Digest) (types.Digest, error) {
	if len(r.request.Reports) == 0 {
		return outputs, nil
	}
	files := map[string]types.Digest{}
	for name, info := range r.findReports() {
		if old := r.oldReports[name]; old != nil && old.ModTime().Equal(info.ModTime()) {
			continue
		}
		digest, err := r.putFile(name, info.Size())
		if err != nil {
			return outputs, fmt.Errorf("keep the report %q: %w", name, err)
		}
		files[path.Join(types.ReportsFolder, name)] = digest
	}
	if len(files) == 0 {
		return outputs, nil
	}
	reports, err := r.putTree(files)
	if err != nil {
		return outputs, err
	}
	return r.Store.Overlay(outputs, reports)
}

func (r *run) putFile(name string, size int64) (types.Digest, error) {
	file, err := os.Open(filepath.Join(r.slot.taskDir(), name))
	if err != nil {
		return types.Digest{}, err
	}
	defer file.Close()
	return r.Store.Put(file, size)
}

// putTree stores the folders that hold some stored files, which are given by their paths.
func (r *run) putTree(files map[string]types.Digest) (types.Digest, error) {
	folder, below := cas.Folder{}, map[string]map[string]types.Digest{}
	for name, digest := range files {
		first, rest, isBelow := strings.Cut(name, "/")
		switch {
		case !isBelow:
			folder[name] = cas.Entry{Kind: cas.File, Digest: digest}
		case below[first] == nil:
			below[first] = map[string]types.Digest{rest: digest}
		default:
			below[first][rest] = digest
		}
	}
	for name, subfiles := range below {
		digest, err := r.putTree(subfiles)
		if err != nil {
			return types.Digest{}, err
		}
		folder[name] = cas.Entry{Kind: cas.Directory, Digest: digest}
	}
	return r.Store.PutFolder(folder)
}
