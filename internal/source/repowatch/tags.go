package repowatch

import (
	"context"
	"slices"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// Tags holds the commit of each tag, by its full name. Snapshots share one Tags for as long as no tag changes.
type Tags struct {
	// Trusted holds the tags that can start jobs. Untrusted holds those that are try refs, which anyone may have made.
	Trusted, Untrusted map[types.Ref]types.CommitID

	from *repo.Tags
}

// readTags returns the mirror's tags. It returns the last snapshot's value if they are the same.
func (w *Watcher) readTags(ctx context.Context) (*Tags, error) {
	from, err := w.Tags(ctx)
	if err != nil {
		return nil, err
	}
	if w.snapshot != nil && w.snapshot.Tags != nil && w.snapshot.Tags.from == from {
		return w.snapshot.Tags, nil
	}
	tags := &Tags{Trusted: map[types.Ref]types.CommitID{}, Untrusted: map[types.Ref]types.CommitID{}, from: from}
	for ref, commit := range from.Commits {
		if w.isTryRef(ref) {
			tags.Untrusted[ref] = commit
		} else {
			tags.Trusted[ref] = commit
		}
	}
	return tags, nil
}

// tagsAreCurrent reports whether the last snapshot has the mirror's tags, or needs none.
func (w *Watcher) tagsAreCurrent(ctx context.Context) bool {
	if w.snapshot.Tags == nil {
		return true
	}
	tags, _ := w.readTags(ctx) // making the next snapshot meets the error again, and reports it
	return tags == w.snapshot.Tags
}

// addTags gives a new snapshot its tags, if it needs them. A command that tests HEAD or a range never does.
func (w *Watcher) addTags(ctx context.Context, snapshot *Snapshot) (err error) {
	hasTagJobs := func(use Use) bool { return use.File != nil && use.File.HasTagJobs() }
	if !w.options.FollowHead && w.bad == "" && slices.ContainsFunc(snapshot.Uses(), hasTagJobs) {
		snapshot.Tags, err = w.readTags(ctx)
	}
	return err
}

// RefsNaming returns the branch or the tag by which a person has named a commit. The result is empty if the name is
// a hash, an expression such as main~2, or a try ref.
func (w *Watcher) RefsNaming(ctx context.Context, name string, commit types.CommitID) types.Refs {
	if !repo.ValidRef(name) {
		return types.Refs{}
	}
	for _, ref := range repo.RefsNamed(name) {
		refs := spec.RefsNaming(ref)
		if refs == (types.Refs{}) || w.isTryRef(ref) {
			continue
		}
		if found, err := w.Resolve(ctx, string(ref)); err == nil && found == commit {
			return refs
		}
	}
	return types.Refs{}
}
