package repo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/types"
)

// tryPrefix replaces "refs/" in the mirror's copies of the try refs.
const tryPrefix = "refs/scheduler/try/"

// RefPatterns select refs by their full names. A "*" stands for any text, slashes included.
type RefPatterns []string

// Match reports whether one of the patterns has the ref.
func (ps RefPatterns) Match(ref types.Ref) bool {
	return slices.ContainsFunc(ps, func(pattern string) bool { return glob.MatchRef(pattern, string(ref)) })
}

// forGit widens the patterns to one "*" each. Git takes no more, and with none it fails if the ref is absent.
func (ps RefPatterns) forGit() (globs []string) {
	for _, pattern := range ps {
		if before, _, _ := strings.Cut(pattern, "*"); strings.Count(pattern, "*") != 1 {
			pattern = before + "*"
		}
		globs = append(globs, pattern)
	}
	return globs
}

func (ps RefPatterns) refspecs() (all []string) {
	for _, glob := range ps.forGit() {
		all = append(all, "+"+glob+":"+tryPrefix+strings.TrimPrefix(glob, "refs/"))
	}
	return all
}

// ValidRef reports whether git would take a text as the name of a ref, or a part of one.
func ValidRef(name string) bool {
	const longest = 1024
	return name != "" && len(name) <= longest && name[0] != '-' && utf8.ValidString(name) && !strings.ContainsAny(name, ` ~^:?*[\`) &&
		!strings.ContainsFunc(name, unicode.IsControl) && !strings.Contains(name, "@{") && !strings.Contains(name, "..") &&
		!strings.Contains("/"+name+"/", "//") && !strings.Contains("/"+name, "/.")
}

// Tip is where a ref points.
type Tip struct {
	Commit types.CommitID
	Time   time.Time
}

func (m *Mirror) readTries(ctx context.Context) (map[types.Ref]Tip, error) {
	if len(m.tries) == 0 {
		return nil, nil
	}
	out, err := m.git.run(ctx, "for-each-ref", "--format=%(objectname) %(refname) %(committerdate:unix)", tryPrefix)
	tips := map[types.Ref]Tip{}
	for line := range strings.Lines(out) {
		if fields := strings.Split(strings.TrimSpace(line), " "); len(fields) == 3 { // else it is no commit
			seconds, _ := strconv.ParseInt(fields[2], 10, 64) // a wrong time is only old or young
			if ref := types.Ref("refs/" + strings.TrimPrefix(fields[1], tryPrefix)); m.tries.Match(ref) && ValidRef(string(ref)) {
				tips[ref] = Tip{Commit: types.CommitID(fields[0]), Time: time.Unix(seconds, 0)}
			}
		}
	}
	return tips, err
}

// NotFoundError is about a ref or a commit that the repository does not have.
type NotFoundError struct{ error }

func notFound(format string, args ...any) error { return NotFoundError{fmt.Errorf(format, args...)} }

// RefsNamed returns the refs that people may mean by a name, the likeliest first. It may be
// that of a branch or a tag, lack "refs/", or be the number of a pull request.
func RefsNamed(name string) []types.Ref {
	ref, number := types.Ref(name), types.Ref(strings.TrimPrefix(name, "#"))
	if strings.HasPrefix(name, "refs/") {
		return []types.Ref{ref}
	}
	return []types.Ref{"refs/heads/" + ref, "refs/tags/" + ref, "refs/" + ref, "refs/pull/" + number + "/head", "refs/merge-requests/" + number + "/head"}
}

// FetchRef gets the commit that a ref of the origin has now.
func (m *Mirror) FetchRef(ctx context.Context, name string) (types.Ref, types.CommitID, error) {
	if !ValidRef(name) {
		return "", "", notFound("%q cannot be the name of a ref", name)
	}
	var refs []string
	for _, ref := range RefsNamed(name) {
		refs = append(refs, string(ref))
	}
	listing, err := m.listRefs(ctx, refs...)
	if err != nil {
		return "", "", err
	}
	found := map[string]string{}
	for line := range strings.SplitSeq(listing, "\n") {
		id, ref, _ := strings.Cut(line, "\t")
		found[ref] = id
	}
	for _, ref := range refs {
		if found[ref] == "" {
			continue
		}
		if err := m.have(ctx, found[ref]); err != nil {
			return "", "", err
		}
		commit, err := m.lookups.ask(found[ref]+"^{commit}", nil)
		if errors.Is(err, errNoObject) {
			err = notFound("%s is no commit", ref)
		}
		return types.Ref(ref), types.CommitID(commit.id), err
	}
	return "", "", notFound("%s has no ref %q; name a branch or a tag that is pushed there, a pull request's number, or a full ref such as refs/changes/45/12345/3", m.Name, name)
}

// RefsWith returns the branches and tags that were built on a commit. HEAD counts, if it is detached.
func (m *Mirror) RefsWith(ctx context.Context, commit types.CommitID) (refs []types.Ref, err error) {
	out, err := m.git.run(ctx, "for-each-ref", "--format=%(refname)", "--contains", string(commit), "refs/heads", "refs/tags", headRef)
	for ref := range strings.FieldsSeq(out) {
		refs = append(refs, types.Ref(ref))
	}
	return refs, err
}

// Between returns up to limit commits that bad was built on and good was not, bad itself included.
func (m *Mirror) Between(ctx context.Context, good, bad types.CommitID, limit int) (ids []types.CommitID, err error) {
	out, err := m.git.run(ctx, "rev-list", "--max-count="+strconv.Itoa(limit), string(bad), "^"+string(good))
	for id := range strings.FieldsSeq(out) {
		ids = append(ids, types.CommitID(id))
	}
	return ids, err
}
