package config

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// reservedRefs have a meaning to git or to a host. A push to refs/for/main, for one, would open changes on Gerrit.
var reservedRefs = repo.RefPatterns{
	"refs/for/*", "refs/changes/*", "refs/meta/*", "refs/pull/*", "refs/merge-requests/*", "refs/notes/*", "refs/replace/*", "refs/remotes/*",
}

// readLastGreen reads the ref that follows a repository's green commits. The service may rewind or delete that ref, so
// it must be none that the repository's other keys give a use.
func readLastGreen(r *document.Reader, n *document.Node, of Repo) types.Ref {
	name := r.Text(n, "last_green")
	ref := types.Ref(name)
	branch, isBranch := strings.CutPrefix(name, "refs/heads/")
	switch {
	case n.Kind != document.Scalar:
	case !strings.HasPrefix(name, "refs/") || strings.Count(name, "/") < 2 || !repo.ValidRef(name) || strings.HasSuffix(name, ".") || strings.Contains(name+"/", ".lock/"):
		r.Errorf(n.Line, "last_green must be the full name of a ref, such as refs/heads/green, not %q", name)
	case document.FindOddSpace(name) != "":
		r.Errorf(n.Line, "last_green has %s", document.FindOddSpace(name))
	case reservedRefs.Match(ref):
		r.Errorf(n.Line, "last_green cannot be %s, which has a meaning to git or to a host", name)
	case of.TryRefs.Match(ref):
		r.Errorf(n.Line, "last_green cannot be %s, which try_refs matches", name)
	case !isBranch:
	case branch == "main" || branch == "master":
		r.Errorf(n.Line, "last_green names the ref to move, and not the branch to follow; give it a ref of its own, such as refs/heads/green")
	case of.Queue != nil && slices.Contains(of.Queue.Branches, branch):
		r.Errorf(n.Line, "last_green cannot be %s, which is the target of a queue", name)
	case slices.ContainsFunc(of.Branches, func(pattern string) bool { return glob.MatchBranch(pattern, branch) }):
		r.Errorf(n.Line, "last_green cannot be %s, which branches matches", name)
	}
	return ref
}
