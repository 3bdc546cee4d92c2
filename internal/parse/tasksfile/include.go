package tasksfile

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/glob"
)

// The limits of "include", each for all the files together.
const (
	// MaxIncludedFiles bounds the included files, and so also what one pattern may match.
	MaxIncludedFiles = 1000
	// MaxIncludedBytes bounds their sizes, added up.
	MaxIncludedBytes = 4 << 20
	maxIncludeDepth  = 10
	// maxIncludePatterns is lower than MaxIncludedFiles, since each pattern may search the whole tree.
	maxIncludePatterns = 100
	// MaxSearchedEntries and MaxSearchedDepth bound the search for one pattern.
	MaxSearchedEntries = 2_000_000
	MaxSearchedDepth   = 256
)

// ErrSearchTooLarge is the error of a Tree whose search for a pattern passes one of the limits.
var ErrSearchTooLarge = errors.New("it matches more than the limit of 1000 files, or has to search too many; make it narrower")

// Tree gives the files that a tasks file may include: those of one commit, or of one folder on disk. All paths are
// clean, and relative to its root.
type Tree interface {
	// Match returns the paths of the files and symlinks that a pattern matches, as glob.MatchPath does. It looks neither
	// into submodules, nor through a symlink to a folder, except one in the pattern's FixedFolder.
	Match(pattern string) ([]string, error)
	// Read returns a file's content, of which MaxIncludedBytes+1 bytes are enough. It follows the symlinks that stay
	// inside the tree. If there is no such file, the error is fs.ErrNotExist.
	Read(path string) ([]byte, error)
}

// FixedFolder returns the folder in which all that a pattern matches lies. It is "." if the pattern starts with a wildcard.
func FixedFolder(pattern string) string {
	names := strings.Split(pattern, "/")
	fixed := 0
	for fixed < len(names)-1 && glob.IsLiteral(names[fixed]) {
		fixed++
	}
	return path.Clean(strings.Join(names[:fixed], "/"))
}

var includeSchema = document.AnyOf(document.Text.Schema, document.Texts.Schema)

// includer reads the files that a tasks file includes, directly or not. Each is read once.
type includer struct {
	*document.Reader
	Source
	// readFile reads the keys of a file, and returns the value of its own "include", or nil.
	readFile func(root *document.Node) *document.Node

	// seen holds the paths of the files that have been read.
	seen map[string]bool
	// chain holds the paths of the files that are being read, from the main one on.
	chain           []string
	bytes, patterns int
	// incomplete is set if some file could not be read. The tasks in it are then missing.
	incomplete bool
}

func (in *includer) failf(line int, format string, args ...any) {
	in.Errorf(line, format, args...)
	in.incomplete = true
}

// include reads the files that the value of one "include" names.
func (in *includer) include(n *document.Node) {
	items := []*document.Node{n}
	if n.Kind == document.List {
		items = n.Items
	}
	items = slices.DeleteFunc(slices.Clone(items), func(item *document.Node) bool { return !in.checkItem(item) })
	var exclusions []string
	for _, item := range items {
		if exclusion, isExclusion := strings.CutPrefix(item.Text, "!"); isExclusion {
			exclusions = append(exclusions, includePath(exclusion))
		}
	}
	if len(exclusions) > 0 && len(exclusions) == len(items) {
		in.Warnf(n.Line, "include has only exclusions, so it includes nothing")
	}
	allowed := glob.NewList([]string{"."}, exclusions)
	for _, item := range items {
		switch file := includePath(item.Text); {
		case strings.HasPrefix(item.Text, "!"):
		case !glob.IsLiteral(file):
			in.includeMatches(item.Line, file, allowed)
		case slices.Contains(in.chain, file):
			in.Errorf(item.Line, "files include each other in a cycle: %s -> %s", strings.Join(in.chain[slices.Index(in.chain, file):], " -> "), file)
		default:
			in.includeFile(item.Line, file)
		}
	}
}

// includePath cleans an entry of "include". GitLab's users write a "/" for the root.
func includePath(text string) string { return path.Clean(strings.TrimLeft(text, "/")) }

// checkItem reports whether an entry of "include" is well formed, and notes an error if not.
func (in *includer) checkItem(item *document.Node) bool {
	file := includePath(strings.TrimPrefix(item.Text, "!"))
	patternErr := glob.CheckPath(file)
	switch {
	case item.Kind != document.Scalar:
		in.failf(item.Line, `include takes paths and patterns in the same commit, as in [ci/test.yaml, "ci/*.yaml"]`)
	case strings.Contains(item.Text, "://"):
		in.failf(item.Line, "include takes only files of the same commit, and no URL")
	case !fs.ValidPath(file) || file == "." || strings.ContainsFunc(file, unicode.IsControl):
		in.failf(item.Line, "include needs the path of a file inside the repository, which %.200q is not", item.Text)
	case strings.Contains(file, `\`):
		in.failf(item.Line, `a path in include must have "/" between its folders, also for Windows`)
	case patternErr != nil:
		in.failf(item.Line, "include has %.200q: %v", item.Text, patternErr)
	case !glob.Valid(file):
		in.failf(item.Line, `the pattern %.200q in include is malformed; is a "]" missing?`, item.Text)
	case in.Tree == nil:
		in.failf(item.Line, "include cannot be used here, since this tasks file is in no commit or folder")
	case !glob.IsLiteral(file) && in.patterns >= maxIncludePatterns:
		in.failf(item.Line, "the files include more than the limit of %d patterns", maxIncludePatterns)
	default:
		if !glob.IsLiteral(file) {
			in.patterns++
		}
		return true
	}
	return false
}

// includeMatches passes over the files that have been read, so that a pattern may match the file that it is in.
func (in *includer) includeMatches(line int, pattern string, allowed glob.List) {
	files, err := in.Tree.Match(pattern)
	if err != nil {
		in.failf(line, "cannot include %q: %v", pattern, err)
		return
	}
	if len(files) == 0 {
		in.Warnf(line, "the pattern %q in include matches no file", pattern)
	}
	for _, file := range slices.Sorted(slices.Values(files)) {
		if allowed.Match(file) {
			in.includeFile(line, file)
		}
	}
}

func (in *includer) includeFile(line int, file string) {
	switch {
	case in.seen[file] || in.bytes > MaxIncludedBytes:
		return
	case len(in.seen) > MaxIncludedFiles:
		in.failf(line, "more than the limit of %d files are included", MaxIncludedFiles)
		return
	case len(in.chain) > maxIncludeDepth:
		in.failf(line, "includes are nested more than the limit of %d deep", maxIncludeDepth)
		return
	}
	in.seen[file] = true
	data, err := in.Tree.Read(file)
	in.bytes += len(data)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		in.failf(line, "cannot include %q: there is no such file%s", file, in.adviceOnMissing(file))
	case err != nil:
		in.failf(line, "cannot include %q: %v", file, err)
	case in.bytes > MaxIncludedBytes:
		in.failf(line, "with %q the included files are larger than the limit of %d MiB", file, MaxIncludedBytes>>20)
	default:
		in.readIncluded(file, data)
	}
}

func (in *includer) readIncluded(file string, data []byte) {
	root := in.Include(in.nameOf(file), data)
	if root == nil {
		in.incomplete = true
		return
	}
	in.chain = append(in.chain, file)
	if nested := in.readFile(root); nested != nil {
		in.include(nested)
	}
	in.chain = in.chain[:len(in.chain)-1]
}

func (in *includer) adviceOnMissing(file string) string {
	if folder := path.Dir(in.chain[len(in.chain)-1]); folder != "." && !strings.HasPrefix(file, folder+"/") {
		return "; paths start at the root, not at the including file"
	}
	if path.Ext(file) == "" {
		return `; for the files of a folder, write "` + file + `/*.yaml"`
	}
	return ""
}
