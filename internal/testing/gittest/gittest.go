// Package gittest makes real git repositories for tests.
package gittest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/types"
)

// Files maps paths to contents. Content that starts with "#!" is made
// executable, "-> TARGET" makes a symlink, and Deleted removes the file.
type Files = map[string]string

// Deleted is the content of a file to remove.
const Deleted = "\x00deleted"

// Repo is a repository with a working copy, on the branch main.
type Repo struct {
	t testing.TB
	// Dir is the working copy, with symlinks resolved.
	Dir string
	// Time is the date of the next commit. Zero means the current time.
	Time time.Time
}

// New makes an empty repository. The arguments go to "git init".
func New(t testing.TB, args ...string) *Repo {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r := &Repo{t: t, Dir: filepath.Join(dir, "app")}
	if err := os.Mkdir(r.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	r.Git(append([]string{"init", "--quiet", "--initial-branch=main"}, args...)...)
	return r
}

// Git runs git in the repository, without the user's or the system's settings, and returns its output.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	return r.Feed("", args...)
}

// Feed is like Git, and gives git a standard input.
func (r *Repo) Feed(input string, args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "protocol.file.allow=always", "-c", "gc.auto=0"}, args...)...)
	cmd.Dir, cmd.Stdin = r.Dir, strings.NewReader(input)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Test Author", "GIT_AUTHOR_EMAIL=author@example.com", "GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
	if !r.Time.IsZero() {
		cmd.Env = append(cmd.Env, fmt.Sprintf("GIT_COMMITTER_DATE=%d +0000", r.Time.Unix()))
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

// Write changes the working copy.
func (r *Repo) Write(files Files) {
	r.t.Helper()
	WriteFiles(r.t, r.Dir, files)
}

// Commit writes files and commits the working copy.
func (r *Repo) Commit(subject string, files Files) types.CommitID {
	r.t.Helper()
	r.Write(files)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message", subject)
	return r.Head()
}

// Head returns the commit that is checked out.
func (r *Repo) Head() types.CommitID { return types.CommitID(r.Git("rev-parse", "HEAD")) }

// Count adds count commits to main in one call of git, and returns them oldest first. The nth has the subject "Commit
// n", and holds n in the file "n". If r.Time is set, it advances by apart for each commit.
func (r *Repo) Count(count int, apart time.Duration) []types.CommitID {
	r.t.Helper()
	var script strings.Builder
	for n := 1; n <= count; n++ {
		when := time.Now()
		if !r.Time.IsZero() {
			r.Time = r.Time.Add(apart)
			when = r.Time
		}
		fmt.Fprintf(&script, "commit refs/heads/main\ncommitter Test Author <author@example.com> %d +0000\ndata <<END\nCommit %d\nEND\n", when.Unix(), n)
		if n == 1 && r.Git("branch", "--list", "main") != "" {
			script.WriteString("from refs/heads/main^0\n")
		}
		fmt.Fprintf(&script, "M 644 inline n\ndata <<END\n%d\nEND\n", n)
	}
	r.Feed(script.String(), "fast-import", "--quiet")
	r.Git("reset", "--quiet", "--hard")
	var ids []types.CommitID
	for id := range strings.FieldsSeq(r.Git("rev-list", "--reverse", fmt.Sprint("--max-count=", count), "main")) {
		ids = append(ids, types.CommitID(id))
	}
	return ids
}

// WriteFiles writes files under a folder.
func WriteFiles(t testing.TB, dir string, files Files) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil {
			err = os.RemoveAll(path)
		}
		target, isLink := strings.CutPrefix(content, "-> ")
		switch {
		case err != nil, content == Deleted:
		case isLink:
			err = os.Symlink(target, path)
		case strings.HasPrefix(content, "#!"):
			err = os.WriteFile(path, []byte(content), 0o755)
		default:
			err = os.WriteFile(path, []byte(content), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// ReadFiles reads a folder in the form that WriteFiles takes. If a file's executable bit is not what WriteFiles would
// give it, its mode is put before its content, so that a comparison fails.
func ReadFiles(t testing.TB, dir string) Files {
	t.Helper()
	files := Files{}
	err := filepath.Walk(dir, func(path string, info os.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		name := path[len(dir)+1:]
		if target, err := os.Readlink(path); err == nil {
			files[name] = "-> " + target
			return nil
		}
		data, err := os.ReadFile(path)
		files[name] = string(data)
		if (info.Mode()&0o100 != 0) != strings.HasPrefix(files[name], "#!") {
			files[name] = info.Mode().String() + files[name]
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
