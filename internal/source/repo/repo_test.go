package repo

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

type files = gittest.Files

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mirrorOf(t testing.TB, address string) *Mirror {
	m := NewMirror(assert.Must(Locate(t.Context(), address)), filepath.Join(t.TempDir(), "mirror"), cas.New(t.TempDir()))
	t.Cleanup(m.Close)
	assert.Must(m.Sync(t.Context()))
	return m
}

func inputsOf(t *testing.T, m *Mirror, commit types.CommitID, inputs spec.Inputs) files {
	t.Helper()
	dir := t.TempDir()
	tree, err := m.Inputs(t.Context(), commit, inputs, "app")
	if err := errors.Join(err, m.trees.store.Materialize(t.Context(), tree, dir)); err != nil {
		t.Fatal(err)
	}
	return gittest.ReadFiles(t, dir)
}

func TestEveryKindOfOriginIsMirroredAndOnlyRead(t *testing.T) {
	for name, address := range map[string]func(*gittest.Repo) string{
		"a path":      func(r *gittest.Repo) string { return r.Dir },
		"a subfolder": func(r *gittest.Repo) string { return filepath.Join(r.Dir, "sub") },
		"a URL":       func(r *gittest.Repo) string { return "file://" + r.Dir },
		"a bare one":  func(r *gittest.Repo) string { r.Git("clone", "--bare", ".", "../b.git"); return r.Dir + "/../b.git" },
		"a work tree": func(r *gittest.Repo) string { r.Git("worktree", "add", "--detach", "../w"); return r.Dir + "/../w" },
		"a shallow one": func(r *gittest.Repo) string {
			r.Git("clone", "--depth=1", "file://"+r.Dir, "../s")
			return r.Dir + "/../s"
		},
	} {
		for _, format := range []string{"sha1", "sha256"} {
			t.Run(name+" with "+format, func(t *testing.T) {
				t.Parallel()
				r := gittest.New(t, "--object-format="+format)
				r.Commit("first", files{"sub/a": "1"})
				head := r.Commit("second", files{"sub/a": "2"})
				at := address(r)
				before := gittest.ReadFiles(t, filepath.Dir(r.Dir))
				m := mirrorOf(t, at)
				expect(t, "refs", assert.Must(m.Sync(t.Context())), &Refs{Head: head, Branches: map[string]types.CommitID{"main": head}})
				expect(t, "files", inputsOf(t, m, head, spec.WholeTree()), files{"sub/a": "2"})
				expect(t, "the origin", gittest.ReadFiles(t, filepath.Dir(r.Dir)), before)
			})
		}
	}
}

func TestOriginsThatAreRefusedOrRenamed(t *testing.T) {
	t.Setenv("GIT_CEILING_DIRECTORIES", os.TempDir())
	for _, path := range []string{t.TempDir(), "/no/such/folder"} {
		if _, err := Locate(t.Context(), path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v", path, err)
		}
	}
	for address, want := range map[string][2]string{
		"https://user:secret@example.com/a/app.git/": {"https://example.com/a/app.git/", "app"},
		"git@example.com:lib":                        {"git@example.com:lib", "lib"},
	} {
		origin := assert.Must(Locate(t.Context(), address))
		expect(t, "names", [2]string{string(origin.Name), origin.ShortName()}, want)
	}
}

func TestTheRepositoryOfAHookIsNotTakenForTheOrigin(t *testing.T) {
	r, other := gittest.New(t), gittest.New(t)
	head := r.Commit("first", nil)
	t.Setenv("GIT_DIR", filepath.Join(other.Dir, ".git"))
	expect(t, "head", assert.Must(mirrorOf(t, r.Dir).Sync(t.Context())).Head, head)
}

func TestSelectingInputs(t *testing.T) {
	r := gittest.New(t)
	all := files{"run": "#!/bin/sh", "link": "-> src/a.go", "src/a.go": "a", "src/b.txt": "b", "src/deep/c.go": "c", "[id]/x": "x", "i/x": "y"}
	head := r.Commit("first", all)
	m := mirrorOf(t, r.Dir)
	in := func(root string, paths ...string) spec.Inputs { return spec.Inputs{Root: root, Paths: paths} }
	for _, c := range []struct {
		inputs spec.Inputs
		want   files
	}{
		{spec.WholeTree(), all},
		{spec.Inputs{}, files{}},
		{in(".", "run", "src/deep", "absent", "run/below"), files{"run": "#!/bin/sh", "src/deep/c.go": "c"}},
		{in(".", "*/*.go", "[id]"), files{"src/a.go": "a", "[id]/x": "x"}},
		{in("src", "deep"), files{"deep/c.go": "c"}},
		{in("..", "app/link"), files{"app/link": "-> src/a.go"}},
		{in("../app", "run"), files{"run": "#!/bin/sh"}},
		{spec.Inputs{Root: "..", Paths: []string{"."}, Excludes: []string{`^app/[^s]`, `\.go$`}}, files{"app/src/b.txt": "b"}},
	} {
		expect(t, strings.Join(c.inputs.Paths, " "), inputsOf(t, m, head, c.inputs), c.want)
	}
	for _, outside := range []spec.Inputs{in("..", "other"), in("../..", "app"), in(".", "../app"), in("/", "etc")} {
		if _, err := m.Inputs(t.Context(), head, outside, "app"); !retry.IsPermanent(err) || !strings.Contains(err.Error(), "outside the repository") {
			t.Errorf("%+v: got %v", outside, err)
		}
	}
}

func TestANewCommitCostsOnlyWhatItChanged(t *testing.T) {
	r := gittest.New(t)
	first := r.Commit("first", files{"a/1": "1", "a/2": "2", "b/3": "3", "b/4": "4"})
	second := r.Commit("second", files{"b/4": "changed"})
	m := mirrorOf(t, r.Dir)
	inputsOf(t, m, first, spec.WholeTree())
	before := len(m.trees.digests)
	expect(t, "the changed file", inputsOf(t, m, second, spec.WholeTree())["b/4"], "changed")
	expect(t, "objects converted: the file, its folder and the root", len(m.trees.digests)-before, 3)
}

func TestATreeThatGitWouldNotCheckOutIsRefused(t *testing.T) {
	r := gittest.New(t)
	r.Commit("first", files{"a": "1"})
	tree := r.Feed("040000 tree "+r.Git("rev-parse", "HEAD^{tree}")+"\t.git\n", "mktree")
	r.Git("update-ref", "refs/heads/main", r.Git("commit-tree", "-m", "odd", tree))
	if _, err := mirrorOf(t, r.Dir).Inputs(t.Context(), r.Head(), spec.WholeTree(), "app"); !retry.IsPermanent(err) {
		t.Errorf("got %v", err)
	}
}

func TestAMirrorMendsItself(t *testing.T) {
	for name, damage := range map[string]func(t *testing.T, dir string){
		"gone":            func(t *testing.T, dir string) { gittest.WriteFiles(t, dir, files{".": gittest.Deleted}) },
		"without objects": func(t *testing.T, dir string) { gittest.WriteFiles(t, dir, files{"objects/pack": gittest.Deleted}) },
		"with a bad HEAD": func(t *testing.T, dir string) { gittest.WriteFiles(t, dir, files{"HEAD": "nonsense"}) },
		"with old locks": func(t *testing.T, dir string) {
			gittest.WriteFiles(t, dir, files{"refs/heads/main.lock": "", "HEAD.lock": ""})
		},
	} {
		for _, found := range []string{"a poll", "a read", "a checkout"} {
			t.Run(name+", found by "+found, func(t *testing.T) {
				t.Parallel()
				r := gittest.New(t)
				head := r.Commit("first", files{"a": "1"})
				m := mirrorOf(t, "file://"+r.Dir)
				damage(t, m.dir)
				switch found {
				case "a poll":
					head = r.Commit("second", nil)
					expect(t, "head", assert.Must(m.Sync(t.Context())).Head, head)
				case "a checkout":
					expect(t, "error", m.Checkout(t.Context(), head, t.TempDir()), nil)
				}
				expect(t, "files", inputsOf(t, m, head, spec.WholeTree()), files{"a": "1"})
			})
		}
	}
}

func TestAnEarlierCopyServesWhileTheOriginIsAway(t *testing.T) {
	r := gittest.New(t)
	head := r.Commit("first", nil)
	earlier := mirrorOf(t, r.Dir)
	gittest.WriteFiles(t, r.Dir, files{".git": gittest.Deleted})
	refs, err := NewMirror(earlier.Origin, earlier.dir, nil).Sync(t.Context())
	if err == nil || refs == nil || refs.Head != head {
		t.Errorf("got %+v, %v", refs, err)
	}
}

func TestResolveKnowsTheUsersOwnNames(t *testing.T) {
	r := gittest.New(t)
	first := r.Commit("first", nil)
	r.Git("tag", "-a", "-m", "tag", "v1")
	r.Commit("second", nil)
	local, remote := mirrorOf(t, r.Dir), mirrorOf(t, "file://"+r.Dir)
	for _, m := range []*Mirror{local, remote} {
		for _, name := range []string{"v1", "HEAD~1", "main^", first.Short()} {
			expect(t, name, assert.Must(m.Resolve(t.Context(), name)), first)
		}
		for _, name := range []string{"nothing", "--all", "^main", ""} {
			if id, err := m.Resolve(t.Context(), name); err == nil {
				t.Errorf("%q is %s", name, id)
			}
		}
	}
	unlisted := r.Git("commit-tree", "-m", "subject", "HEAD^{tree}")
	r.Git("update-ref", "refs/remotes/origin/main", unlisted)
	id := assert.Must(local.Resolve(t.Context(), "origin/main"))
	expect(t, "description", assert.Must(local.Describe(t.Context(), []types.CommitID{id}))[id], Description{"subject", "Test Author", "author@example.com"})
}

func TestFindFileFollowsSymlinksInsideTheTree(t *testing.T) {
	r := gittest.New(t)
	head := r.Commit("first", files{"ci/real": "text", "link": "-> ci/real", "out": "-> /etc/passwd", "dangling": "-> nothing", "loop": "-> loop"})
	m := mirrorOf(t, r.Dir)
	for _, path := range []string{"out", "dangling", "loop", "ci", "absent", "link/below"} {
		expect(t, path, assert.Must(m.FindFile(t.Context(), head, path)), "")
	}
	expect(t, "content", string(assert.Must(m.ReadFile(t.Context(), assert.Must(m.FindFile(t.Context(), head, "link")), 3))), "tex")
}

func TestCheckoutHasHistoryTagsAndSubmodules(t *testing.T) {
	library, r := gittest.New(t), gittest.New(t)
	library.Commit("library", files{"lib": "code"})
	r.Commit("first", nil)
	r.Git("tag", "v1")
	r.Git("submodule", "add", library.Dir, "vendor")
	commit := r.Commit("second", nil)
	r.Commit("third", nil)
	m, checkout := mirrorOf(t, r.Dir), gittest.New(t)
	if err := m.Checkout(t.Context(), commit, checkout.Dir); err != nil {
		t.Fatal(err)
	}
	expect(t, "describe", checkout.Git("describe", "--tags", "--abbrev=8", "--dirty"), "v1-1-g"+commit.Short())
	expect(t, "submodule", string(assert.Must(os.ReadFile(filepath.Join(checkout.Dir, "vendor/lib")))), "code")
	if _, hasContent := inputsOf(t, m, commit, spec.WholeTree())["vendor/lib"]; hasContent {
		t.Error("plain inputs hold the submodule's files")
	}
}

// A dangling link simulates an object that "git gc" removes during the clone.
func TestARepositoryWhoseFilesCannotAllBeLinkedIsStillMirrored(t *testing.T) {
	r := gittest.New(t)
	head := r.Commit("first", files{"a": "1"})
	gittest.WriteFiles(t, r.Dir, files{".git/objects/00/gone": "-> nowhere"})
	expect(t, "files", inputsOf(t, mirrorOf(t, r.Dir), head, spec.WholeTree()), files{"a": "1"})
}

func TestACommitThatNoBranchHasSurvivesANewClone(t *testing.T) {
	origin := gittest.New(t)
	origin.Commit("base", files{"file": "base"})
	origin.Git("checkout", "--quiet", "--detach")
	change := origin.Commit("change", files{"file": "change"})
	origin.Git("update-ref", "refs/pull/1/head", "HEAD")
	origin.Git("checkout", "--quiet", "main")
	for name, read := range map[string]func(*Mirror){
		"inputs": func(m *Mirror) {
			expect(t, "inputs", inputsOf(t, m, change, spec.WholeTree()), files{"file": "change"})
		},
		"a file": func(m *Mirror) {
			id := assert.Must(m.FindFile(t.Context(), change, "file"))
			expect(t, "content", string(assert.Must(m.ReadFile(t.Context(), id, 100))), "change")
		},
		"a checkout": func(m *Mirror) { expect(t, "checking out", m.Checkout(t.Context(), change, t.TempDir()), nil) },
		"a pack":     func(m *Mirror) { assert.Must(m.WritePack(t.Context(), change, nil, io.Discard)) },
	} {
		// A file URL prevents git from linking all of the origin's objects.
		m := mirrorOf(t, "file://"+origin.Dir)
		assert.Must(m.Sync(t.Context()))
		expect(t, name+": the new mirror has the commit", m.Has(change), false)
		read(m)
	}
}
