package repo

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func TestAPollAsksOnlyForTheRefsThatItFollows(t *testing.T) {
	r := gittest.New(t)
	first := r.Commit("first", nil)
	r.Git("update-ref", "refs/pull/1/head", "HEAD")
	trace := filepath.Join(t.TempDir(), "trace")
	t.Setenv("GIT_TRACE_PACKET", trace)
	m := mirrorOf(t, "file://"+r.Dir)
	poll := func() *Refs { return assert.Must(m.Sync(t.Context(), "refs/changes/*")) }
	before := poll()
	expect(t, "an idle poll gives the same refs", poll() == before, true)

	// Each of these changes moves no branch.
	other := types.CommitID(r.Git("commit-tree", "-m", "other", "HEAD^{tree}"))
	r.Git("update-ref", "refs/changes/1", string(other))
	expect(t, "a new try ref", poll().Tries["refs/changes/1"].Commit, other)
	r.Git("update-ref", "-d", "refs/changes/1")
	expect(t, "try refs after it has gone", len(poll().Tries), 0)
	r.Git("checkout", "--quiet", "--detach", string(other))
	expect(t, "a detached HEAD", poll().Head, other)
	r.Git("symbolic-ref", "HEAD", "refs/heads/unborn")
	expect(t, "a HEAD that names no commit", poll().Head, "")
	r.Git("tag", "v1", string(first))
	poll()
	expect(t, "a new tag", assert.Must(m.Resolve(t.Context(), "v1")), first)

	expect(t, "branches", assert.Must(m.ListBranches(t.Context())), []string{"main"})
	sent := string(assert.Must(os.ReadFile(trace)))
	expect(t, "branches and pull requests were sent", []bool{strings.Contains(sent, "refs/heads/main"), strings.Contains(sent, "refs/pull/")}, []bool{true, false})
}

func TestARemoteOriginWithoutBranchesIsPolled(t *testing.T) {
	t.Parallel()
	r := gittest.New(t)
	m := mirrorOf(t, "file://"+r.Dir)
	head := func() types.CommitID { return assert.Must(m.Sync(t.Context())).Head }
	expect(t, "while it is empty", head(), "")
	first := r.Commit("first", nil)
	expect(t, "its first commit", head(), first)
	r.Git("checkout", "--quiet", "--detach")
	r.Git("branch", "--delete", "main")
	second := r.Commit("second", nil)
	expect(t, "a commit on no branch", head(), second)
	expect(t, "in a new mirror", assert.Must(mirrorOf(t, "file://"+r.Dir).Sync(t.Context())).Head, second)
	r.Git("symbolic-ref", "HEAD", "refs/heads/unborn")
	expect(t, "when it is empty again", head(), "")
}
