package testreport

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

const (
	maxNameBytes    = 1000
	maxMessageBytes = 4 << 10
	// Once a report's messages add up to maxAllMessagesBytes, further ones are shortened to briefMessageBytes.
	maxAllMessagesBytes = 16 << 20
	briefMessageBytes   = 200
	// maxDuration is longer than any test runs, and short enough that sums of durations do not overflow.
	maxDuration = 30 * 24 * time.Hour
)

// unnamed stands for a name that is missing.
const unnamed = "(unnamed)"

// identity is what a report calls a test. Its texts are as the report has them.
type identity struct {
	group, name string
	// selector is empty if the runner selects the test by its name.
	selector string
	file     string
}

// collector builds a report from what a parser finds.
type collector struct {
	report testresult.Report
	mask   func(string) string
	// nameBytes and messageBytes are the sums that count towards the limits.
	nameBytes, messageBytes int
}

func newCollector(mask func(string) string) *collector {
	if mask == nil {
		mask = func(text string) string { return text }
	}
	return &collector{mask: mask}
}

// addCase adds a case. The message must come from c.message.
func (c *collector) addCase(id identity, status testresult.Status, duration time.Duration, message string) {
	c.nameBytes += len(id.group) + len(id.name) + len(id.selector) + len(id.file)
	if c.nameBytes > maxAllNamesBytes {
		return
	}
	name := cmp.Or(c.name(joinName(id.group, id.name)), unnamed)
	selector := name
	if wanted := cmp.Or(id.selector, id.name); wanted != name {
		// The copy lets go of the larger text that the selector may be a part of.
		selector = cmp.Or(strings.Clone(c.name(wanted)), name)
	}
	c.report.Cases = append(c.report.Cases, testresult.Case{
		Test:     testresult.Test{Name: types.TestName(name), Status: status, Selector: selector, File: c.name(portablePath(id.file))},
		Duration: duration,
		Message:  message,
	})
}

// addError adds a failure outside any test. The message must come from c.message.
func (c *collector) addError(name, message string) {
	c.nameBytes += len(name)
	if c.nameBytes <= maxAllNamesBytes {
		c.report.Errors = append(c.report.Errors, testresult.Error{Name: cmp.Or(c.name(name), unnamed), Message: message})
	}
}

// addAbort adds a failure outside any test that has kept tests from running.
func (c *collector) addAbort(name, message string) {
	c.addError(name, message)
	c.report.Incomplete = true
}

// checkLimits returns an error if the report has grown too large. A parser passes the line that it has reached, and the
// number of cases that it has seen but not yet added.
func (c *collector) checkLimits(line, pending int) error {
	switch {
	case len(c.report.Cases)+len(c.report.Errors)+pending > maxCases:
		return &ContentError{Line: line, Cause: fmt.Sprintf("the report has more than %d cases", maxCases)}
	case c.nameBytes > maxAllNamesBytes:
		return &ContentError{Line: line, Cause: fmt.Sprintf("the tests' names add up to more than %d MiB", maxAllNamesBytes>>20)}
	}
	return nil
}

// clean masks a text and makes it printable.
func (c *collector) clean(text string) string {
	masked := c.mask(text)
	cleaned := printable(masked)
	if cleaned != masked {
		// A colour code in the middle of a secret has kept it from being found.
		return c.mask(cleaned)
	}
	return cleaned
}

// name returns a text as a name, which is one clean line. A long one ends in a hash of the whole, and so stays distinct.
func (c *collector) name(text string) string {
	if text == "" {
		return ""
	}
	text = c.clean(text)
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\n", " "), "\t", " ")
	if len(text) <= maxNameBytes {
		return text
	}
	hash := sha256.Sum256([]byte(text))
	end := fmt.Sprintf("...%x", hash[:8])
	return firstBytes(text, maxNameBytes-len(end)) + end
}

// message joins some texts to a clean message of limited size. Each text that is too long loses its middle, since
// some runners give the cause first and others give it last.
func (c *collector) message(texts ...string) string {
	var parts []string
	size := 0
	for _, text := range texts {
		if part := trimLines(c.clean(text)); part != "" {
			parts = append(parts, part)
			size += len(part) + 1
		}
	}
	room := maxMessageBytes
	if c.messageBytes > maxAllMessagesBytes {
		room = briefMessageBytes
	}
	for i, part := range parts {
		size -= len(part) + 1
		// A part gets an equal share of the room, or more if the later parts leave it more.
		parts[i] = withoutMiddle(part, max(room/(len(parts)-i)-1, room-size))
		room -= len(parts[i]) + 1
	}
	message := strings.Clone(strings.Join(parts, "\n"))
	c.messageBytes += len(message)
	return message
}

func joinName(group, name string) string {
	if group == "" || group == name {
		return name
	}
	if name == "" {
		return group
	}
	return group + testresult.GroupSeparator + name
}

// portablePath returns a source file's path in a form that is the same on every machine. Of an absolute path, which
// leads through the folder of one attempt, that is only the last part.
func portablePath(file string) string {
	if file == "" {
		return ""
	}
	file = strings.ReplaceAll(file, `\`, "/")
	if isAbsolute(file) {
		return path.Base(file)
	}
	return path.Clean(file)
}

// isAbsolute reports whether a path is absolute on Unix or on Windows.
func isAbsolute(file string) bool {
	return strings.HasPrefix(file, "/") || len(file) > 2 && file[1] == ':' && (file[2] == '/' || file[2] == '\\')
}

// parseDuration reads a number of units. A duration only informs, so one that makes no sense is zero.
func parseDuration(text string, unit time.Duration) time.Duration {
	// Runners that follow the locale write 1,234.5 or 0,5.
	if strings.Contains(text, ".") {
		text = strings.ReplaceAll(text, ",", "")
	} else {
		text = strings.Replace(text, ",", ".", 1)
	}
	count, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return durationOf(count, unit)
}

func durationOf(count float64, unit time.Duration) time.Duration {
	if nanoseconds := count * float64(unit); nanoseconds > 0 && nanoseconds <= float64(maxDuration) {
		return time.Duration(nanoseconds + 0.5)
	}
	return 0
}
