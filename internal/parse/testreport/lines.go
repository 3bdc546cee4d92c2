package testreport

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
)

// readLines reads the formats that are made of lines. Both allow other lines in between, so the format is known only at
// the end, and each parser sees every line. If a command has printed both, both count.
func readLines(r *bufio.Reader, inLog bool, c *collector) (Format, error) {
	goTest, tap := newGoParser(c), newTAPParser(c, inLog)
	lines := lineReader{reader: r}
	var err error
	for err == nil {
		var l line
		l, err = lines.next()
		if err != nil {
			break
		}
		if !goTest.read(l) {
			err = tap.read(l)
		}
		err = cmp.Or(err, c.checkLimits(l.number, goTest.running+len(tap.points)))
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	var format Format
	if tap.isCertain() || tap.isLikely() && !goTest.recognised {
		format = TAP
		tap.finish()
	}
	if goTest.recognised {
		format = GoTestJSON
		if err != nil {
			// The rest of the report was not read, so the tests that are still running may well have passed.
			clear(goTest.packages)
		}
		goTest.finish()
	}
	if format != TAP || !inLog {
		err = cmp.Or(err, goTest.damage)
	}
	switch {
	case err != nil:
		return format, err
	case format != "":
		return format, c.checkLimits(lines.count, 0)
	case inLog:
		return "", &ContentError{Cause: `the log has neither TAP nor the output of "go test -json"`}
	}
	return "", &ContentError{Line: 1, Cause: `the report is not JUnit XML, TRX, TAP or the output of "go test -json"`}
}

// line is one line of a report, without its end.
type line struct {
	// text is valid until the next line is read.
	text   []byte
	number int
	// tooLong is set if text is only the first maxLineBytes of the line.
	tooLong bool
	// unfinished is set if the report ends in this line, without a newline.
	unfinished bool
}

func (l line) tooLongError() error {
	return &ContentError{Line: l.number, Cause: fmt.Sprintf("the line is longer than %d MiB", maxLineBytes>>20)}
}

// lineReader reads lines of any length in limited memory.
type lineReader struct {
	reader *bufio.Reader
	count  int
	buffer []byte
}

func (r *lineReader) next() (line, error) {
	text, err := r.reader.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		r.buffer = append(r.buffer[:0], text...)
		for errors.Is(err, bufio.ErrBufferFull) {
			text, err = r.reader.ReadSlice('\n')
			if len(r.buffer) <= maxLineBytes+len("\r\n") {
				r.buffer = append(r.buffer, text...)
			}
		}
		text = r.buffer
	}
	if err != nil && (len(text) == 0 || !errors.Is(err, io.EOF)) {
		return line{}, err
	}
	r.count++
	text = bytes.TrimRight(text, "\r\n")
	return line{text: text[:min(len(text), maxLineBytes)], number: r.count, tooLong: len(text) > maxLineBytes, unfinished: err != nil}, nil
}
