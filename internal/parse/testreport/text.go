package testreport

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

// omission stands where the middle of a text was left out.
const omission = "\n[...]\n"

// printable returns a text as valid UTF-8 without terminal escapes, and with no control characters but newlines and tabs.
func printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r == utf8.RuneError || isControl(r) }) {
		return text
	}
	var result strings.Builder
	// Each line is stripped by itself, so that an escape sequence without an end cannot swallow the rest of the text.
	for line := range strings.Lines(strings.ToValidUTF8(text, string(utf8.RuneError))) {
		line, hasEnd := strings.CutSuffix(line, "\n")
		for _, r := range ansi.Strip(line) {
			if !isControl(r) {
				result.WriteRune(r)
			}
		}
		if hasEnd {
			result.WriteByte('\n')
		}
	}
	return result.String()
}

// isControl reports whether a character can change how the text around it is shown. Newlines and tabs do not count.
func isControl(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' && r != '\n' && r != '\t' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// trimLines removes the blank lines around a text, and the indentation that all its lines share.
func trimLines(text string) string {
	text = strings.TrimRight(text, " \t\n")
	text = text[strings.LastIndexByte(text[:len(text)-len(strings.TrimLeft(text, " \t\n"))], '\n')+1:]
	shared := len(text)
	for line := range strings.Lines(text) {
		if line != "\n" {
			shared = min(shared, indentOf(line))
		}
		if shared == 0 {
			return text
		}
	}
	var result strings.Builder
	for line := range strings.Lines(text) {
		result.WriteString(line[min(shared, len(line)-1):])
	}
	return result.String()
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

// firstBytes returns the whole characters among the first n bytes of a text.
func firstBytes(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n]
}

// withoutMiddle shortens a text to at most n bytes.
func withoutMiddle(text string, n int) string {
	if len(text) <= n {
		return text
	}
	half := max(0, n-len(omission)) / 2
	tail := len(text) - half
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return firstBytes(text, half) + omission + text[tail:]
}

// excerptBytes is how much an excerpt keeps of each end. It is many times what a message shows. A secret that an excerpt
// cuts in two, and that therefore cannot be masked, thus lies in the part that the message leaves out.
const excerptBytes = 8 * maxMessageBytes

// excerpt keeps the start and the end of a text of any length, which arrives in pieces.
type excerpt struct {
	head, tail []byte
	// hasGap is set if something between head and tail was dropped.
	hasGap bool
}

func (e *excerpt) add(text string) {
	n := min(len(text), excerptBytes-len(e.head))
	e.head = append(e.head, text[:n]...)
	text = text[n:]
	if len(e.tail)+len(text) > 2*excerptBytes {
		text = text[max(0, len(text)-excerptBytes):]
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-(excerptBytes-len(text)):]...)
		e.hasGap = true
	}
	e.tail = append(e.tail, text...)
}

func (e *excerpt) isEmpty() bool { return len(e.head) == 0 }

func (e *excerpt) String() string {
	if e.hasGap {
		return string(e.head) + omission + string(e.tail)
	}
	return string(e.head) + string(e.tail)
}

// addBytes is like add, but does not copy more of a long text than is kept.
func (e *excerpt) addBytes(text []byte) {
	if len(text) > 4*excerptBytes {
		e.add(string(text[:3*excerptBytes]))
		text = text[len(text)-excerptBytes:]
	}
	e.add(string(text))
}
