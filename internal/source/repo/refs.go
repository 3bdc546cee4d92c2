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

// RefPatterns select refs by their full names. A "*" matches any text, including slashes.
type RefPatterns []string

// Match reports whether any of the patterns matches the ref.
func (ps RefPatterns) Match(ref types.Ref) bool {
	return slices.ContainsFunc(ps, func(pattern string) bool { return glob.MatchRef(pattern, string(ref)) })
}

// forGit widens each pattern so that it has exactly one "*". A refspec may not have more, and one without any makes
// the fetch fail if the ref does not exist. Match narrows the result down again.
func (ps RefPatterns) forGit() (globs []string) {
	for _, pattern := range ps {
		if strings.Count(pattern, "*") != 1 {
			before, _, _ := strings.Cut(pattern, "*")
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

// ValidRef reports whether a text can be the name of a ref, or a part of one, and is safe to pass to git.
func ValidRef(name string) bool {
	const maxLength = 1024
	return name != "" && len(name) <= maxLength && name[0] != '-' && utf8.ValidString(name) && !strings.ContainsAny(name, ` ~^:?*[\`) &&
		!strings.ContainsFunc(name, unicode.IsControl) && !strings.Contains(name, "@{") && !strings.Contains(name, "..") &&
		!strings.Contains("/"+name+"/", "//") && !strings.Contains("/"+name, "/.")
}

// Tip is where a ref points.
type Tip struct {
	Commit types.CommitID
	// Time is the commit's committer date.
	Time time.Time
}

func (m *Mirror) readTries(ctx context.Context) (map[types.Ref]Tip, error) {
	if len(m.tryPatterns) == 0 {
		return nil, nil
	}
	out, err := m.git.run(ctx, "for-each-ref", "--format=%(objectname) %(refname) %(committerdate:unix)", tryPrefix)
	tips := map[types.Ref]Tip{}
	for line := range strings.Lines(out) {
		fields := strings.Split(strings.TrimSpace(line), " ")
		if len(fields) != 3 {
			continue // the ref has no date, so it does not point to a commit
		}
		seconds, _ := strconv.ParseInt(fields[2], 10, 64) // a bad date only makes the ref look old or new
		ref := types.Ref("refs/" + strings.TrimPrefix(fields[1], tryPrefix))
		if m.tryPatterns.Match(ref) && ValidRef(string(ref)) {
			tips[ref] = Tip{Commit: types.CommitID(fields[0]), Time: time.Unix(seconds, 0)}
		}
	}
	return tips, err
}

// NotFoundError means that the repository does not have a ref or a commit that was asked for.
type NotFoundError struct{ error }

func notFound(format string, args ...any) error { return NotFoundError{fmt.Errorf(format, args...)} }

// RefsNamed returns the full refs that a person may mean by a name, with the likeliest first. The name may be a
// branch, a tag, a ref with or without "refs/", or the number of a pull request.
func RefsNamed(name string) []types.Ref {
	ref, number := types.Ref(name), types.Ref(strings.TrimPrefix(name, "#"))
	if strings.HasPrefix(name, "refs/") {
		return []types.Ref{ref}
	}
	return []types.Ref{"refs/heads/" + ref, "refs/tags/" + ref, "refs/" + ref, "refs/pull/" + number + "/head", "refs/merge-requests/" + number + "/head"}
}

// FetchRef finds the ref that a name means in the origin (see RefsNamed), and fetches the commit that it points to.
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
		if err := m.fetchIfAbsent(ctx, found[ref]); err != nil {
			return "", "", err
		}
		commit, err := m.lookups.query(found[ref]+"^{commit}", nil)
		if errors.Is(err, errNoObject) {
			err = notFound("%s is no commit", ref)
		}
		return types.Ref(ref), types.CommitID(commit.id), err
	}
	return "", "", notFound("%s has no ref %q; name a branch or a tag that is pushed there, a pull request's number, or a full ref such as refs/changes/45/12345/3", m.URL(), name)
}

// RefsWith returns the branches and tags that contain a commit. The origin's HEAD counts as one of them, since it
// may be detached.
func (m *Mirror) RefsWith(ctx context.Context, commit types.CommitID) (refs []types.Ref, err error) {
	out, err := m.git.run(ctx, "for-each-ref", "--format=%(refname)", "--contains", string(commit), "refs/heads", "refs/tags", headRef)
	for ref := range strings.FieldsSeq(out) {
		refs = append(refs, types.Ref(ref))
	}
	return refs, err
}

// Between returns up to limit commits of git's range good..bad, newest first. That includes bad and excludes good.
func (m *Mirror) Between(ctx context.Context, good, bad types.CommitID, limit int) (ids []types.CommitID, err error) {
	out, err := m.git.run(ctx, "rev-list", "--max-count="+strconv.Itoa(limit), string(bad), "^"+string(good))
	for id := range strings.FieldsSeq(out) {
		ids = append(ids, types.CommitID(id))
	}
	return ids, err
}
