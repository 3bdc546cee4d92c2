package document

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// maxProblems bounds the errors of a document, and separately its warnings.
	maxProblems = 200
	// maxSuggestions is the number of errors after which no more suggestions are made, because each one
	// compares a word with every known name.
	maxSuggestions = 20
)

// Problem is something wrong at a line of a file.
type Problem struct {
	File  string `json:"file"`
	Line  int    `json:"line"`
	Cause string `json:"cause"`
}

func (p Problem) String() string { return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Cause) }

// Problems is an error whose text has one problem on each line.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Reader takes values out of one document and collects its problems. A method
// that meets a wrong value notes a problem and returns, so that one run finds them all.
// The parameter "what" of such a method is the value's name in the problem's text.
type Reader struct {
	// name is the document's file name.
	name   string
	format Format
	// errors and warnings have the lines of Nodes, and no file yet.
	errors, warnings Problems
	// noted holds the kinds of the problems so far. At a line in sharedLines, each kind is listed only once.
	noted       map[problemKind]bool
	sharedLines map[int]bool

	// included holds the document's further files, in order, and includedValues counts their values.
	included       []includedFile
	includedValues int
	// lastLine is a number that no line of any file so far exceeds.
	lastLine int

	// secretVariables are the environment variables that the document names as holding secrets.
	secretVariables []string
}

// problemKind is what the problems have in common that one mistake causes wherever a value is used.
type problemKind struct {
	list   *Problems
	line   int
	format string
}

// Format returns the syntax that the document was written in.
func (r *Reader) Format() Format { return r.format }

// Scratch returns a reader of the same document with a separate list of problems.
func (r *Reader) Scratch() *Reader {
	return &Reader{name: r.name, format: r.format, included: slices.Clip(r.included), lastLine: r.lastLine}
}

// Share says that a value will be read in many places. A problem at one of its lines is then listed for the first of
// those places only.
func (r *Reader) Share(n *Node) {
	if r.sharedLines == nil {
		r.sharedLines = map[int]bool{}
	}
	r.sharedLines[n.Line] = true
	for _, item := range n.Items {
		r.Share(item)
	}
	for _, entry := range n.Entries {
		r.sharedLines[entry.Line] = true
		r.Share(entry.Value)
	}
}

// Errorf notes a problem that makes the document unusable.
func (r *Reader) Errorf(line int, format string, args ...any) {
	r.note(&r.errors, line, format, args)
}

// Warnf notes a problem that leaves the document usable.
func (r *Reader) Warnf(line int, format string, args ...any) {
	r.note(&r.warnings, line, format, args)
}

// Strictf notes a problem that is an error in YAML, but only a warning in JSON. See Format for the reason.
func (r *Reader) Strictf(line int, format string, args ...any) {
	if r.format == JSON {
		r.Warnf(line, format, args...)
	} else {
		r.Errorf(line, format, args...)
	}
}

func (r *Reader) note(list *Problems, line int, format string, args []any) {
	kind := problemKind{list, line, format}
	if len(*list) > maxProblems || r.noted[kind] && r.sharedLines[line] {
		return
	}
	if r.noted == nil {
		r.noted = map[problemKind]bool{}
	}
	r.noted[kind] = true
	p := Problem{Line: line, Cause: fmt.Sprintf(format, args...)}
	if len(*list) == maxProblems {
		p.Cause = "too many problems to list; the rest are left out"
	}
	// An alias brings the same problem once for each use.
	if !slices.Contains(*list, p) {
		*list = append(*list, p)
	}
}

// Err returns the errors as Problems, in order of file and line, or nil.
func (r *Reader) Err() error {
	if len(r.errors) == 0 {
		return nil
	}
	return r.byLine(r.errors)
}

// Warnings returns the warnings in order of file and line.
func (r *Reader) Warnings() Problems { return r.byLine(r.warnings) }

func (r *Reader) byLine(list Problems) Problems {
	sorted := slices.SortedStableFunc(slices.Values(list), func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	for i, p := range sorted {
		sorted[i] = r.ProblemAt(p.Line, p.Cause)
	}
	return sorted
}

// Suggest returns a "did you mean" hint to append to a problem. It names the known word that is nearest
// to a wrong one, and is empty if none is near.
func (r *Reader) Suggest(wrong string, known iter.Seq[string]) string {
	// Words that share a stem, as "depends_on" and "dependencies" do, count as near.
	const maxWordBytes, stemLength = 256, 6
	if len(r.errors) >= maxSuggestions || len(wrong) > maxWordBytes {
		return ""
	}
	wrong = strings.ToLower(wrong)
	best, bestDistance := "", len(wrong)/2+1
	for word := range known {
		lower := strings.ToLower(word)
		distance := levenshtein.ComputeDistance(wrong, lower)
		if len(wrong) >= 3 && lower != "" && wrong[0] == lower[0] && isAbbreviation(wrong, lower) {
			distance = min(distance, len(wrong)/2)
		}
		if distance > 2 && len(wrong) >= stemLength && strings.HasPrefix(lower, wrong[:stemLength]) {
			distance = min(distance, len(wrong)/2-1)
		}
		// Ties go to the shorter word and then by alphabet, so that the order of known does not matter.
		if distance < bestDistance || distance == bestDistance && cmp.Or(len(word)-len(best), cmp.Compare(word, best)) < 0 {
			best, bestDistance = word, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// isAbbreviation reports whether the letters of short occur in word, in order, as "cmd" does in "command".
func isAbbreviation(short, word string) bool {
	for _, letter := range short {
		_, rest, found := strings.Cut(word, string(letter))
		if !found {
			return false
		}
		word = rest
	}
	return true
}
