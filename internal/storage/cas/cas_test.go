package cas

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/fuzztest"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

type files = gittest.Files

type fixture struct {
	*Store
	t *testing.T
}

func newFixture(t *testing.T) fixture { return fixture{New(t.TempDir()), t} }

func (f fixture) put(content files) types.Digest {
	dir := f.t.TempDir()
	gittest.WriteFiles(f.t, dir, content)
	return assert.Must(f.Collect(f.t.Context(), dir, []string{"."}))
}

func (f fixture) expect(tree types.Digest, want files) {
	f.t.Helper()
	dir := f.t.TempDir()
	if err := f.Materialize(f.t.Context(), tree, dir); err != nil {
		f.t.Fatal(err)
	}
	if diff := cmp.Diff(want, gittest.ReadFiles(f.t, dir)); diff != "" {
		f.t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestATreeComesBackAsItWas(t *testing.T) {
	f := newFixture(t)
	content := files{
		"empty": "", "bin/run": "#!/bin/sh", "a/b/c": "deep", "link": "-> a/b", "dangling": "-> /nowhere",
		"large": strings.Repeat("0123456789", smallBlob/5), "with space\nand é": "x", "\uef85": "private use",
	}
	if os.WriteFile(filepath.Join(t.TempDir(), "\xe9"), nil, 0o600) == nil {
		content["caf\xe9"], content["to"] = "Latin-1", "-> caf\xe9"
	}
	f.expect(f.put(content), content)
}

func TestDigestsAreThoseOfTheRemoteExecutionAPI(t *testing.T) {
	f := newFixture(t)
	const hello = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824"
	if got := f.put(nil).String(); got != "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855/0" {
		t.Errorf("the empty tree is %s", got)
	}
	var message strings.Builder
	if err := f.Read(&message, f.put(files{"a": "hello"})); err != nil {
		t.Fatal(err)
	}
	// Directory{files: [{name: "a", digest: {hash, size_bytes: 5}}]}
	if want := "\x0a\x49\x0a\x01a\x12\x44\x0a\x40" + hello + "\x10\x05"; message.String() != want {
		t.Errorf("got %q, want %q", message.String(), want)
	}
}

func TestMerging(t *testing.T) {
	f := newFixture(t)
	a, b, c := f.put(files{"d/a": "1", "same": "s"}), f.put(files{"b": "2", "same": "s"}), f.put(files{"d/c": "3"})
	f.expect(assert.Must(f.Union(a, types.Digest{}, b, c)), files{"d/a": "1", "b": "2", "d/c": "3", "same": "s"})
	for _, other := range []files{{"d/a": "other"}, {"d/a": "#!1"}, {"d/a/x": "1"}, {"d/a": "-> 1"}} {
		if _, err := f.Union(a, f.put(other)); !errors.Is(err, ErrConflict) || !strings.Contains(err.Error(), `"d/a"`) {
			t.Errorf("%v: got %v, want a conflict at d/a", other, err)
		}
	}
	f.expect(assert.Must(f.Overlay(a, f.put(files{"d": "-> /etc", "same/x": "now a folder"}), c)), files{"d/c": "3", "same/x": "now a folder"})
}

func TestCollectTakesOnlyWhatIsNamedAndThere(t *testing.T) {
	f, dir := newFixture(t), t.TempDir()
	gittest.WriteFiles(t, dir, files{"out/a": "1", "out/sub/b": "2", "other/c": "3", "other/d": "4"})
	if err := syscall.Mkfifo(filepath.Join(dir, "out/pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	tree := assert.Must(f.Collect(t.Context(), dir, []string{"out", "out/sub", "other/c", "absent", "other/c/below"}))
	f.expect(tree, files{"out/a": "1", "out/sub/b": "2", "other/c": "3"})
}

func TestMaterializeWritesThroughNoSymlinkAndSharesNothing(t *testing.T) {
	f, dir, outside := newFixture(t), t.TempDir(), t.TempDir()
	content := files{"d/a": "1", "f": "2"}
	tree := f.put(content)
	gittest.WriteFiles(t, dir, files{"d": "-> " + outside, "f": "-> " + outside + "/f"})
	if err := errors.Join(f.Materialize(t.Context(), tree, dir), os.WriteFile(filepath.Join(dir, "f"), []byte("3"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if leaked := gittest.ReadFiles(t, outside); len(leaked) > 0 {
		t.Errorf("written outside: %v", leaked)
	}
	f.expect(tree, content)
}

func TestNamesThatLeadOutAreRefused(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"..", "a/b", ""} {
		tree := assert.Must(f.PutFolder(Folder{name: {Digest: f.put(nil)}}))
		if err := f.Materialize(t.Context(), tree, t.TempDir()); err == nil || !strings.Contains(err.Error(), "impossible name") {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestNamesThatMeanSomethingElseOnWindowsAreRefusedThere(t *testing.T) {
	f := newFixture(t)
	for name, isGood := range map[string]bool{
		`..\..\out`: false, `a\b`: false, `C:out`: false, "file:stream": false, ".. ": false, "name.": false, "what?": false,
		"NUL": false, "con.txt": false, "aux .c": false, "Com1": false, "LPT²": false, "CONOUT$": false,
		"console": true, "com10": true, "null.txt": true, ".git": true, "a b": true, "x.aux": true,
	} {
		for _, entry := range []Entry{{Digest: f.put(nil)}, {Kind: Directory, Digest: f.put(nil)}, {Kind: Symlink, Target: "x"}} {
			tree := assert.Must(f.Nest("sub/"+name, entry))
			for _, f.onWindows = range []bool{false, true} {
				dir := t.TempDir()
				err := f.Materialize(t.Context(), tree, dir)
				made := len(assert.Must(os.ReadDir(filepath.Join(dir, "sub")))) == 1
				if want := isGood || !f.onWindows; made != want || (err == nil) != want {
					t.Errorf("%q with onWindows %v: made is %v, and the error %v", name, f.onWindows, made, err)
				}
			}
		}
	}
}

func TestAllOfATreeHasOneTime(t *testing.T) {
	f := newFixture(t)
	content := files{"build/app": "", "top": ""}
	for i := range 200 {
		content["src/deep/"+strings.Repeat("x", i+1)] = "source"
	}
	tree := f.put(content)
	dir, after := t.TempDir(), time.Now()
	assert.Equal(t, "laying out", f.MaterializeAfter(t.Context(), tree, dir, after), nil)
	want := assert.Must(os.Stat(filepath.Join(dir, "top"))).ModTime()
	assert.Equal(t, "it is later than asked for", want.After(after), true)
	content["src"], content["src/deep"] = "", ""
	for path := range content {
		assert.Equal(t, "the time of "+path, assert.Must(os.Stat(filepath.Join(dir, path))).ModTime(), want)
	}
}

func TestDamagedBlobsAreAllFoundAtOnceAndCanBeStoredAgain(t *testing.T) {
	f := newFixture(t)
	content := files{"a": "one", "b": "two"}
	tree := f.put(content)
	for _, entry := range assert.Must(f.Folder(tree)) {
		if err := os.WriteFile(f.path(entry.Digest), []byte("bad"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := f.Materialize(t.Context(), tree, t.TempDir()); !errors.Is(err, ErrMissing) || f.Complete(tree) {
		t.Errorf("got %v, want the tree to be missing blobs", err)
	}
	f.expect(f.put(content), content)
	if !f.Complete(tree) {
		t.Error("the tree is still not complete")
	}
}

func TestASweepSparesTheTreesInUse(t *testing.T) {
	f := newFixture(t)
	f.IsCache = true
	kept := files{"deep/down/file": "kept", "shared": "both"}
	used, unused := f.put(kept), f.put(files{"file": "lost", "shared": "both"})
	f.Use("task", used)
	sweep := func() {
		old := time.Now().Add(-time.Hour)
		for _, path := range assert.Must(filepath.Glob(filepath.Join(f.dir, "??/*"))) {
			assert.Equal(t, "aging", os.Chtimes(path, old, old), nil)
		}
		assert.Must(f.Sweep(t.Context(), retention.Limit{}, old.Add(time.Minute)))
	}
	sweep()
	f.expect(used, kept)
	assert.Equal(t, "the other is there", f.Has(unused), false)
	f.ForgetUses(f.Users())
	sweep()
	assert.Equal(t, "what is left in the end", assert.Must(filepath.Glob(filepath.Join(f.dir, "??/*"))), nil)
}

func FuzzFolder(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Cost = 5
	store := New(f.TempDir())
	fuzz.Add([]byte("\x1a\x06\x0a\x01a\x12\x01b"))
	fuzz.Add([]byte("caf\xe9 \uefe9"))
	fuzz.Fuzz(func(t *testing.T, data []byte) {
		if name := string(data); unescape(escape(name)) != name || !utf8.ValidString(escape(name)) {
			t.Errorf("%q is kept as %q", name, escape(name))
		}
		folder, _ := store.Folder(assert.Must(store.putBytes(data)))
		for name := range folder {
			if !filepath.IsLocal(name) || filepath.Base(name) != name {
				t.Errorf("the name %q was taken", name)
			}
		}
	})
}
