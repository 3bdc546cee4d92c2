package testreport

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/transform"
)

// xmlFormat is the parser of a format that is based on XML. The path names the open elements, from the root
// to the one that starts, ends or holds the text.
type xmlFormat interface {
	start(path []string, attributes attributes)
	text(text []byte)
	end(path []string)
	// pending counts the cases that have been read but not yet added to the report.
	pending() int
	// finish is called at the end of the report, even if that is an error.
	finish()
}

type attributes []xml.Attr

// find returns an attribute's value, and whether the element has it.
func (a attributes) find(name string) (string, bool) {
	for i := range a {
		if a[i].Name.Local == name {
			return restoreControls(a[i].Value), true
		}
	}
	return "", false
}

func (a attributes) get(name string) string {
	value, _ := a.find(name)
	return value
}

func (a attributes) has(name string) bool {
	_, found := a.find(name)
	return found
}

// xmlReader checks the structure of an XML report, and passes its parts to the parser that its root calls for.
type xmlReader struct {
	c       *collector
	decoder *xml.Decoder
	path    []string
	format  Format
	parser  xmlFormat
}

var xmlVersion = regexp.MustCompile(`^\s*<\?xml\s+version\s*=\s*["']1\.(1)`)

func readXML(r *bufio.Reader, c *collector) (Format, error) {
	// The decoder refuses XML 1.1, which differs only in allowing the control characters that are hidden from it anyway.
	start, _ := r.Peek(sniffBytes)
	if match := xmlVersion.FindSubmatchIndex(start); match != nil {
		start[match[2]] = '0'
	}
	token := &tokenLimiter{reader: transform.NewReader(r, controlHider{})}
	x := xmlReader{c: c, decoder: xml.NewDecoder(token)}
	x.decoder.Entity = xml.HTMLEntity
	// The text has been decoded already.
	x.decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	var err error
	for err == nil {
		token.size = 0
		err = x.readToken()
	}
	if x.parser != nil {
		x.parser.finish()
	}
	syntax, isSyntax := errors.AsType[*xml.SyntaxError](err)
	switch {
	case errors.Is(err, errTokenTooLong):
		err = x.problem("a tag or a text is longer than %d MiB", maxTokenBytes>>20)
	case token.err != nil && !errors.Is(token.err, io.EOF):
		err = token.err
	case errors.Is(err, io.EOF) && len(x.path) > 0:
		err = x.problem("the report is cut off inside <%s>", x.path[len(x.path)-1])
	case errors.Is(err, io.EOF) && x.parser == nil:
		err = x.problem("the report has no XML element")
	case errors.Is(err, io.EOF):
		err = c.checkLimits(x.line(), 0)
	case isSyntax && strings.HasPrefix(syntax.Msg, "unexpected EOF"):
		err = x.problem("the report is cut off")
	case isSyntax:
		err = x.problem("the XML is malformed: %s", syntax.Msg)
	case !errors.As(err, new(*ContentError)):
		err = x.problem("the XML cannot be read: %v", err)
	}
	return x.format, err
}

func (x *xmlReader) readToken() error {
	// RawToken is faster than Token, which also resolves name spaces. It leaves the matching of tags to its caller.
	token, err := x.decoder.RawToken()
	if err != nil {
		return err
	}
	switch token := token.(type) {
	case xml.StartElement:
		if len(x.path) == 0 {
			if err := x.startRoot(token.Name.Local); err != nil {
				return err
			}
		}
		if len(x.path) == maxDepth {
			return x.problem("elements are nested more than %d deep", maxDepth)
		}
		x.path = append(x.path, token.Name.Local)
		x.parser.start(x.path, token.Attr)
	case xml.EndElement:
		if len(x.path) == 0 {
			return x.problem("the XML is malformed: </%s> closes nothing", token.Name.Local)
		}
		if open := x.path[len(x.path)-1]; open != token.Name.Local {
			return x.problem("the XML is malformed: <%s> is closed by </%s>", open, token.Name.Local)
		}
		x.parser.end(x.path)
		x.path = x.path[:len(x.path)-1]
		return x.c.checkLimits(x.line(), x.parser.pending())
	case xml.CharData:
		if len(x.path) > 0 {
			x.parser.text(token)
		} else if len(bytes.Trim(token, " \t\r\n\ufeff")) > 0 {
			return x.problem("the XML is malformed: there is text outside the root element")
		}
	}
	return nil
}

// startRoot picks the parser. There can be several roots, if reports have been joined into one file.
func (x *xmlReader) startRoot(name string) error {
	var format Format
	var parser xmlFormat
	switch name {
	case "testsuites", "testsuite":
		format, parser = JUnit, &junitParser{c: x.c}
	case "TestRun":
		format, parser = TRX, &trxParser{c: x.c, methods: map[string]trxMethod{}}
	default:
		return x.problem("the root element is <%s>, but JUnit XML has <testsuites> or <testsuite>, and TRX has <TestRun>", name)
	}
	if x.parser != nil {
		x.parser.finish()
	}
	x.format, x.parser = cmp.Or(x.format, format), parser
	return nil
}

func (x *xmlReader) line() int {
	line, _ := x.decoder.InputPos()
	return line
}

func (x *xmlReader) problem(format string, args ...any) error {
	return &ContentError{Line: x.line(), Cause: fmt.Sprintf(format, args...)}
}

var errTokenTooLong = errors.New("the token is too long")

// tokenLimiter fails once the decoder has read more than maxTokenBytes for one token.
type tokenLimiter struct {
	reader io.Reader
	size   int
	// err is the reader's latest error, which the decoder's own errors must be told from.
	err error
}

func (l *tokenLimiter) Read(p []byte) (n int, _ error) {
	if l.size > maxTokenBytes {
		return 0, errTokenTooLong
	}
	n, l.err = l.reader.Read(p)
	l.size += n
	return n, l.err
}
