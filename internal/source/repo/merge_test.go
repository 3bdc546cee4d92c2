package repo

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

var (
	methods  = []mergequeue.Method{mergequeue.Merge, mergequeue.Squash, mergequeue.Rebase}
	enqueued = time.Date(2024, 5, 2, 0, 0, 0, 0, time.UTC)
)

const lines = "1\n2\n3\n4\n5\n6\n7\n8\n"

func linesWith(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(lines) }

// newProject returns a repository whose commits are older than enqueued, and its first commit.
func newProject(t *testing.T, args ...string) (*gittest.Repo, types.CommitID) {
	r := gittest.New(t, args...)
	r.Time = enqueued.Add(-time.Hour)
	return r, r.Commit("Begin", files{"text": lines})
}

// branchOff adds a commit for each set of files to a new branch, and goes back to main.
func branchOff(r *gittest.Repo, name string, from types.CommitID, commits ...files) (head types.CommitID) {
	r.Git("checkout", "--quiet", "-b", name, string(from))
	for _, each := range commits {
		head = r.Commit("Work on "+name, each)
	}
	r.Git("checkout", "--quiet", "main")
	return head
}

func filesAt(t *testing.T, m *Mirror, commit types.CommitID) files {
	t.Helper()
	return inputsOf(t, m, commit, spec.WholeTree())
}

func logOf(t *testing.T, m *Mirror, format string, revisions ...string) string {
	return strings.TrimSpace(assert.Must(m.git.run(t.Context(), append([]string{"log", "--format=" + format}, revisions...)...)))
}

// useGit makes one of the versions that CI installs the git in PATH.
func useGit(t *testing.T, name, skip string) {
	program, err := exec.LookPath(name)
	if err != nil {
		t.Skip(skip)
	}
	putFirstInPath(t, "git", `exec '`+assert.Must(filepath.EvalSymlinks(program))+`' "$@"`)
}

func TestEachMethodKeepsTheAuthorsAndIsRepeatable(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			r, first := newProject(t, "--object-format="+format)
			r.Git("checkout", "--quiet", "-b", "feature")
			r.Commit("Edit the text\n\nCo-authored-by: Pair <pair@example.com>", files{"text": linesWith("1", "one")})
			r.Commit("Add a file", files{"new": "#!new"})
			r.Git("commit", "--quiet", "--amend", "--no-edit", "--author=Second <second@example.com>")
			head := r.Head()
			r.Git("checkout", "--quiet", "main")
			onto := r.Commit("Move on", files{"text": linesWith("8", "eight")})
			m, other := mirrorOf(t, r.Dir), mirrorOf(t, "file://"+r.Dir)
			for method, want := range map[mergequeue.Method]string{
				mergequeue.Merge: "Second: Merge feature: A title Signed-off-by: nobody\n\nhttps://example.com/1",
				mergequeue.Squash: "Test Author: A title Signed-off-by: nobody\n\nhttps://example.com/1\n\n* Edit the text\n\n* Add a file\n\n" +
					"Co-authored-by: Pair <pair@example.com>\nCo-authored-by: Second <second@example.com>",
				mergequeue.Rebase: "Second: Add a file\n\nTest Author: Edit the text\n\nCo-authored-by: Pair <pair@example.com>",
			} {
				change := Change{
					Onto: onto, Head: head, Method: method, Time: enqueued,
					Ref: "refs/heads/feature", Title: "A title\n\nSigned-off-by: nobody\x00", URL: "https://example.com/1",
				}
				made := assert.Must(m.Apply(t.Context(), change))
				expect(t, "paths", made.Paths, []string{"new", "text"})
				expect(t, "files", filesAt(t, m, made.Commit), files{"new": "#!new", "text": linesWith("1", "one", "8", "eight")})
				expect(t, "log", logOf(t, m, "%an: %B", "--first-parent", string(onto+".."+made.Commit)), want)
				expect(t, "committer", logOf(t, m, "%cn %ct", "-1", string(made.Commit)), "scheduler 1714608000")
				expect(t, "has the head", assert.Must(m.IsAncestor(t.Context(), head, made.Commit)), method == mergequeue.Merge)
				expect(t, "in another mirror", assert.Must(other.Apply(t.Context(), change)), made)
				assert.Must(m.git.run(t.Context(), "fsck", "--strict", string(made.Commit)))
			}
			early := assert.Must(m.Apply(t.Context(), Change{Onto: first, Head: head}))
			expect(t, "a time before the parent's", logOf(t, m, "%ct", "-1", string(early.Commit)), "1714604400")
		})
	}
}

func TestAChangeThatCannotBeAppliedSaysWhy(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	onto := r.Commit("Move on", files{"text": linesWith("1", "one"), "a b\n": "main", "place": "a file"})
	clash := branchOff(r, "clash", first, files{"text": linesWith("1", "uno"), "a b\n": "change", "place/file": "", "fine": ""})
	same := branchOff(r, "same", first, files{"text": linesWith("1", "one")})
	undone := branchOff(r, "undone", first, files{"new": ""}, files{"new": gittest.Deleted})
	orphan := types.CommitID(r.Git("commit-tree", "-m", "Alone", "HEAD^{tree}"))
	m := mirrorOf(t, r.Dir)
	for _, method := range methods {
		for head, want := range map[types.CommitID]string{
			clash:  `conflicts with main in "a b\n", "place", "text"`,
			first:  "is already part of main",
			onto:   "is already part of main",
			same:   "would change no file of main",
			undone: "would change no file of main",
			orphan: "has no history in common with main",
		} {
			result := assert.Must(m.Apply(t.Context(), Change{Onto: onto, Head: head, Method: method}))
			expect(t, string(method), []string{result.Reason("main"), string(result.Commit)}, []string{want, ""})
		}
	}
	for _, head := range []types.CommitID{"--help", "main", types.CommitID(strings.Repeat("1", 40)), types.CommitID(r.Git("rev-parse", "HEAD^{tree}"))} {
		_, err := m.Apply(t.Context(), Change{Onto: onto, Head: head})
		expectError(t, string(head), err, "on top of")
	}
}

func TestAChangeThatContainsAnAppliedOneAddsOnlyItsOwnCommits(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	inner := branchOff(r, "inner", first, files{"text": linesWith("1", "a")}, files{"text": linesWith("1", "b")})
	outer := branchOff(r, "outer", inner, files{"text": linesWith("1", "c")})
	onto := r.Commit("Move on", files{"other": ""})
	m := mirrorOf(t, r.Dir)
	applied := []types.CommitID{types.CommitID(strings.Repeat("1", 40)), inner}
	for _, method := range methods {
		one := assert.Must(m.Apply(t.Context(), Change{Onto: onto, Head: inner, Method: method}))
		two := assert.Must(m.Apply(t.Context(), Change{Onto: one.Commit, Head: outer, Method: method, Applied: applied}))
		expect(t, "files", filesAt(t, m, two.Commit), files{"other": "", "text": linesWith("1", "c")})
		expect(t, "parent", logOf(t, m, "%H", "-1", string(two.Commit)+"^"), string(one.Commit))
		again := assert.Must(m.Apply(t.Context(), Change{Onto: two.Commit, Head: inner, Method: method, Applied: applied}))
		expect(t, "the inner one again", again.Outcome, AlreadyMerged)
	}
}

func TestARebaseLosesNothingThatAMergeInTheChangeHolds(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	onto := r.Commit("Move on", files{"other": ""})
	branchOff(r, "feature", first, files{"a": ""}, files{"b": ""})
	r.Git("checkout", "--quiet", "feature")
	r.Git("merge", "--quiet", "--no-edit", "main")
	plain := r.Head()
	r.Write(files{"a": "mended in the merge"})
	r.Git("commit", "--quiet", "--all", "--amend", "--no-edit")
	m := mirrorOf(t, r.Dir)
	for head, want := range map[types.CommitID]struct {
		commits int
		a       string
	}{plain: {2, ""}, r.Head(): {1, "mended in the merge"}} {
		made := assert.Must(m.Apply(t.Context(), Change{Onto: onto, Head: head, Method: mergequeue.Rebase}))
		expect(t, "commits", len(assert.Must(m.Between(t.Context(), onto, made.Commit, 10))), want.commits)
		expect(t, "files", filesAt(t, m, made.Commit), files{"a": want.a, "b": "", "other": "", "text": lines})
	}
}

func TestAVeryLongChangeIsSquashedButNotRebased(t *testing.T) {
	t.Parallel()
	r := gittest.New(t)
	commits := r.Count(maxRebasedCommits+2, 0)
	m := mirrorOf(t, r.Dir)
	change := Change{Onto: commits[0], Head: r.Head(), Method: mergequeue.Rebase}
	expect(t, "rebase", assert.Must(m.Apply(t.Context(), change)).Outcome, TooLong)
	change.Method = mergequeue.Squash
	message := logOf(t, m, "%B", "-1", string(assert.Must(m.Apply(t.Context(), change)).Commit))
	expect(t, "the message's end", strings.HasSuffix(message, "* Commit 101\n\n* 151 more commits"), true)
}

func TestSubmodulesKeepTheirCommits(t *testing.T) {
	t.Parallel()
	r, _ := newProject(t)
	point := func(digit string) types.CommitID {
		r.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat(digit, 40)+",library")
		r.Git("commit", "--quiet", "--message", "Move the library")
		return r.Head()
	}
	r.Commit("Name the library", files{".gitmodules": "[submodule \"library\"]\npath = library\nurl = ../library\nignore = all\n"})
	base := point("1")
	moved := point("2")
	r.Git("checkout", "--quiet", "-b", "feature", string(base))
	head := point("3")
	m := mirrorOf(t, r.Dir)
	for _, method := range methods {
		made := assert.Must(m.Apply(t.Context(), Change{Onto: base, Head: head, Method: method}))
		expect(t, "paths", made.Paths, []string{"library"})
		expect(t, "the library", assert.Must(m.git.run(t.Context(), "rev-parse", string(made.Commit)+":library")), strings.Repeat("3", 40))
		both := assert.Must(m.Apply(t.Context(), Change{Onto: moved, Head: head, Method: method}))
		expect(t, "when both have moved it", both, Result{Outcome: Conflict, Conflicts: []string{"library"}})
	}
}

func TestNeitherAttributesNorSettingsBearOnAMerge(t *testing.T) {
	r, _ := newProject(t)
	base := r.Commit("Name a driver", files{".gitattributes": "text merge=mine filter=mine diff=mine\nlog merge=union\n", "log": ""})
	head := branchOff(r, "feature", base, files{"text": linesWith("1", "one")})
	clash := branchOff(r, "clash", base, files{"log": "theirs\n"})
	onto := r.Commit("Move on", files{"text": linesWith("8", "eight"), "log": "ours\n"})
	change := Change{Onto: onto, Head: head, Time: enqueued}
	want := assert.Must(mirrorOf(t, r.Dir).Apply(t.Context(), change))
	home := t.TempDir()
	ran := filepath.Join(home, "ran")
	gittest.WriteFiles(t, home, files{
		"git/attributes": "* merge=mine\n",
		"git/config": "[merge]\ndefault = mine\nrenormalize = true\n[attr]\ntree = HEAD\n[i18n]\ncommitEncoding = latin1\n" +
			"[merge \"mine\"]\ndriver = touch " + ran + "\n[filter \"mine\"]\nclean = touch " + ran + "\n",
	})
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("GIT_CONFIG_PARAMETERS", "'merge.default=mine' 'merge.mine.driver=touch "+ran+"'")
	t.Setenv("GIT_ATTR_SOURCE", "HEAD")
	check := func(t *testing.T) {
		m := mirrorOf(t, r.Dir)
		expect(t, "the merge", assert.Must(m.Apply(t.Context(), change)), want)
		expect(t, "conflicts", assert.Must(m.Apply(t.Context(), Change{Onto: onto, Head: clash})).Conflicts, []string{"log"})
		_, err := os.Stat(ran)
		expect(t, "no program has run", os.IsNotExist(err), true)
	}
	check(t)
	t.Run("a recent git", func(t *testing.T) {
		useGit(t, "recent-git", "no git with reftable here")
		check(t)
	})
}

func TestACommitOrAMergeIsReverted(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	bad := r.Commit("Break it\n\nAt length.", files{"text": linesWith("1", "one"), "new": ""})
	side := branchOff(r, "side", first, files{"side": "1"}, files{"side": "2"})
	unmerged := branchOff(r, "unmerged", first, files{"unmerged": ""})
	r.Git("merge", "--quiet", "--message", "Merge the side", "side")
	merge := r.Head()
	onto := r.Commit("Move on", files{"text": linesWith("1", "one", "8", "eight")})
	m := mirrorOf(t, r.Dir)
	revert := func(onto, commit types.CommitID) Result {
		return assert.Must(m.Revert(t.Context(), Revert{Onto: onto, Commit: commit, Reason: "It broke\nthe test.", Time: enqueued}))
	}
	made := revert(onto, bad)
	expect(t, "files", filesAt(t, m, made.Commit), files{"side": "2", "text": linesWith("8", "eight")})
	expect(t, "message", logOf(t, m, "%P %B", "-1", string(made.Commit)), string(onto)+" Revert \"Break it\"\n\nThis reverts commit "+string(bad)+".\n\nIt broke the test.")
	expect(t, "again", revert(onto, bad), made)
	expect(t, "twice", revert(made.Commit, bad).Outcome, Empty)
	expect(t, "a merge", filesAt(t, m, revert(onto, merge).Commit), files{"new": "", "text": linesWith("1", "one", "8", "eight")})
	expect(t, "a commit of the side", filesAt(t, m, revert(onto, side).Commit)["side"], "1")
	expect(t, "the first commit", revert(onto, first), Result{Outcome: Conflict, Conflicts: []string{"text"}})
	merged := assert.Must(m.Apply(t.Context(), Change{Onto: onto, Head: made.Commit})).Commit
	later := assert.Must(m.Apply(t.Context(), Change{Onto: merged, Head: unmerged})).Commit
	for commit, want := range map[types.CommitID]bool{first: false, bad: false, merge: false, made.Commit: true, merged: true, later: false} {
		expect(t, "is a revert", assert.Must(m.IsRevert(t.Context(), commit)), want)
	}
	expect(t, "another branch's commit", revert(onto, unmerged).Outcome, Unrelated)
}

func TestAMadeCommitIsKeptUntilItIsLetGo(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	head := branchOff(r, "feature", first, files{"new": ""})
	m := mirrorOf(t, "file://"+r.Dir)
	made := assert.Must(m.Apply(t.Context(), Change{Onto: first, Head: head, Method: mergequeue.Squash}))
	r.Git("branch", "--delete", "--force", "feature")
	survivors := func(purpose string, commits ...types.CommitID) []bool {
		expect(t, "keep", m.Keep(t.Context(), purpose, commits), nil)
		expect(t, "refs", assert.Must(m.Sync(t.Context())), &Refs{Head: first, Branches: map[string]types.CommitID{"main": first}})
		assert.Must(m.git.run(t.Context(), "gc", "--quiet", "--prune=now"))
		m.Close()
		return []bool{m.Has(made.Commit), m.Has(head)}
	}
	expect(t, "kept", survivors("queue", made.Commit, types.CommitID(strings.Repeat("1", 40))), []bool{true, true})
	expect(t, "refs that would make it trusted", len(assert.Must(m.RefsWith(t.Context(), made.Commit))), 0)
	expect(t, "after another purpose has let go", survivors("tries"), []bool{true, true})
	expect(t, "let go", survivors("queue"), []bool{false, false})
}

func TestTasksGetAMadeCommitEvenAfterTheMirrorIsLost(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	one, two := branchOff(r, "one", first, files{"one": "1"}), branchOff(r, "two", first, files{"two": "2"})
	m, checkout := mirrorOf(t, r.Dir), gittest.New(t)
	step := assert.Must(m.Apply(t.Context(), Change{Onto: first, Head: one}))
	tip := assert.Must(m.Apply(t.Context(), Change{Onto: step.Commit, Head: two, Method: mergequeue.Rebase})).Commit
	lose := func() {
		expect(t, "removal", os.RemoveAll(m.dir), nil)
		assert.Must(m.Sync(t.Context()))
		expect(t, "the new clone has it", m.Has(tip), false)
	}
	for name, checkOut := range checkouts(t, m) {
		lose()
		expect(t, name, checkOut(tip, checkout.Dir), nil)
		expect(t, name+": content", readIn(checkout, "one")+readIn(checkout, "two"), "12")
	}
	lose()
	expect(t, "inputs", filesAt(t, m, tip), files{"one": "1", "two": "2", "text": lines})
	assert.Must(m.WritePack(t.Context(), tip, nil, io.Discard))
}

func TestTheOldestGitPushesButSaysThatItCannotMerge(t *testing.T) {
	r, first := newProject(t)
	head := branchOff(r, "feature", first, files{"new": ""})
	useGit(t, "oldest-git", "no oldest git here")
	m := mirrorOf(t, r.Dir)
	_, err := m.Apply(t.Context(), Change{Onto: first, Head: head})
	expectError(t, "merge", err, "cannot merge without a working tree: install 2.38")
	expect(t, "push", assert.Must(m.Push(t.Context(), Update{Ref: "refs/heads/main", From: first, To: head})).Outcome, Pushed)
}
