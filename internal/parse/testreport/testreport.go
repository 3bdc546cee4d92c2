// Package testreport reads the reports that test runners write: JUnit XML in its dialects, TRX, the output of
// "go test -json", and TAP. It recognises the format from the content, and reads it as a stream.
//
// Each format has a parser that hands what it finds to a collector (collector.go). The collector enforces the limits,
// and is the only way by which a report's text reaches the caller, so all of that text is masked, cleaned and shortened.
package testreport

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/scheduler/scheduler/internal/core/testresult"
)

// Format is the format of a report. It is empty if the format was not recognised.
type Format string

// These are the formats that Read recognises.
const (
	JUnit      Format = "junit"
	GoTestJSON Format = "go-test-json"
	TAP        Format = "tap"
	TRX        Format = "trx"
)

// A report that exceeds one of these limits is an error. The manual states them.
const (
	// MaxBytes is the size of the largest report.
	MaxBytes = 1 << 30
	// maxCases bounds the cases and errors of one report.
	maxCases = 1_000_000
	// maxAllNamesBytes bounds the sum of all names, selectors and file names. A group's name is written once in a
	// report but becomes part of many names, so the report's size is no such bound.
	maxAllNamesBytes = 256 << 20
	// maxDepth bounds the nesting of XML elements and of TAP subtests.
	maxDepth = 100
	// maxLineBytes bounds a Go event or a TAP test point. Other lines can have any length.
	maxLineBytes = 1 << 20
	// maxTokenBytes bounds one XML tag or text, which the decoder holds in memory as a whole.
	maxTokenBytes = 64 << 20
)

// sniffBytes is how much of a report's start is looked at to find its encoding, and whether it is XML.
const sniffBytes = 1024

// Options says how to read a report.
type Options struct {
	// Mask hides secrets in a text. If it is set, it is applied to names and messages before they are shortened.
	Mask func(string) string
	// InLog says that the input is a task's log, which has other output around and between the report's lines.
	// Only the output of "go test -json" and TAP are looked for in a log.
	InLog bool
}

// ContentError says what is wrong with a report.
type ContentError struct {
	// Line counts from 1. It is 0 for a problem of the report as a whole.
	Line  int
	Cause string
}

func (e *ContentError) Error() string {
	if e.Line == 0 {
		return e.Cause
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Cause)
}

// Read reads one report. With an error it also returns what it could read, marked as incomplete.
// The error is a *ContentError, unless it comes from r.
func Read(r io.Reader, options Options) (testresult.Report, Format, error) {
	c := newCollector(options.Mask)
	format, err := read(&sizeLimiter{reader: r, left: MaxBytes}, options.InLog, c)
	if problem, ok := errors.AsType[*ContentError](err); ok {
		// A cause can quote the report.
		problem.Cause = c.name(problem.Cause)
	}
	if err != nil {
		c.report.Incomplete = true
	}
	return c.report, format, err
}

func read(r io.Reader, inLog bool, c *collector) (Format, error) {
	text, err := decode(r, inLog)
	if err != nil {
		return "", err
	}
	start, err := text.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	start = bytes.TrimSpace(start)
	switch {
	case inLog:
	case len(start) == 0 && err != nil:
		return "", &ContentError{Cause: "the report is empty"}
	case bytes.HasPrefix(start, []byte("<")):
		return readXML(text, c)
	}
	return readLines(text, inLog, c)
}

var declaredEncoding = regexp.MustCompile(`^\s*<\?xml[^>]*\sencoding\s*=\s*["']([^"']*)["']`)

// decode returns a report's text in UTF-8, without a byte order mark. Invalid bytes may remain in it.
func decode(r io.Reader, inLog bool) (*bufio.Reader, error) {
	raw := bufio.NewReader(r)
	start, err := raw.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	withoutMark := encoding.Nop
	switch declared := declaredEncoding.FindSubmatch(start); {
	case inLog:
	// Every format starts with ASCII, which in UTF-16 has a zero in every second byte.
	case len(start) >= 4 && start[0] != 0 && start[1] == 0 && start[3] == 0:
		withoutMark = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(start) >= 4 && start[0] == 0 && start[1] != 0 && start[2] == 0:
		withoutMark = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	// A declaration that could be read as ASCII is not in UTF-16, whatever it says.
	case declared != nil && !bytes.HasPrefix(bytes.ToLower(declared[1]), []byte("utf")):
		withoutMark, err = htmlindex.Get(string(declared[1]))
		if err != nil {
			return nil, &ContentError{Line: 1, Cause: fmt.Sprintf("the encoding %q is not known", declared[1])}
		}
	}
	return bufio.NewReaderSize(transform.NewReader(raw, unicode.BOMOverride(withoutMark.NewDecoder())), 64<<10), nil
}

// sizeLimiter fails once more than a number of bytes have been read.
type sizeLimiter struct {
	reader io.Reader
	left   int64
}

func (l *sizeLimiter) Read(p []byte) (int, error) {
	n, err := l.reader.Read(p)
	l.left -= int64(n)
	if l.left < 0 {
		return 0, &ContentError{Cause: fmt.Sprintf("the report is larger than %d GiB", MaxBytes>>30)}
	}
	return n, err
}
