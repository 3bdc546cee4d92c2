package gittest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/types"
)

// Hosted is the bare repository behind a stand-in for a git host, and does there what the host's users would. Its
// main branch refuses force pushes. It is not safe for concurrent use, but others may fetch and push meanwhile.
type Hosted struct {
	// Repo is the bare repository. Its Dir is the URL to fetch from and to push to.
	*Repo
	work *Repo
	// made counts the commits, so that no two are the same.
	made int
}

// NewHosted returns a repository whose main branch has one commit with the files.
func NewHosted(t testing.TB, files Files) *Hosted {
	t.Helper()
	work := New(t)
	work.Commit("Start", files)
	bare := &Repo{t: t, Dir: filepath.Join(filepath.Dir(work.Dir), "app.git")}
	work.Git("init", "--quiet", "--bare", "--initial-branch=main", bare.Dir)
	work.Git("push", "--quiet", bare.Dir, "main")
	bare.Git("config", "receive.denyNonFastForwards", "true")
	// The working copy sees whatever is pushed, without a fetch.
	WriteFiles(t, work.Dir, Files{".git/objects/info/alternates": filepath.Join(bare.Dir, "objects") + "\n"})
	return &Hosted{Repo: bare, work: work}
}

// At returns the commit that a ref holds, or nothing if there is no such ref.
func (h *Hosted) At(ref string) types.CommitID {
	// A stand-in looks at its branch for each call, and a file is far quicker to read than git is to start.
	if loose, err := os.ReadFile(filepath.Join(h.Dir, ref)); err == nil {
		return types.CommitID(strings.TrimSpace(string(loose)))
	}
	return types.CommitID(h.Git("for-each-ref", "--format=%(objectname)", ref))
}

// Has reports whether the repository has a commit.
func (h *Hosted) Has(commit types.CommitID) bool {
	return h.Feed(string(commit)+"\n", "cat-file", "--batch-check=%(objecttype)") == "commit"
}

// Add makes a commit and sets a ref to it. Without files, the commit adds a file of its own.
func (h *Hosted) Add(ref string, parent types.CommitID, message string, files Files) types.CommitID {
	h.made++
	if files == nil {
		files = Files{fmt.Sprintf("file-%d", h.made): "new\n"}
	}
	h.checkOut(parent)
	commit := h.work.Commit(message, files)
	h.work.Git("push", "--quiet", h.Dir, "HEAD:"+ref)
	return commit
}

// Land pushes a merge of a commit to main or, if there is a message for it, a squashed commit.
func (h *Hosted) Land(commit types.CommitID, squashMessage string) types.CommitID {
	h.checkOut(h.At("refs/heads/main"))
	if squashMessage == "" {
		h.work.Git("merge", "--quiet", "--no-ff", "--no-edit", string(commit))
	} else {
		h.work.Git("merge", "--quiet", "--squash", string(commit))
		h.work.Commit(squashMessage, nil)
	}
	h.work.Git("push", "--quiet", h.Dir, "HEAD:refs/heads/main")
	return h.work.Head()
}

func (h *Hosted) checkOut(commit types.CommitID) {
	h.work.Git("checkout", "--quiet", "--detach", string(commit))
}

// Between returns the commits that one commit has and another lacks, oldest first.
func (h *Hosted) Between(old, newer types.CommitID) (commits []types.CommitID) {
	for id := range strings.FieldsSeq(h.Git("rev-list", "--topo-order", string(old)+".."+string(newer))) {
		commits = append(commits, types.CommitID(id))
	}
	slices.Reverse(commits)
	return commits
}

// BranchesWith returns the names of the branches that contain a commit.
func (h *Hosted) BranchesWith(commit types.CommitID) []string {
	return strings.Fields(h.Git("for-each-ref", "--format=%(refname:lstrip=2)", "--contains", string(commit), "refs/heads"))
}

// Parents returns the parents of a commit.
func (h *Hosted) Parents(commit types.CommitID) []string {
	return strings.Fields(h.Git("rev-parse", string(commit)+"^@"))
}

// Message returns the whole message of a commit.
func (h *Hosted) Message(commit types.CommitID) string {
	return h.Git("log", "-1", "--format=%B", string(commit))
}
