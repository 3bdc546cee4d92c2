package repo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/scheduler/scheduler/types"
)

const (
	workingCopySubject = "Uncommitted changes in the working copy"
	workingCopyAuthor  = "Working copy"
	// firstCommitDate is the date of a working copy that has no commit to take one from.
	firstCommitDate = "946684800 +0000"
)

// CommitWorkingCopy makes a commit in the mirror that has the files of the origin's working tree as they are now: with
// the staged and unstaged changes, and with the untracked files that git does not ignore, except those in the folder
// skipped. Its parent is head, which is empty in a repository without commits. If nothing differs, it returns head.
//
// The same files on the same head give the same commit, so its results are found again. Git works on a copy of the
// index, and writes its objects to the mirror, so the user's repository does not change.
func (m *Mirror) CommitWorkingCopy(ctx context.Context, head types.CommitID, skipped string) (types.CommitID, error) {
	dir, err := filepath.Abs(m.dir)
	if err != nil {
		return "", err
	}
	// This has a fixed name, so that what a killed run has left is removed.
	scratch := filepath.Join(dir, "working-copy")
	if err := os.RemoveAll(scratch); err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // If this fails, the next call tries again.
	w, err := openWorkingCopy(ctx, m.WorkTree, scratch)
	if err != nil {
		return "", err
	}
	if err := w.stageAll(ctx, skipped); err != nil {
		return "", err
	}
	commit, err := w.commit(ctx, head)
	if err != nil || commit == head {
		return commit, err
	}
	if !m.Has(commit) {
		// Staged files are among the user's objects, and not in the scratch folder, so git has to collect them.
		revisions := string(commit) + "\n"
		if head != "" {
			revisions += "^" + string(head) + "\n"
		}
		_, err := w.runWithInput(ctx, strings.NewReader(revisions), "pack-objects", "--quiet", "--revs", filepath.Join(dir, "objects", "pack", "pack"))
		if err != nil {
			return "", err
		}
	}
	return commit, m.Keep(ctx, "working copy", []types.CommitID{commit})
}

// workingCopy runs git in a working tree, with the user's settings, but with an index and new objects of its own.
type workingCopy struct {
	git
	root string
}

func openWorkingCopy(ctx context.Context, root, scratch string) (workingCopy, error) {
	places, err := gitIn(root).run(ctx, "rev-parse", "--git-path", "index", "--git-path", "objects")
	if err != nil {
		return workingCopy{}, err
	}
	userIndex, userObjects, _ := strings.Cut(places, "\n")
	index, objects := filepath.Join(scratch, "index"), filepath.Join(scratch, "objects")
	err = errors.Join(
		os.MkdirAll(filepath.Join(objects, "info"), 0o700),
		os.MkdirAll(filepath.Join(objects, "pack"), 0o700),
		os.WriteFile(filepath.Join(objects, "info", "alternates"), []byte(absoluteFrom(root, userObjects)+"\n"), 0o600),
		copyIndex(absoluteFrom(root, userIndex), index),
	)
	// A split index would put its shared part into the user's repository. The other settings make git skip or refuse files.
	g := gitIn(root).with("core.splitIndex=false", "core.safecrlf=false", "core.fsmonitor=false", "core.ignoreStat=false", "core.sparseCheckout=false")
	return workingCopy{g.withVariables("GIT_INDEX_FILE="+index, "GIT_OBJECT_DIRECTORY="+objects), root}, err
}

func absoluteFrom(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}

// copyIndex keeps the index's modification time. By that time git knows which files may have changed too soon after
// they were staged for their own times to show it. A new repository has no index.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, data, 0o600), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

// stageAll makes the index equal to the working tree. Untracked files in the folder skipped, and untracked
// repositories, are left out.
func (w workingCopy) stageAll(ctx context.Context, skipped string) error {
	paths, err := w.pathsOutside(skipped)
	if err != nil {
		return err
	}
	if err := w.revealHiddenChanges(ctx); err != nil {
		return err
	}
	if _, err := w.run(ctx, "add", "--update"); err != nil {
		return err
	}
	untracked, err := w.run(ctx, append([]string{"ls-files", "-z", "--others", "--exclude-standard", "--"}, paths...)...)
	if err != nil {
		return err
	}
	// With "--remove", it is no error if a file has gone since it was listed.
	return w.updateIndex(ctx, untracked, "--add", "--replace", "--remove")
}

// pathsOutside returns the pathspecs for all of the working tree except a folder, which need not be in it.
func (w workingCopy) pathsOutside(folder string) ([]string, error) {
	folder, err := filepath.Abs(folder)
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err != nil {
		return nil, err
	}
	relative, _ := filepath.Rel(w.root, folder) // It is empty for a folder on another drive.
	switch {
	case relative == ".":
		return nil, fmt.Errorf("%s is also the data folder, whose files cannot be told from yours; give another with --data", w.root)
	case filepath.IsLocal(relative):
		return []string{".", ":(exclude,literal)" + filepath.ToSlash(relative)}, nil
	}
	return []string{"."}, nil
}

// revealHiddenChanges clears the marks "assume-unchanged" and "skip-worktree", which keep git from looking at a file. A
// file that a sparse checkout leaves out keeps its mark, or it would count as deleted.
func (w workingCopy) revealHiddenChanges(ctx context.Context) error {
	listing, err := w.run(ctx, "ls-files", "-z", "-v")
	if err != nil {
		return err
	}
	var assumed, skipped strings.Builder
	for entry := range strings.SplitSeq(listing, "\x00") {
		mark, path, _ := strings.Cut(entry, " ")
		if mark == "h" || mark == "s" {
			assumed.WriteString(path + "\x00")
		}
		if mark != "S" && mark != "s" {
			continue
		}
		if _, err := os.Lstat(filepath.Join(w.root, path)); err == nil {
			skipped.WriteString(path + "\x00")
		}
	}
	return errors.Join(w.updateIndex(ctx, assumed.String(), "--no-assume-unchanged"), w.updateIndex(ctx, skipped.String(), "--no-skip-worktree"))
}

// updateIndex applies options of "git update-index" to some paths, each of which ends with a zero byte.
func (w workingCopy) updateIndex(ctx context.Context, paths string, options ...string) error {
	if paths == "" {
		return nil
	}
	args := append([]string{"update-index"}, options...)
	_, err := w.runWithInput(ctx, strings.NewReader(paths), append(args, "-z", "--stdin")...)
	return err
}

// commit makes a commit of the index. It returns head if that has the same files.
func (w workingCopy) commit(ctx context.Context, head types.CommitID) (types.CommitID, error) {
	tree, err := w.run(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	args := []string{"commit-tree", "--no-gpg-sign", "-m", workingCopySubject, tree}
	date := firstCommitDate
	if head != "" {
		about, err := w.run(ctx, "log", "--max-count=1", "--no-show-signature", "--format=%T %ct +0000", string(head), "--")
		if err != nil {
			return "", err
		}
		var headTree string
		headTree, date, _ = strings.Cut(about, " ")
		if headTree == tree {
			return head, nil
		}
		args = append(args, "-p", string(head))
	}
	email, _ := w.run(ctx, "config", "user.email") // The user need not have set one.
	author := w.git
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		author = author.withVariables(role+"_NAME="+workingCopyAuthor, role+"_EMAIL="+email, role+"_DATE=@"+date)
	}
	commit, err := author.run(ctx, args...)
	return types.CommitID(commit), err
}
