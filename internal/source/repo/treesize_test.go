package repo

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// commitSharedTrees makes a commit with the file "small" and the folder "many". That has some levels, each of ten
// equal entries that are named by a prefix and a digit.
func commitSharedTrees(r *gittest.Repo, levels int, prefix string) types.CommitID {
	file := "100644 blob " + r.Feed("x", "hash-object", "-w", "--stdin")
	entry := file
	for range levels {
		var listing strings.Builder
		for i := range 10 {
			fmt.Fprintf(&listing, "%s\t%s%d\n", entry, prefix, i)
		}
		entry = "040000 tree " + r.Feed(listing.String(), "mktree")
	}
	tree := r.Feed(entry+"\tmany\n"+file+"\tsmall\n", "mktree")
	r.Git("update-ref", "refs/heads/main", r.Git("commit-tree", "-m", "many", tree))
	return r.Head()
}

const tooManyFiles = "limit of 2000000 files and folders"

func TestACommitThatStandsForTooManyFilesIsRefused(t *testing.T) {
	t.Parallel()
	r := gittest.New(t)
	commit := commitSharedTrees(r, 9, "n")
	m := mirrorOf(t, r.Dir)
	// Each of these two folders is within the limit.
	const one, another = "many/n0/n0/n0", "many/n0/n0/n1"
	for _, inputs := range []spec.Inputs{
		spec.WholeTree(), {Root: ".", Paths: []string{"."}, Excludes: []string{`\.md$`}}, {Root: "..", Paths: []string{"."}},
		{Root: "many", Paths: []string{"*/*/*/*/*/*/*/*/absent"}}, {Root: ".", Paths: []string{one, another}},
	} {
		_, err := m.Inputs(t.Context(), commit, inputs, "app")
		expectError(t, fmt.Sprint(inputs), err, tooManyFiles)
		expect(t, "it is permanent", retry.IsPermanent(err), true)
	}
	expect(t, "a small part", inputsOf(t, m, commit, spec.Inputs{Root: ".", Paths: []string{"small", "small/below", "absent"}}), files{"small": "x"})
	_, err := m.Inputs(t.Context(), commit, spec.Inputs{Root: ".", Paths: []string{one + "/n1", one, one}}, "app")
	expect(t, "paths that overlap", err, nil)

	for name, checkOut := range checkouts(t, m) {
		err := checkOut(commit, t.TempDir())
		expectError(t, name, err, tooManyFiles)
		expect(t, "it is permanent", retry.IsPermanent(err), true)
	}
	expect(t, "the mirror was cloned again", !m.repairedAt.IsZero(), false)

	parent := gittest.New(t)
	parent.Commit("first", files{".gitmodules": fmt.Sprintf("[submodule \"many\"]\npath = many\nurl = %s\n", r.Dir)})
	parent.Git("update-index", "--add", "--cacheinfo", "160000,"+string(commit)+",many")
	parent.Git("commit", "--message", "second")
	expectError(t, "a submodule", mirrorOf(t, parent.Dir).Checkout(t.Context(), parent.Head(), t.TempDir()), tooManyFiles)
}

func TestATreeIsMeasuredAsIfExpanded(t *testing.T) {
	t.Parallel()
	r := gittest.New(t)
	commit := commitSharedTrees(r, 3, "name")
	paths := r.Git("ls-tree", "-r", "-t", "--name-only", "HEAD") + "\n"
	want := treeSize{entries: int64(strings.Count(paths, "\n")), pathBytes: int64(len(paths)), depth: 3}
	expect(t, "size", fmt.Sprint(assert.Must(measureCommit(t.Context(), gitIn(r.Dir), commit))), fmt.Sprint(want))

	_, err := measureCommit(t.Context(), gitIn(r.Dir), commitSharedTrees(r, 6, strings.Repeat("n", 200)))
	expectError(t, "long names", err, "limit of 512 MiB")

	deep := gittest.New(t)
	_, err = measureCommit(t.Context(), gitIn(deep.Dir), deep.Commit("deep", files{strings.Repeat("d/", maxTreeDepth) + "file": ""}))
	expect(t, "the deepest that is allowed", err, nil)
	_, err = measureCommit(t.Context(), gitIn(deep.Dir), deep.Commit("deeper", files{strings.Repeat("d/", maxTreeDepth+1) + "file": ""}))
	expectError(t, "one level more", err, "nested more than 256 deep")
}
