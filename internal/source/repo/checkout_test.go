package repo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// checkouts returns the two ways in which a commit is checked out: on the service's machine, and on a remote worker.
func checkouts(t *testing.T, m *Mirror) map[string]func(commit types.CommitID, dir string) error {
	replica := newReplica(t, m)
	return map[string]func(types.CommitID, string) error{
		"mirror":  func(commit types.CommitID, dir string) error { return m.Checkout(t.Context(), commit, dir) },
		"replica": func(commit types.CommitID, dir string) error { return checkOutFromReplica(t, m, replica, commit, dir) },
	}
}

func newReplica(t *testing.T, m *Mirror) Replica {
	return Replica{Dir: filepath.Join(t.TempDir(), "replica"), Origin: m.Name, Externals: Externals{Dir: t.TempDir(), Store: cas.New(t.TempDir())}}
}

func checkOutFromReplica(t *testing.T, m *Mirror, replica Replica, commit types.CommitID, dir string) error {
	state := types.RepoState{Commit: commit}
	return replica.Checkout(t.Context(), &types.TaskRequest{Checkout: &state}, dir, &mirrorSupplier{mirror: m, state: state, to: replica.Externals.Store})
}

// mirrorSupplier is the service's side of one checkout, without the network in between.
type mirrorSupplier struct {
	mirror *Mirror
	state  types.RepoState
	// to is the worker's content store.
	to    *cas.Store
	parts []Part
}

func (s *mirrorSupplier) ReadPack(ctx context.Context, submodule string, have []string, to io.Writer) (Pack, error) {
	if submodule == "" {
		return s.mirror.WritePack(ctx, s.state.Commit, have, to)
	}
	return s.mirror.WriteSubmodulePack(ctx, s.parts[slices.IndexFunc(s.parts, func(p Part) bool { return p.Path == submodule })], have, to)
}

func (s *mirrorSupplier) Parts(ctx context.Context, skipLFS bool) (sent []Part, err error) {
	s.parts, err = s.mirror.Parts(ctx, s.state, skipLFS)
	for _, part := range s.parts {
		part.bare, part.mayBeLocal = "", false
		sent = append(sent, part)
	}
	return sent, err
}

func (s *mirrorSupplier) FetchTree(ctx context.Context, tree types.Digest) error {
	dir := s.to.Scratch(tree.Hash)
	if err := errors.Join(os.MkdirAll(dir, 0o700), s.mirror.Externals().Store.Materialize(ctx, tree, dir)); err != nil {
		return err
	}
	_, err := s.to.Collect(ctx, dir, []string{"."})
	return err
}

// describedSupplier is a service that has described the checkout earlier.
type describedSupplier struct {
	*mirrorSupplier
	parts []Part
}

func (s describedSupplier) Parts(context.Context, bool) ([]Part, error) { return s.parts, nil }

func expectError(t *testing.T, what string, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want an error with %q", what, err, text)
	}
}

func readIn(r *gittest.Repo, path string) string {
	return string(assert.Must(os.ReadFile(filepath.Join(r.Dir, path))))
}

// putFirstInPath makes a shell script the program that a name stands for, until the test ends.
func putFirstInPath(t *testing.T, name, script string) {
	dir := t.TempDir()
	gittest.WriteFiles(t, dir, files{name: "#!/bin/sh\n" + script + "\n"})
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func TestSubmodulesAreCheckedOutAsGitWould(t *testing.T) {
	t.Parallel()
	inner, library, r := gittest.New(t), gittest.New(t), gittest.New(t)
	inner.Commit("inner", files{"file": "inner"})
	library.Git("submodule", "add", inner.Dir, "inner")
	library.Commit("pinned", files{"file": "pinned"})
	r.Git("submodule", "add", "--name", `odd=na"me.url`, library.Dir, "a library")
	r.Git("submodule", "add", inner.Dir, "unwanted")
	r.Git("config", "--file", ".gitmodules", "submodule.unwanted.update", "none")
	commit := r.Commit("first", nil)
	library.Commit("later", files{"file": "later"})

	checkout := gittest.New(t)
	expect(t, "error", mirrorOf(t, r.Dir).Checkout(t.Context(), commit, checkout.Dir), nil)
	expect(t, "files", []string{readIn(checkout, "a library/file"), readIn(checkout, "a library/inner/file")}, []string{"pinned", "inner"})
	expect(t, "the unwanted one", gittest.ReadFiles(t, filepath.Join(checkout.Dir, "unwanted")), files{})
	expect(t, "changes", checkout.Git("status", "--porcelain"), "")
	expect(t, "git's folder", readIn(checkout, "a library/inner/.git"), `gitdir: ../../.git/modules/odd=na"me.url/modules/inner`+"\n")
}

func TestAReplicaHasItsRefsWhereReftableIsTheDefault(t *testing.T) {
	if recent, err := exec.LookPath("recent-git"); err == nil {
		putFirstInPath(t, "git", `exec '`+assert.Must(filepath.EvalSymlinks(recent))+`' "$@"`)
	}
	existing := filepath.Join(t.TempDir(), "existing")
	if _, err := (git{}).run(t.Context(), "init", "--bare", "--ref-format=reftable", existing); err != nil {
		t.Skip("no git with reftable here")
	}
	t.Setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
	r := gittest.New(t)
	commit := r.Commit("first", nil)
	r.Git("tag", "v1")
	m := mirrorOf(t, r.Dir)
	for _, dir := range []string{filepath.Join(t.TempDir(), "new"), existing} {
		checkout := gittest.New(t)
		expect(t, "error", checkOutFromReplica(t, m, Replica{Dir: dir, Origin: m.Name}, commit, checkout.Dir), nil)
		expect(t, "refs", checkout.Git("for-each-ref", "--format=%(refname)", "refs/tags", "refs/remotes/origin/main"), "refs/remotes/origin/main\nrefs/tags/v1")
	}
}

const lfsAttributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n"

func TestACheckoutGetsItsLFSFilesOrFails(t *testing.T) {
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Skip("no git-lfs here")
	}
	newRepo := func(data string) *gittest.Repo {
		r := gittest.New(t)
		r.Git("lfs", "install", "--local", "--skip-repo")
		r.Commit("first", files{".gitattributes": lfsAttributes, "sub/data.bin": data})
		return r
	}
	// The user has not set up the filter.
	settings := filepath.Join(t.TempDir(), "gitconfig")
	t.Setenv("GIT_CONFIG_GLOBAL", settings)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	r := newRepo("large")
	commit := r.Head()
	r.Git("submodule", "add", newRepo("also large").Dir, "library")
	withLibrary := r.Commit("second", nil)
	m, checkout := mirrorOf(t, r.Dir), gittest.New(t)
	for name, checkOut := range checkouts(t, m) {
		expect(t, name, checkOut(commit, checkout.Dir), nil)
		expect(t, name+": content and changes", []string{readIn(checkout, "sub/data.bin"), checkout.Git("status", "--porcelain")}, []string{"large", ""})
	}
	expect(t, "with a submodule", m.Checkout(t.Context(), withLibrary, checkout.Dir), nil)
	expect(t, "its content", readIn(checkout, "library/sub/data.bin"), "also large")

	// The user has set up the filter, and the host has lost the file.
	assert.Must(gitIn(checkout.Dir).run(t.Context(), "lfs", "install", "--skip-repo"))
	gittest.WriteFiles(t, r.Dir, files{".git/lfs": gittest.Deleted})
	expect(t, "from the cache", m.Checkout(t.Context(), commit, checkout.Dir), nil)
	m = mirrorOf(t, r.Dir)
	err := m.Checkout(t.Context(), commit, checkout.Dir)
	expectError(t, "a lost file", err, `make "git lfs pull" work`)
	expect(t, "the mirror is blamed", errors.Is(err, errDamaged) || !m.repairedAt.IsZero(), false)
}

func TestWithoutGitLFSOnlyPointersAreRefused(t *testing.T) {
	putFirstInPath(t, "git-lfs", "exit 127")
	pointer := lfsPointerPrefix + "v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 5\n"
	r := gittest.New(t)
	plain := r.Commit("no pointer", files{".gitattributes": lfsAttributes, "early.bin": "committed as it is", "example.txt": pointer})
	commit := r.Commit("a pointer", files{"data.bin": pointer})
	m, checkout := mirrorOf(t, r.Dir), gittest.New(t)
	for name, checkOut := range checkouts(t, m) {
		expect(t, name, checkOut(plain, checkout.Dir), nil)
		expectError(t, name, checkOut(commit, checkout.Dir), `"data.bin" are kept in Git LFS; install git-lfs`)
	}
	t.Setenv(skipLFSVariable, "1")
	expect(t, "when pointers are wanted", m.Checkout(t.Context(), commit, checkout.Dir), nil)
	expect(t, "content", readIn(checkout, "data.bin"), pointer)
}

func TestTheOldestGitThatIsAcceptedWorks(t *testing.T) {
	oldest, err := exec.LookPath("oldest-git")
	if err != nil {
		t.Skip("no oldest git here")
	}
	r := gittest.New(t)
	library := gittest.New(t)
	library.Commit("library", files{"file": "library"})
	r.SetSubmodule("library", library.Dir, library)
	r.Commit("first", nil)
	putFirstInPath(t, "git", `exec '`+assert.Must(filepath.EvalSymlinks(oldest))+`' "$@"`)
	expect(t, "version", strings.HasPrefix(assert.Must(CheckGit(t.Context())), fmt.Sprintf("%d.%d.", minGitMajor, minGitMinor)), true)
	m, checkout := mirrorOf(t, "file://"+r.Dir), gittest.New(t)
	commit := r.Commit("second", files{"file": "content"})
	expect(t, "head", assert.Must(m.Sync(t.Context())).Head, commit)
	expect(t, "resolved", assert.Must(m.Resolve(t.Context(), "main")), commit)
	for name, checkOut := range checkouts(t, m) {
		expect(t, name, checkOut(commit, checkout.Dir), nil)
		expect(t, name+": content", readIn(checkout, "file")+" "+readIn(checkout, "library/file"), "content library")
	}
}

func TestAnOldGitIsRefused(t *testing.T) {
	for version, tooOld := range map[string]bool{
		"1.99.0": true, "2.9.5": true, "2.29.3": true, "2.30.0": false, "2.39.5 (Apple Git-154)": false, "2.47.1.windows.1": false, "3.0.0": false,
	} {
		putFirstInPath(t, "git", "echo 'git version "+version+"'")
		_, err := Locate(t.Context(), "https://example.com/app.git")
		if tooOld {
			expectError(t, version, err, "git "+version+" is too old: install 2.30")
		} else {
			expect(t, version, err, nil)
		}
	}
}
