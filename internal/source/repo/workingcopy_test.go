package repo

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

func TestACommitOfTheWorkingCopyHasItsFilesAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	r := gittest.New(t)
	r.Git("config", "core.splitIndex", "true")
	r.Write(gittest.Files{"data/tracked": "old"})
	data := filepath.Join(r.Dir, "data")
	head := r.Commit("first", gittest.Files{
		".gitignore": "*.log\n", "staged": "old", "both": "old", "deleted": "old", "assumed": "old", "skipped": "old", "sparse": "old", "to-folder": "old",
	})
	m := NewMirror(assert.Must(Locate(t.Context(), r.Dir)), filepath.Join(data, "mirror"), nil)
	t.Cleanup(m.Close)
	assert.Must(m.Sync(t.Context()))
	assert.Equal(t, "without changes", assert.Must(m.CommitWorkingCopy(t.Context(), head, data)), head)

	r.Write(gittest.Files{"stashed": ""})
	r.Git("stash", "push", "--include-untracked", "--", "stashed")
	r.Write(gittest.Files{"staged": "new", "both": "staged", "forced.log": "new"})
	r.Git("add", "--force", "staged", "both", "forced.log")
	r.Git("update-index", "--assume-unchanged", "assumed")
	r.Git("update-index", "--skip-worktree", "skipped", "sparse")
	r.Git("init", "--quiet", "nested")
	for _, name := range []string{"deleted", "sparse", "to-folder"} {
		assert.Equal(t, "removing "+name, os.Remove(filepath.Join(r.Dir, name)), nil)
	}
	r.Write(gittest.Files{
		"both": "new", "assumed": "new", "skipped": "new", "to-folder/-a b": "new", "ignored.log": "new", "data/tracked": "new", "nested/file": "new",
	})
	before := gittest.ReadFiles(t, filepath.Join(r.Dir, ".git"))

	commit := assert.Must(m.CommitWorkingCopy(t.Context(), head, data))
	assert.Equal(t, "a second time", assert.Must(m.CommitWorkingCopy(t.Context(), head, data)), commit)
	assert.Equal(t, "the user's repository", gittest.ReadFiles(t, filepath.Join(r.Dir, ".git")), before)
	assert.Must(m.git.run(t.Context(), "fsck", "--connectivity-only"))
	assert.Equal(t, "the parent", assert.Must(m.git.run(t.Context(), "rev-parse", string(commit)+"^")), string(head))
	content := assert.Must(m.git.run(t.Context(), "grep", "", string(commit)))
	assert.Equal(t, "the files", strings.Split(strings.ReplaceAll(content, string(commit)+":", ""), "\n"), []string{
		".gitignore:*.log", "assumed:new", "both:new", "data/tracked:new", "forced.log:new", "skipped:new", "sparse:old", "staged:new", "to-folder/-a b:new",
	})

	_, err := m.CommitWorkingCopy(t.Context(), head, r.Dir)
	assert.Error(t, "the tree as the data folder", err, "is also the data folder")
}

func TestAFolderChoosesItsRepository(t *testing.T) {
	t.Parallel()
	r := gittest.New(t)
	r.Commit("first", gittest.Files{"sub/file": ""})
	r.Git("remote", "add", "fork", "ssh://git@example.com:2222/me/app")
	r.Git("remote", "add", "origin", "short:Team/app.git")
	r.Git("config", "url.git@example.com:.insteadOf", "short:")
	linked := filepath.Join(t.TempDir(), "linked")
	r.Git("worktree", "add", "--quiet", linked)
	const team, fork, other = "https://example.com/team/app", "https://example.com/me/app.git/", "https://example.org/team/app.git"
	for _, folder := range []string{filepath.Join(r.Dir, "sub"), linked} {
		addresses := Addresses(t.Context(), folder)
		for want, names := range map[string][]string{
			realPath(r.Dir): {team, realPath(r.Dir)}, team: {other, fork, team}, fork: {other, fork}, "": {other, "/elsewhere/app"},
		} {
			assert.Equal(t, "the choice in "+folder, Choose(names, addresses), want)
		}
	}
}
