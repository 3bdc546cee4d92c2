package repo

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func TestSubmodulesAndLFSFilesAreFetchedOnceWithTheRepositorysLogin(t *testing.T) {
	t.Parallel()
	host := gittest.NewHTTPHost(t)
	inner, library, r := host.NewRepo("inner"), host.NewRepo("library"), host.NewRepo("app")
	inner.Commit("inner", files{"tool.bin": "#!inner"})
	library.SetSubmodule("inner", "git@127.0.0.1:inner.git", inner)
	library.Commit("library", files{"file": "library"})
	library.Git("tag", "v1")
	r.SetSubmodule("vendor/library", "../library.git", library)
	commit := r.Commit("first", files{"data.bin": "large", "huge/a.bin": "unwanted", ".lfsconfig": "[lfs]\nfetchexclude = huge\n"})
	m := mirrorOf(t, host.SignedIn("app"))

	host.TakeRequests()
	for name, checkOut := range checkouts(t, m) {
		checkout := gittest.New(t)
		expect(t, name, checkOut(commit, checkout.Dir), nil)
		expect(t, name+": dissociate", Dissociate(t.Context(), checkout.Dir), nil)
		// The checkout works in another place, and names no folder outside itself.
		before := checkout.Dir
		checkout.Dir += "-moved"
		expect(t, "move", os.Rename(before, checkout.Dir), nil)
		all := gittest.ReadFiles(t, checkout.Dir)
		expect(t, name+": files", []string{all["data.bin"], all["vendor/library/file"], all["vendor/library/inner/tool.bin"]}, []string{"large", "library", "#!inner"})
		expect(t, name+": the excluded file", strings.HasPrefix(all["huge/a.bin"], lfsPointerPrefix), true)
		expect(t, name+": changes", checkout.Git("status", "--porcelain"), "")
		expect(t, name+": tags", checkout.Git("-C", "vendor/library", "describe", "--tags"), "v1")
		checkout.Git("submodule", "foreach", "--recursive", "git", "fsck")
		for path, content := range all {
			if strings.Contains(content, gittest.HostPassword) || strings.HasSuffix(path, "alternates") || strings.Contains(content, before) {
				t.Errorf("%s: %s has the password, or leads out of the folder", name, path)
			}
		}
	}
	requests := host.TakeRequests("/")
	for _, path := range []string{"/library.git/info/refs", "/inner.git/info/refs", "/app.git/info/lfs/objects/batch", "/inner.git/info/lfs/objects/batch"} {
		others := func(r gittest.HostRequest) bool { return r.Path != path || r.Password == "" }
		expect(t, "requests for "+path, len(slices.DeleteFunc(slices.Clone(requests), others)), 1)
	}

	forImage := gittest.New(t)
	expect(t, "for an image", m.CheckoutFor(t.Context(), &types.TaskRequest{Image: "golang", Checkout: &types.RepoState{Repo: m.Name, Commit: commit}}, forImage.Dir), nil)
	expect(t, "its git needs Git LFS", strings.Contains(forImage.Git("config", "--local", "--list"), "git-lfs"), false)
	expect(t, "its changes", forImage.Git("status", "--porcelain"), "")

	// A sweep spares what may be in use. What it has removed is fetched again.
	for _, age := range []time.Duration{0, 2 * inUseFor} {
		for _, dir := range assert.Must(filepath.Glob(filepath.Join(m.Externals().Dir, "*"))) {
			expect(t, "aging", os.Chtimes(dir, time.Time{}, time.Now().Add(-age)), nil)
		}
		expect(t, "shelves", len(m.Externals().Caches()), 3)
		for _, item := range m.Externals().Caches() {
			expect(t, "removed", assert.Must(item.Remove()), age > 0)
		}
	}
	expect(t, "after the sweep", m.Checkout(t.Context(), commit, t.TempDir()), nil)
	expect(t, "it is fetched again", len(host.TakeRequests("/library.git")) > 0, true)
}

// useOwnLogin gives this machine's git the login for every host, as a credential helper of the user's would.
func useOwnLogin(t *testing.T) {
	dir := t.TempDir()
	gittest.WriteFiles(t, dir, files{"gitconfig": "[credential]\nhelper = \"!f() { echo username=me; echo password=" + gittest.HostPassword + "; }; f\"\n"})
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(dir, "gitconfig"))
}

func TestAnotherHostGetsOnlyTheMachinesOwnLogin(t *testing.T) {
	host, other := gittest.NewHTTPHost(t), gittest.NewHTTPHost(t)
	library, r := other.NewRepo("library"), host.NewRepo("app")
	library.Commit("library", files{"data.bin": "large"})
	r.SetSubmodule("library", other.URL+"/library.git", library)
	state := types.RepoState{Commit: r.Commit("first", nil)}
	m, checkout := mirrorOf(t, host.SignedIn("app")), gittest.New(t)
	parts := assert.Must(m.Parts(t.Context(), state, false))
	expect(t, "the service lacks it", parts[1].Missing != "", true)
	for _, request := range other.TakeRequests("/") {
		expect(t, "the password for "+request.Path, request.Password, "")
	}

	// Only the worker has a login for the other host.
	useOwnLogin(t)
	replica := newReplica(t, m)
	for i := range 2 {
		service := describedSupplier{mirrorSupplier: &mirrorSupplier{mirror: m, state: state, to: replica.Externals.Store}, parts: parts}
		expect(t, "error", replica.Checkout(t.Context(), &types.TaskRequest{Checkout: &state}, checkout.Dir, service), nil)
		expect(t, "content", readIn(checkout, "library/data.bin"), "large")
		expect(t, "the host was asked", len(other.TakeRequests("/")) > 0, i == 0)
	}
}

func TestAnUntrustedChangeGetsOnlyWhatItsBaseNames(t *testing.T) {
	useOwnLogin(t)
	host, stranger := gittest.NewHTTPHost(t), gittest.NewHTTPHost(t)
	secret, public, library, r := host.NewRepo("secret"), host.NewRepo("public"), host.NewRepo("library"), host.NewRepo("app")
	secret.Commit("secret", files{"secret.bin": "secret"})
	public.Commit("public", files{"public.bin": "public"})
	library.Commit("library", files{"file": "library"})
	r.SetSubmodule("library", "../library.git", library)
	base := r.Commit("base", nil)
	m := mirrorOf(t, host.SignedIn("app"))

	// checkOut makes a change on top of base, and checks it out in both ways.
	checkOut := func(change func(), wantError string) (all files) {
		t.Helper()
		r.Git("checkout", "--quiet", "--detach", string(base))
		change()
		state := types.RepoState{Commit: r.Commit("change", nil), Patch: types.Patch{Ref: "refs/pull/1/head", Untrusted: true}}
		r.Git("update-ref", "refs/pull/1/head", "HEAD")
		r.Git("checkout", "--quiet", "main")
		assert.Must(m.Sync(t.Context(), "refs/pull/*"))
		request, replica := &types.TaskRequest{Checkout: &state}, newReplica(t, m)
		dir := filepath.Join(t.TempDir(), "checkout")
		for name, err := range map[string]error{
			"mirror":  m.CheckoutFor(t.Context(), request, t.TempDir()),
			"replica": replica.Checkout(t.Context(), request, dir, &mirrorSupplier{mirror: m, state: state, to: replica.Externals.Store}),
		} {
			if wantError == "" {
				expect(t, name, err, nil)
			} else {
				expectError(t, name, err, wantError)
			}
		}
		return gittest.ReadFiles(t, dir)
	}

	library.Commit("newer", files{"file": "newer"})
	all := checkOut(func() {
		r.SetSubmodule("library", "../library.git", library)
		r.SetSubmodule("public", "../public.git", public)
		r.Write(files{"new.bin": "new", ".lfsconfig": "[lfs]\nurl = " + stranger.URL + "/app.git/info/lfs\n"})
	}, "")
	expect(t, "files", []string{all["library/file"], all["public/public.bin"], all["new.bin"]}, []string{"newer", "public", "new"})
	expect(t, "requests to the change's LFS server", len(stranger.TakeRequests("/")), 0)

	// Even what the cache has, because a trusted commit has named it, is refused.
	r.SetSubmodule("secret", "../secret.git", secret)
	trusted := r.Commit("trusted", nil)
	assert.Must(m.Sync(t.Context()))
	expect(t, "a trusted commit", m.Checkout(t.Context(), trusted, t.TempDir()), nil)
	host.TakeRequests()

	const refused = "only an untrusted change names"
	checkOut(func() { r.SetSubmodule("more", "../secret.git", secret) }, refused)
	checkOut(func() { r.SetSubmodule("library", secret.Dir, secret) }, refused)
	library.SetSubmodule("nested", "../secret.git", secret)
	library.Commit("with the secret", nil)
	checkOut(func() { r.SetSubmodule("library", "../library.git", library) }, refused)
	for _, request := range host.TakeRequests("/secret.git") {
		expect(t, "the password for "+request.Path, request.Password, "")
	}
}

func TestAMergedChangeTrustsItsTargetToo(t *testing.T) {
	r := gittest.New(t)
	base, target := r.Commit("base", nil), r.Commit("target", nil)
	r.Git("checkout", "--quiet", "--detach", string(base))
	change := r.Commit("change", files{"file": "new"})
	r.Git("merge", "--quiet", "--no-edit", "main")
	for commit, want := range map[types.CommitID][]types.CommitID{target: {target}, change: {base}, r.Head(): {base, target}} {
		bases := assert.Must(trustedBases(t.Context(), gitIn(r.Dir), commit))
		expect(t, "the bases of "+commit.Short(), slices.Sorted(slices.Values(bases)), slices.Sorted(slices.Values(want)))
	}
}

func TestRelativeURLsAreResolvedAsGitDoes(t *testing.T) {
	for _, c := range [][3]string{
		{"https://host/team/app.git/", "../lib.git", "https://host/team/lib.git"},
		{"https://host/team/app", "./../../other/lib/", "https://host/other/lib"},
		{"git@host:team/app.git", "../../other/lib", "git@host:other/lib"},
		{"git@host:app.git", "../lib", "git@host:lib"},
		{"/srv/app", "./lib", "/srv/app/lib"},
		{"/srv/app", "ssh://host/lib", "ssh://host/lib"},
	} {
		expect(t, c[1], resolveURL(c[0], c[1]), c[2])
	}
}

func TestATokenInTheURLGoesOnlyToItsOwnSite(t *testing.T) {
	origin := assert.Must(Locate(t.Context(), "https://token@example.com/team/app.git"))
	for url, want := range map[string]string{
		"https://example.com/lib":           "https://token@example.com/lib",
		"ssh://git@example.com:22/team/lib": "https://token@example.com/team/lib",
		"http://example.com/lib":            "http://example.com/lib",
		"https://example.com:8443/lib":      "https://example.com:8443/lib",
		"https://example.com@example.org/a": "https://example.com@example.org/a",
		"git@example.org:lib":               "git@example.org:lib",
	} {
		expect(t, url, origin.addressesOf(url)[0], want)
	}
}
