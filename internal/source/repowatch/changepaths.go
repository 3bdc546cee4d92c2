package repowatch

import (
	"context"
	"strings"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// ForChange returns the tasks file of a state's tested commit as the state's jobs use it. For a change, the jobs lack the
// tasks whose paths the change as a whole leaves untouched. The file may be nil.
//
// If git cannot tell what the change touches, the file is returned as it is, so that all tasks run.
func (w *Watcher) ForChange(ctx context.Context, state types.RepoState, file *spec.File) *spec.File {
	// A revert is tried to see it mend a task, so that task must run.
	isRevert := strings.HasPrefix(string(state.Patch.Ref), string(mergequeue.RevertRef("")))
	if !state.IsTry() || isRevert || !file.HasPaths() {
		return file
	}
	base, err := w.baseOf(ctx, state)
	var untouched spec.TaskSet
	// Whoever asks to try something that its target has already wants to see it run.
	if err == nil && base != "" && base != state.TestedCommit() {
		untouched, err = w.Untouched(ctx, base, state.TestedCommit())
	}
	if err != nil && ctx.Err() == nil {
		w.options.Log.Warn("cannot tell which paths a change touches, so all of its tasks run", "ref", state.Patch.Ref, "error", err)
	}
	return file.ForChange(untouched)
}

// baseOf returns the commit that a change is compared with, or "" if there is none. That is the commit that it was merged
// into or, if it is tested as it is, the one where it has left the main branch.
func (w *Watcher) baseOf(ctx context.Context, state types.RepoState) (types.CommitID, error) {
	if state.Patch.Merge.Commit != "" {
		return state.Patch.Merge.Onto, nil
	}
	branches := w.targets.Load()
	if branches == nil || branches.main == "" {
		return "", nil
	}
	return w.ForkPoint(ctx, branches.heads[branches.main], state.Commit)
}

// narrowTries gives each of a new snapshot's changes the file from ForChange.
func (p *pathCache) narrowTries(ctx context.Context, w *Watcher, tries []Try) error {
	known, used := p.changes, map[types.RepoState]*spec.File{}
	for i := range tries {
		try := &tries[i]
		if try.File == nil || try.Unmergeable != "" || !try.File.File.HasPaths() {
			continue
		}
		narrowed := *try.File
		narrowed.File = known[try.RepoState]
		if narrowed.File == nil {
			narrowed.File = w.ForChange(ctx, try.RepoState, try.File.File)
		}
		used[try.RepoState], try.File = narrowed.File, &narrowed
	}
	p.changes = used
	return ctx.Err()
}
