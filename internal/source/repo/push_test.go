package repo

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

const mainRef = types.Ref("refs/heads/main")

// bareCopy returns the path of a bare clone that, like a protected branch, takes no force push.
func bareCopy(r *gittest.Repo) string {
	r.Git("clone", "--quiet", "--bare", "--config=receive.denyNonFastForwards=true", ".", "../host.git")
	return filepath.Join(filepath.Dir(r.Dir), "host.git")
}

func TestAPushMovesARefOnlyFromWhereItIsExpected(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	second := r.Commit("Second", files{"second": ""})
	head := branchOff(r, "feature", first, files{"new": ""})
	r.Git("branch", "x/refs/heads/green")
	host := bareCopy(r)
	m := mirrorOf(t, host)
	made := assert.Must(m.Apply(t.Context(), Change{Onto: second, Head: head})).Commit
	push := func(what string, update Update, want PushOutcome, wantAt types.CommitID) {
		t.Helper()
		expect(t, what, assert.Must(m.Push(t.Context(), update)).Outcome, want)
		expect(t, what+": the ref", assert.Must(m.RemoteRef(t.Context(), update.Ref)), wantAt)
	}
	land := Update{Ref: mainRef, From: second, To: made}
	r.Git("-C", host, "update-ref", string(mainRef), string(first))
	push("after a rewind", land, RefMoved, first)
	r.Git("-C", host, "update-ref", "-d", string(mainRef))
	push("after a deletion", land, RefMoved, "")
	r.Git("-C", host, "update-ref", string(mainRef), string(second))
	push("a fast-forward", land, Pushed, made)
	push("the same again", land, Pushed, made)
	push("a force push", Update{Ref: mainRef, From: made, To: first, MayRewind: true}, PushRefused, made)
	push("a new ref", Update{Ref: "refs/heads/green", To: first}, Pushed, first)
	push("a new ref that exists", Update{Ref: "refs/heads/green", To: second}, RefMoved, first)
	push("deleting a ref that has moved", Update{Ref: "refs/heads/green", From: second}, RefMoved, first)
	push("deleting it", Update{Ref: "refs/heads/green", From: first}, Pushed, "")
	push("deleting it again", Update{Ref: "refs/heads/green", From: first}, Pushed, "")
	for want, update := range map[string]Update{
		"does not descend":  {Ref: mainRef, From: made, To: first},
		"not the full name": {Ref: "main", From: made, To: made},
		"not the full hash": {Ref: mainRef, From: "main", To: made},
	} {
		_, err := m.Push(t.Context(), update)
		expectError(t, want, err, want)
	}
}

func TestRemoteRefsGivesTheCommitsOfJustTheRefsAskedFor(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	head := branchOff(r, "feature", first, files{"new": ""})
	r.Git("tag", "-a", "-m", "a tag", "v1", string(head))
	r.Git("update-ref", "refs/heads/x/refs/heads/gone", string(head))
	found := assert.Must(mirrorOf(t, r.Dir).RemoteRefs(t.Context(), []types.Ref{mainRef, "refs/heads/gone", "refs/tags/v1"}))
	expect(t, "the refs", found, map[types.Ref]types.CommitID{mainRef: first, "refs/tags/v1": head})
}

func TestARefusalHasTheWordsOfTheHost(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	head, rival := branchOff(r, "feature", first, files{"new": ""}), branchOff(r, "rival", first, files{"rival": ""})
	host := bareCopy(r)
	m := mirrorOf(t, host)
	pushWith := func(hook string) PushResult {
		gittest.WriteFiles(t, host, files{"hooks/pre-receive": "#!/bin/sh\n" + hook})
		return assert.Must(m.Push(t.Context(), Update{Ref: mainRef, From: first, To: head}))
	}
	expect(t, "a hook", pushWith(`printf 'File "new"\nis too large.\n'; exit 1`),
		PushResult{Outcome: PushRefused, Message: `File "new" is too large. [remote rejected] (pre-receive hook declined)`})
	expect(t, "many words", len(pushWith("seq 100000; exit 1").Message) < 2*maxRefusalBytes, true)
	expect(t, "a push that comes between", pushWith("echo "+string(rival)+" >refs/heads/main").Outcome, RefMoved)
	expect(t, "the ref", assert.Must(m.RemoteRef(t.Context(), mainRef)), rival)
}

func TestAPushToAWorkingCopyNeverHarmsItsFiles(t *testing.T) {
	t.Parallel()
	r, first := newProject(t)
	head := branchOff(r, "feature", first, files{"text": "landed"})
	m := mirrorOf(t, r.Dir)
	push := func() PushResult {
		return assert.Must(m.Push(t.Context(), Update{Ref: mainRef, From: first, To: head}))
	}
	r.Write(files{"text": "edited"})
	expect(t, "with an edited file", push(), PushResult{Outcome: PushRefused, Message: "[remote rejected] (Working directory has unstaged changes)"})
	expect(t, "the edit", readIn(r, "text"), "edited")
	r.Git("checkout", "text")
	r.Git("config", "receive.denyCurrentBranch", "refuse")
	expect(t, "if its settings forbid it", push().Outcome, PushRefused)
	r.Git("config", "--unset", "receive.denyCurrentBranch")
	expect(t, "without edits", push().Outcome, Pushed)
	expect(t, "the working copy", []string{string(r.Head()), readIn(r, "text"), r.Git("status", "--porcelain")}, []string{string(head), "landed", ""})
}

func TestAPushOverHTTPHidesItsPasswordAndKnowsWhatItCannotKnow(t *testing.T) {
	const password = `s3cret/'$x %s\n`
	r, first := newProject(t)
	head := branchOff(r, "feature", first, files{"new": ""})
	host := bareCopy(r)
	realGit := assert.Must(exec.LookPath("git"))
	backend := &cgi.Handler{Path: realGit, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + host, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=ci"}}
	var fault atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		user, given, _ := request.BasicAuth()
		sends := strings.HasSuffix(request.URL.Path, "git-receive-pack")
		switch {
		case user != "ci" || given != password:
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
		case fault.Load() == "away", fault.Load() == "lost request" && sends:
			w.WriteHeader(http.StatusBadGateway)
		case fault.Load() == "read only" && strings.Contains(request.URL.RawQuery, "git-receive-pack"):
			http.Error(w, "You may only read.", http.StatusForbidden)
		case fault.Load() == "lost answer" && sends:
			backend.ServeHTTP(httptest.NewRecorder(), request)
			w.WriteHeader(http.StatusBadGateway)
		default:
			backend.ServeHTTP(w, request)
		}
	}))
	defer server.Close()
	// Git's trace has the arguments of every program that it runs. The user's own helper has another password.
	home := t.TempDir()
	gittest.WriteFiles(t, home, files{"git/config": "[credential]\nhelper = \"!echo username=other; echo password=other #\"\n"})
	t.Setenv("XDG_CONFIG_HOME", home)
	t.Setenv("GIT_TRACE", filepath.Join(home, "trace"))
	m := mirrorOf(t, strings.Replace(server.URL, "//", "//"+url.UserPassword("ci", password).String()+"@", 1))
	for _, step := range []struct {
		fault string
		want  PushOutcome
		words string
	}{{"away", PushUnknown, "502"}, {"read only", PushRefused, "You may only read."}, {"lost request", PushUnknown, "502"}, {"lost answer", Pushed, ""}} {
		fault.Store(step.fault)
		result := assert.Must(m.Push(t.Context(), Update{Ref: mainRef, From: first, To: head}))
		if result.Outcome != step.want || !strings.Contains(result.Message, step.words) || strings.Contains(result.Message, "s3cret") {
			t.Errorf("%s: got %+v, want %s with %q", step.fault, result, step.want, step.words)
		}
		expect(t, step.fault+": whether it takes no push", result.TakesNone, step.fault == "read only")
	}
	trace := string(assert.Must(os.ReadFile(filepath.Join(home, "trace"))))
	expect(t, "the trace has the address, and the password", []bool{strings.Contains(trace, server.URL), strings.Contains(trace, "s3cret")}, []bool{true, false})
}

func TestAChangeFromAForkLandsOnlyWithItsFilesInGitLFS(t *testing.T) {
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Skip("no git-lfs here")
	}
	r, _ := newProject(t)
	r.Git("lfs", "install", "--local", "--skip-repo")
	first := r.Commit("Use Git LFS", files{".gitattributes": lfsAttributes})
	host := bareCopy(r)
	example := lfsPointerPrefix + "v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 5\n"
	head := branchOff(r, "feature", first, files{"data, 1.bin": "large", "example.txt": example})
	r.Git("push", "--quiet", "--no-verify", host, "feature:refs/pull/1/head")
	m := mirrorOf(t, host)
	made := assert.Must(m.Apply(t.Context(), Change{Onto: first, Head: head, Method: "squash"})).Commit
	push := func() PushResult {
		return assert.Must(m.Push(t.Context(), Update{Ref: mainRef, From: first, To: made}))
	}
	t.Run("without git-lfs", func(t *testing.T) {
		putFirstInPath(t, "git-lfs", "exit 127")
		expect(t, "advice", strings.Contains(push().Message, "install git-lfs"), true)
	})
	expect(t, "while only the fork has the file", push(),
		PushResult{Outcome: PushRefused, Message: `the repository lacks the content of files in Git LFS, such as "data, 1.bin"; send it there with "git lfs push"`})
	gittest.WriteFiles(t, filepath.Join(host, "lfs", "objects"), gittest.ReadFiles(t, filepath.Join(r.Dir, ".git", "lfs", "objects")))
	expect(t, "once the host has it", push().Outcome, Pushed)
}
