package repo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/types"
)

// Change says how to put a change on top of a commit. Equal values always give the same commit.
type Change struct {
	// Onto is the commit to build on, and Head is the last commit of the change.
	Onto, Head types.CommitID
	// Method is mergequeue.Merge if it is empty.
	Method mergequeue.Method
	// Applied may list the heads of other changes that Onto has in a squashed or rebased form, which git cannot
	// recognise. If this change contains one of them, that one's commits are not applied a second time.
	Applied []types.CommitID
	// Ref, Title and URL go into the message of a merge or a squash. Each may be empty.
	Ref        types.Ref
	Title, URL string
	// Time is the committer date, unless that of Onto is later.
	Time time.Time
}

// Revert says how to undo a commit. Equal values always give the same commit.
type Revert struct {
	// Onto is the commit to build on, and Commit is the one to undo. A merge is undone against its first parent.
	Onto, Commit types.CommitID
	// Reason is the last paragraph of the message. It may be empty.
	Reason string
	// Time is the date of the new commit, unless that of Onto is later.
	Time time.Time
}

// Outcome says whether a commit was made, or why not.
type Outcome string

// These are the outcomes of Apply and Revert.
const (
	Made Outcome = "made"
	// Conflict means that git cannot merge the files in Result.Conflicts.
	Conflict Outcome = "conflict"
	// AlreadyMerged means that the change's head is Onto or an ancestor of it, or is among Change.Applied.
	AlreadyMerged Outcome = "already merged"
	// Empty means that the commit would change no file.
	Empty Outcome = "empty"
	// Unrelated means that the change shares no commit with Onto, or that Onto lacks the commit to revert.
	Unrelated Outcome = "unrelated"
	// TooLong means that the change has more than maxRebasedCommits commits to rebase.
	TooLong Outcome = "too long"
)

// Result is what became of a Change or a Revert.
type Result struct {
	Outcome Outcome
	// Commit is the new commit, or the last of them after a rebase. It is empty unless the outcome is Made.
	Commit types.CommitID
	// Paths holds the files in which Commit differs from Onto. A renamed file is there under both names.
	Paths []string
	// Conflicts holds the files that could not be merged. It may be empty for a conflict about a whole folder.
	Conflicts []string
}

// Reason says why no commit was made, in words that can follow "the change". target is what to call Onto.
func (r Result) Reason(target string) string {
	switch r.Outcome {
	case Conflict:
		return "conflicts with " + target + inFiles(r.Conflicts)
	case AlreadyMerged:
		return "is already part of " + target
	case Empty:
		return "would change no file of " + target
	case Unrelated:
		return "has no history in common with " + target
	case TooLong:
		return fmt.Sprintf("has more than %d commits, which is too many to rebase onto %s", maxRebasedCommits, target)
	default:
		return ""
	}
}

func inFiles(paths []string) string {
	const maxNamed = 10
	if len(paths) == 0 {
		return ""
	}
	var named []string
	for _, path := range paths[:min(len(paths), maxNamed)] {
		named = append(named, fmt.Sprintf("%q", path))
	}
	if len(paths) > maxNamed {
		named = append(named, fmt.Sprintf("and %d more", len(paths)-maxNamed))
	}
	return " in " + strings.Join(named, ", ")
}

// Apply makes the commit that puts a change on top of another commit. It fetches either of the two if the mirror
// lacks it. An error says nothing about the change, so the call may be repeated.
//
// The new commit is only in the mirror, where it can be read like any other. Git may delete it after two weeks,
// unless it is given to Keep.
func (m *Mirror) Apply(ctx context.Context, change Change) (Result, error) {
	result, err := m.make(ctx, change)
	if err != nil {
		return Result{}, fmt.Errorf("put %s on top of %s: %w", change.Head.Short(), change.Onto.Short(), err)
	}
	return result, nil
}

// Revert makes the commit that undoes another. It is otherwise like Apply.
func (m *Mirror) Revert(ctx context.Context, revert Revert) (Result, error) {
	result, err := m.make(ctx, revert)
	if err != nil {
		return Result{}, fmt.Errorf("revert %s on top of %s: %w", revert.Commit.Short(), revert.Onto.Short(), err)
	}
	return result, nil
}

func (c Change) sources() (onto, other types.CommitID) { return c.Onto, c.Head }

func (c Change) make(ctx context.Context, w commitWriter) (Result, error) {
	onto, err := w.read(c.Onto)
	if err != nil {
		return Result{}, err
	}
	related, err := w.shareHistory(ctx, c.Onto, c.Head)
	if err != nil || !related {
		return Result{Outcome: Unrelated}, err
	}
	known, err := c.known(ctx, w)
	if err != nil {
		return Result{}, err
	}
	own, err := w.list(ctx, c.Head, known)
	if err != nil || len(own) == 0 {
		return Result{Outcome: AlreadyMerged}, err
	}
	a := application{commitWriter: w, Change: c, onto: onto, known: known, own: own}
	switch c.Method {
	case "", mergequeue.Merge:
		return a.asOneCommit(ctx, mergeOf(c, own))
	case mergequeue.Squash:
		return a.asOneCommit(ctx, squashOf(c, own))
	case mergequeue.Rebase:
		return a.rebase(ctx)
	default:
		return Result{}, fmt.Errorf("there is no method %q", c.Method)
	}
}

// known returns Onto, and those of the applied changes that this change contains.
func (c Change) known(ctx context.Context, w commitWriter) ([]types.CommitID, error) {
	known := []types.CommitID{c.Onto}
	if len(c.Applied) == 0 {
		return known, nil
	}
	applied := map[types.CommitID]bool{}
	for _, id := range c.Applied {
		applied[id] = true
	}
	// The applied heads themselves are not given to git, because the mirror need not have them.
	out, err := w.git.run(ctx, "rev-list", "--topo-order", string(c.Head), "^"+string(c.Onto))
	for id := range strings.FieldsSeq(out) {
		if applied[types.CommitID(id)] {
			known = append(known, types.CommitID(id))
		}
	}
	return known, err
}

// application is a Change while it is being applied.
type application struct {
	commitWriter
	Change
	onto commit
	// known holds the commits whose changes onto already has, together with those of their ancestors.
	known []types.CommitID
	// own holds the other commits of the change, oldest first.
	own []listedCommit
}

// mergeWhole merges all of the change at once.
func (a application) mergeWhole(ctx context.Context) (mergedTree, error) {
	ours := a.Onto
	if len(a.known) > 1 {
		// Git finds the right merge base if our side seems to have merged the changes that it has in another form.
		var err error
		ours, err = a.scaffold(ctx, a.onto.tree, a.known...)
		if err != nil {
			return mergedTree{}, err
		}
	}
	return a.merge(ctx, ours, a.Head)
}

// asOneCommit completes a draft, which lacks its tree and its committer, with the whole change.
func (a application) asOneCommit(ctx context.Context, draft commit) (Result, error) {
	merged, err := a.mergeWhole(ctx)
	if err != nil {
		return Result{}, err
	}
	return a.finish(ctx, draft, merged, a.onto, a.Time)
}

func (r Revert) sources() (onto, other types.CommitID) { return r.Onto, r.Commit }

func (r Revert) make(ctx context.Context, w commitWriter) (Result, error) {
	onto, err := w.read(r.Onto)
	if err != nil {
		return Result{}, err
	}
	_, err = w.git.run(ctx, "merge-base", "--is-ancestor", string(r.Commit), string(r.Onto))
	if answeredNo(err) {
		return Result{Outcome: Unrelated}, nil
	}
	if err != nil {
		return Result{}, err
	}
	undone, err := w.read(r.Commit)
	if err != nil {
		return Result{}, err
	}
	before, err := w.treeBefore(ctx, undone)
	if err != nil {
		return Result{}, err
	}
	merged, err := w.mergeTrees(ctx, undone.tree, onto.tree, before)
	if err != nil {
		return Result{}, err
	}
	draft := commit{parents: []types.CommitID{r.Onto}, author: signature(r.Time, onto), message: revertMessage(r, undone)}
	return w.finish(ctx, draft, merged, onto, r.Time)
}
