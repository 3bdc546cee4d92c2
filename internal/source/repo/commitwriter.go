package repo

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scheduler/scheduler/types"
)

const (
	// committer is who commits whatever is made in a mirror. The domain "invalid" is reserved, so it is nobody's.
	committer = "scheduler <scheduler@scheduler.invalid>"
	// maxCommitBytes bounds what is read of a commit. A longer message is cut short.
	maxCommitBytes = 1 << 20
)

// commit is the content of a commit object. It has no signature, which would not hold for a copy.
type commit struct {
	tree    ObjectID
	parents []types.CommitID
	// author and committer have git's form "NAME <EMAIL> SECONDS ZONE".
	author, committer string
	// encoding is that of the message and the names. It is empty for UTF-8.
	encoding string
	message  string
}

// signature returns the committer of a commit that is made at some time, but never before its parent.
func signature(at time.Time, parent commit) string {
	var parentSeconds int64
	if date := strings.Fields(parent.committer[strings.LastIndex(parent.committer, ">")+1:]); len(date) > 0 {
		parentSeconds, _ = strconv.ParseInt(date[0], 10, 64) // a bad date sets no bound
	}
	return fmt.Sprintf("%s %d +0000", committer, max(at.Unix(), parentSeconds, 0))
}

// commitWriter reads, merges and writes the commits of a bare repository.
type commitWriter struct {
	git     git
	objects *catFile
}

// commitWriter returns a writer whose git knows none of the user's settings. So every machine makes the same commit,
// and no attribute in a repository can name a merge driver, which is a program that a setting defines.
func (m *Mirror) commitWriter() commitWriter {
	plain := m.git.with("core.attributesFile="+os.DevNull, "attr.tree=").withVariables(
		"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=0", "GIT_CONFIG_PARAMETERS=", "GIT_ATTR_NOSYSTEM=1")
	return commitWriter{git: plain, objects: m.objects}
}

func (w commitWriter) read(id types.CommitID) (c commit, _ error) {
	data, err := w.objects.content(string(id), maxCommitBytes)
	headers, message, _ := strings.Cut(string(data), "\n\n")
	c.message = message
	for line := range strings.SplitSeq(headers, "\n") {
		switch name, value, _ := strings.Cut(line, " "); {
		case name == "tree" && c.tree == "":
			c.tree = ObjectID(value)
		case name == "parent" && c.author == "":
			c.parents = append(c.parents, types.CommitID(value))
		case name == "author":
			c.author = value
		case name == "committer":
			c.committer = value
		case name == "encoding":
			c.encoding = value
		}
	}
	return c, err
}

func (w commitWriter) write(ctx context.Context, c commit) (types.CommitID, error) {
	var text strings.Builder
	fmt.Fprintf(&text, "tree %s\n", c.tree)
	for _, parent := range c.parents {
		fmt.Fprintf(&text, "parent %s\n", parent)
	}
	fmt.Fprintf(&text, "author %s\ncommitter %s\n", c.author, c.committer)
	if c.encoding != "" {
		fmt.Fprintf(&text, "encoding %s\n", c.encoding)
	}
	fmt.Fprintf(&text, "\n%s", c.message)
	// Without "--literally", some versions of git refuse an odd author that they accept in the original commit.
	id, err := w.git.runWithInput(ctx, strings.NewReader(text.String()), "hash-object", "-t", "commit", "-w", "--literally", "--stdin")
	return types.CommitID(id), err
}

// scaffold writes a commit that serves only to show git a merge base.
func (w commitWriter) scaffold(ctx context.Context, tree ObjectID, parents ...types.CommitID) (types.CommitID, error) {
	who := signature(time.Time{}, commit{})
	return w.write(ctx, commit{tree: tree, parents: parents, author: who, committer: who})
}

// treeBefore returns the tree of a commit's first parent, or the empty tree if it has none.
func (w commitWriter) treeBefore(ctx context.Context, c commit) (ObjectID, error) {
	if len(c.parents) == 0 {
		empty, err := w.git.run(ctx, "hash-object", "-t", "tree", "-w", "--stdin")
		return ObjectID(empty), err
	}
	parent, err := w.read(c.parents[0])
	return parent.tree, err
}

func (w commitWriter) shareHistory(ctx context.Context, a, b types.CommitID) (bool, error) {
	_, err := w.git.run(ctx, "merge-base", string(a), string(b))
	if answeredNo(err) {
		return false, nil
	}
	return err == nil, err
}

// listedCommit is a commit of a change, with its author and its message in UTF-8.
type listedCommit struct {
	id              types.CommitID
	parents         int
	author, message string
}

func (c listedCommit) isMerge() bool { return c.parents > 1 }

// list returns head and its ancestors, oldest first, without the known commits and their ancestors.
func (w commitWriter) list(ctx context.Context, head types.CommitID, known []types.CommitID) (commits []listedCommit, _ error) {
	args := []string{"log", "-z", "--topo-order", "--reverse", "--encoding=UTF-8", "--date=raw", "--format=%H %P%n%an <%ae> %ad%n%B", string(head)}
	for _, id := range known {
		args = append(args, "^"+string(id))
	}
	out, err := w.git.run(ctx, append(args, "--")...)
	for record := range strings.SplitSeq(out, "\x00") {
		if lines := strings.SplitN(record, "\n", 3); len(lines) == 3 {
			ids := strings.Fields(lines[0])
			message := lines[2][:min(len(lines[2]), maxCommitBytes)]
			commits = append(commits, listedCommit{id: types.CommitID(ids[0]), parents: len(ids) - 1, author: lines[1], message: message})
		}
	}
	return commits, err
}

// mergedTree is the result of a merge. Unless it is clean, the tree holds conflict markers.
type mergedTree struct {
	tree      ObjectID
	clean     bool
	conflicts []string
}

// withoutCommit returns the result, and true, if there is nothing to commit on top of onto.
func (t mergedTree) withoutCommit(onto commit) (Result, bool) {
	if !t.clean {
		return Result{Outcome: Conflict, Conflicts: t.conflicts}, true
	}
	return Result{Outcome: Empty}, t.tree == onto.tree
}

func (w commitWriter) merge(ctx context.Context, ours, theirs types.CommitID) (mergedTree, error) {
	var out strings.Builder
	err := w.git.pipe(ctx, nil, &out, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", string(ours), string(theirs))
	fields := splitAtZeros(out.String())
	// Git also exits with 1 for some failures, but then it prints no tree.
	if err != nil && !answeredNo(err) || len(fields) == 0 {
		return mergedTree{}, fmt.Errorf("merge the files: %w", err)
	}
	// Git names a file that it had to move aside after the side that it came from, which means nothing to a reader.
	conflicts := fields[1:]
	for i, path := range conflicts {
		conflicts[i] = strings.TrimSuffix(strings.TrimSuffix(path, "~"+string(ours)), "~"+string(theirs))
	}
	slices.Sort(conflicts)
	return mergedTree{tree: ObjectID(fields[0]), clean: err == nil, conflicts: slices.Compact(conflicts)}, nil
}

// mergeTrees adds to ours what has changed from base to theirs. Git before 2.40 cannot be told a merge base, so the
// three trees get a small history of their own.
func (w commitWriter) mergeTrees(ctx context.Context, base, ours, theirs ObjectID) (mergedTree, error) {
	if base == ours {
		return mergedTree{tree: theirs, clean: true}, nil
	}
	root, err := w.scaffold(ctx, base)
	if err != nil {
		return mergedTree{}, err
	}
	left, err := w.scaffold(ctx, ours, root)
	if err != nil {
		return mergedTree{}, err
	}
	right, err := w.scaffold(ctx, theirs, root)
	if err != nil {
		return mergedTree{}, err
	}
	return w.merge(ctx, left, right)
}

// finish gives a draft its tree and its committer, and writes it, unless there is nothing to commit.
func (w commitWriter) finish(ctx context.Context, draft commit, merged mergedTree, onto commit, at time.Time) (Result, error) {
	if result, isFinal := merged.withoutCommit(onto); isFinal {
		return result, nil
	}
	draft.tree, draft.committer = merged.tree, signature(at, onto)
	id, err := w.write(ctx, draft)
	return Result{Outcome: Made, Commit: id}, err
}

// changedPaths returns the files and submodules in which two commits differ.
func (w commitWriter) changedPaths(ctx context.Context, from, to types.CommitID) ([]string, error) {
	out, err := w.git.run(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", string(from), string(to))
	return splitAtZeros(out), err
}

func splitAtZeros(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}
