package report

import (
	"bufio"
	"io"
	"os"
	"regexp"
	"strings"
)

const (
	// These limit the excerpt from the end of a log.
	tailLines = 15
	tailBytes = 16 << 10
	// These limit the excerpt around the first failure. Some test runners print a test's messages before its name.
	linesBeforeFailure = 3
	linesFromFailure   = 10
	// maxSearchedBytes is how much of a log is searched for a failure.
	maxSearchedBytes = 8 << 20
	excerptLineWidth = 400
)

// failureLine matches the line with which common test runners and compilers begin to report a failure.
var failureLine = regexp.MustCompile(strings.Join([]string{
	`^\s*--- FAIL: `, `^panic: `, `^\S+\.go:\d+:\d+: `, // Go
	`^_{3,} .+ _{3,}$`, `^(FAIL|ERROR): \w+ \(`, `^Traceback \(most recent call last\)`, // pytest and Python
	`^\s*● .+ › `, `^\s*not ok \d`, // Jest and TAP
	`^---- .+ stdout ----$`, `^error(\[E\d+\])?: `, // Rust
	`<<< (FAILURE|ERROR)!`, `^\S.* > .+ FAILED$`, // Maven and Gradle
	`^\S+:\d+: Failure$`, `^\S+:\d+:\d+: (fatal )?error: `, // GoogleTest, and C and C++
}, "|"))

// logTail returns the last lines of a log, made safe to print. It returns none if the file cannot be read.
func logTail(path string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-tailBytes), tailBytes)) // after an error, show what was read
	var lines []string
	for line := range strings.Lines(strings.TrimRight(string(data), " \r\n")) {
		lines = append(lines, printableLine(line))
	}
	return lines[max(0, len(lines)-tailLines):]
}

// firstFailure returns the lines around the first failure that a log reports, made safe to print. It returns none if
// it recognises no failure, or if the first one is in the tail, which is shown anyway.
func firstFailure(path string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	lines := bufio.NewScanner(io.LimitReader(file, maxSearchedBytes))
	lines.Buffer(nil, maxSearchedBytes)
	var excerpt []string
	// bytesFromFailure counts from the start of the failure's line, because long lines can push that out of the tail.
	var bytesFromFailure int
	for found := false; !found; {
		if !lines.Scan() {
			return nil
		}
		line := printableLine(lines.Text())
		excerpt = append(excerpt[max(0, len(excerpt)-linesBeforeFailure):], line)
		found = failureLine.MatchString(line)
		bytesFromFailure = len(lines.Bytes()) + len("\r\n")
	}
	// Reading one tail beyond the excerpt shows whether the two overlap.
	fromFailure := 1
	for fromFailure < linesFromFailure+tailLines && lines.Scan() {
		excerpt = append(excerpt, printableLine(lines.Text()))
		fromFailure++
		bytesFromFailure += len(lines.Bytes()) + len("\r\n")
	}
	switch {
	case bytesFromFailure > tailBytes:
		return excerpt[:len(excerpt)-max(0, fromFailure-linesFromFailure)]
	case fromFailure <= tailLines:
		return nil
	}
	return excerpt[:len(excerpt)-tailLines]
}

var lineStarts = strings.NewReplacer("\x1b[G", "\r", "\x1b[0G", "\r", "\x1b[1G", "\r")

func printableLine(line string) string {
	// A progress bar redraws its line after a carriage return or a move to the first column, so only the last version
	// that has any text is kept.
	var last string
	for version := range strings.SplitSeq(lineStarts.Replace(strings.TrimRight(line, "\r\n")), "\r") {
		if text := Clean(version); strings.TrimSpace(text) != "" {
			last = text
		}
	}
	return Style{Width: excerptLineWidth}.Fit(last)
}
