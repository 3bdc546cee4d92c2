package repowatch

import (
	"context"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/source/repo"
)

// A misspelled entry of a task's paths would let an old pass stand for ever, so an entry that matches no file gets a warning.

// maxComparisons bounds the work of that check, as entries times files. The entries beyond it are not checked.
const maxComparisons = 20_000_000

// unmatchedPaths returns the warnings for the entries that match none of a repository's files.
func (f *TasksFile) unmatchedPaths(files []repo.ChangedPath) (warnings document.Problems) {
	entries := slices.Sorted(maps.Keys(f.pathWarnings))
	for _, entry := range entries[:min(len(entries), maxComparisons/(len(files)+1))] {
		if !selectsAny(glob.CompileList([]string{entry}), files) {
			warnings = append(warnings, f.pathWarnings[entry])
		}
	}
	return warnings
}

// UnmatchedPathsIn returns the warnings for the entries of paths that match no file in the work tree around a folder.
// Outside a work tree there are none.
func (f *TasksFile) UnmatchedPathsIn(ctx context.Context, dir string) document.Problems {
	if len(f.pathWarnings) == 0 {
		return nil
	}
	files, err := repo.ListWorkTree(ctx, dir)
	if err != nil {
		return nil
	}
	return f.unmatchedPaths(files)
}

// warnOfUnmatchedPaths checks the main branch's head, once for each version of its tasks file.
func (w *Watcher) warnOfUnmatchedPaths(ctx context.Context, snapshot *Snapshot) {
	file := w.newMainFile(snapshot)
	if file == nil || len(file.pathWarnings) == 0 {
		return
	}
	files, err := w.ListFiles(ctx, snapshot.Main())
	if err != nil {
		return // The commit's tasks report a mirror that cannot be read.
	}
	for _, warning := range file.unmatchedPaths(files) {
		w.options.Log.Warn(warning.String())
	}
}
