// Package document reads the files that users write, in YAML or JSON.
//
// Parse turns a file into a tree of Nodes that remember their lines. A Reader takes values out of the
// tree, and collects every problem as "file:line: cause".
//
// A file format describes each of its maps as Keys: a table with each key's name, description and Type,
// and where its value goes. The same table reads the map and gives its JSON Schema. The packages
// tasksfile and config consist of such tables.
package document

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a document. The largest real tasks file known has 4 MB of JSON and 90,000 values.
const (
	MaxBytes     = 64 << 20
	maxYAMLBytes = 4 << 20
	// maxYAMLValueStarts bounds the result of countValueStarts.
	maxYAMLValueStarts = 400_000
	maxDepth           = 64
	// maxValues bounds the nodes of a document. An alias counts as all the nodes that it expands to.
	maxValues = 2_000_000
)

// Kind is the form of a value.
type Kind int

// The forms of a value.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// Node is a value. A scalar keeps its text, so that 1.10 and "no" stay as they were written. All uses
// of a YAML anchor share one Node, so a Node must not be changed.
type Node struct {
	Kind Kind
	// Line counts from 1.
	Line int
	// Text is set for a Scalar.
	Text string
	// Joined is set for a Scalar without quotes whose lines YAML has joined with spaces.
	Joined bool
	// Items is set for a List.
	Items []*Node
	// Entries is set for a Map, in the order written.
	Entries []Entry
}

// Entry is a key of a map with its value.
type Entry struct {
	Key   string
	Line  int
	Value *Node
}

// Format is the syntax of a document.
type Format int

// The formats. YAML is read strictly: an unknown key is an error. JSON is read leniently, because
// generated files in old commits cannot be corrected: an unknown key is a warning, and the case of a key
// does not matter.
const (
	YAML Format = iota
	JSON
)

// FormatOf tells the format from a file's name.
func FormatOf(name string) Format {
	if strings.HasSuffix(strings.ToLower(name), ".json") {
		return JSON
	}
	return YAML
}

// ReadFile reads a file, but stops one byte past MaxBytes, which is enough to show that it is too large.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxBytes+1))
}

// Parse reads a document. If the syntax is wrong, the root is nil and the Reader holds the problem.
func Parse(name string, format Format, data []byte) (*Node, *Reader) {
	r := &Reader{name: name, format: format, lastLine: len(data) + 1}
	parse, limit := r.parseYAML, maxYAMLBytes
	if format == JSON {
		parse, limit = r.parseJSON, MaxBytes
	}
	if len(data) > limit {
		r.Errorf(1, "the file is larger than the limit of %d MiB", limit>>20)
		return nil, r
	}
	var root *Node
	text, err := plainText(data)
	if err == nil {
		root, err = parse(text)
	}
	if err != nil {
		r.Errorf(err.line, "%s", err.cause)
		return nil, r
	}
	return root, r
}

// checkSize returns an error if a value is nested too deeply, or if the document has too many so far.
func checkSize(line, depth, values int) *syntaxError {
	if depth > maxDepth {
		return syntaxErrorf(line, "values are nested more than %d deep", maxDepth)
	}
	if values > maxValues {
		return syntaxErrorf(line, "the file holds more than %d values, counting what aliases stand for", maxValues)
	}
	return nil
}

// syntaxError is a problem after which the rest of the document cannot be read.
type syntaxError struct {
	line  int
	cause string
}

func syntaxErrorf(line int, format string, args ...any) *syntaxError {
	return &syntaxError{line: line, cause: fmt.Sprintf(format, args...)}
}

// plainText converts a file, however an editor saved it, to UTF-8 with LF line ends and no byte order mark.
func plainText(data []byte) ([]byte, *syntaxError) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, syntaxErrorf(1, "cannot decode the file: %v", err)
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, syntaxErrorf(number, "this is not UTF-8 text: save the file as UTF-8")
		}
	}
	return data, nil
}
