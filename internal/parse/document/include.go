package document

import (
	"fmt"
	"slices"
)

// A document may consist of several files. Their lines are numbered through, as if the files followed each other, so
// that one number still says where a value is. The Reader turns it back into a file and a line for each problem.

// includedFile is a file that was added to a document. Its first line has the number offset+1.
type includedFile struct {
	name   string
	offset int
}

// Include parses a further file of the document, in the syntax that its name tells. It returns nil if the syntax is
// wrong. The values are then read by the rules of the first file's Format.
func (r *Reader) Include(name string, data []byte) *Node {
	root, own := Parse(name, FormatOf(name), data)
	offset := r.lastLine
	r.included = append(r.included, includedFile{name, offset})
	r.lastLine += own.lastLine
	for _, p := range own.errors {
		r.Errorf(offset+p.Line, "%s", p.Cause)
	}
	for _, p := range own.warnings {
		r.Warnf(offset+p.Line, "%s", p.Cause)
	}
	if root == nil {
		return nil
	}
	r.includedValues += renumber(root, offset, map[*Node]int{})
	if r.includedValues > maxValues {
		r.Errorf(root.Line, "the included files hold more than %d values, counting what aliases stand for", maxValues)
		return nil
	}
	return root
}

// renumber adds an offset to the lines of a value, and returns how many values it stands for. done holds that result
// for the nodes so far, which an alias may bring again.
func renumber(n *Node, offset int, done map[*Node]int) int {
	if values, isDone := done[n]; isDone {
		return values
	}
	n.Line += offset
	values := 1
	for _, item := range n.Items {
		values += renumber(item, offset, done)
	}
	for i := range n.Entries {
		n.Entries[i].Line += offset
		values += renumber(n.Entries[i].Value, offset, done)
	}
	done[n] = values
	return values
}

// ProblemAt returns a problem with the file and the line that a Node's line stands for.
func (r *Reader) ProblemAt(line int, cause string) Problem {
	for _, file := range slices.Backward(r.included) {
		if line > file.offset {
			return Problem{File: file.name, Line: line - file.offset, Cause: cause}
		}
	}
	return Problem{File: r.name, Line: line, Cause: cause}
}

// Place returns "file:line" for a Node's line. Use it to name a second place in the text of a problem.
func (r *Reader) Place(line int) string {
	p := r.ProblemAt(line, "")
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}
