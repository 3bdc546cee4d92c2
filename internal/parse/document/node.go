// Package document reads the files that users write, YAML or JSON, into a tree
// that remembers lines, and collects every problem in it as "file:line: cause".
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
	maxYAMLMarks = 400_000
	maxDepth     = 64
	// maxValues counts an alias as everything that it stands for.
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

// Node is a value. Scalars keep their text, so that 1.10 and "no" stay what was written.
type Node struct {
	Kind    Kind
	Line    int
	Text    string
	Items   []*Node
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

// The formats. In YAML, which people write, unknown keys are errors. In JSON,
// which old commits cannot mend, they are warnings, and case does not matter.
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

// ReadFile reads a file, or as much of it as shows that it is too large.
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
	r := &Reader{name: name, format: format}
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

type syntaxError struct {
	line  int
	cause string
}

func syntaxErrorf(line int, format string, args ...any) *syntaxError {
	return &syntaxError{line: line, cause: fmt.Sprintf(format, args...)}
}

// plainText turns a file as editors save it into UTF-8 with LF and no byte order mark.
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
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, syntaxErrorf(number, "this is not UTF-8 text: save the file as UTF-8")
		}
	}
	return data, nil
}
