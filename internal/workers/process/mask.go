package process

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

const (
	masked = "***"
	// minMaskedLine is the length from which a single line of a secret is masked. Shorter lines,
	// such as a lone brace, would match all over the log.
	minMaskedLine = 8
)

// masker replaces secrets in a stream, however a shell has quoted them, and even if one is split between writes.
// It holds back only those last bytes that may turn out to be the start of a secret.
type masker struct {
	to io.Writer
	// byFirstByte holds the secrets under each byte with which they can begin in a log. Each list is sorted longest
	// first, so that a secret wins over one of its own lines. It is nil if there are no secrets.
	byFirstByte *[256][]string
	// held is the bytes that are held back.
	held []byte
}

// formsOf returns the texts to mask for a secret. They include each of its lines, which a program may print with other
// line ends, or indented.
func formsOf(secret string) (texts []string) {
	add := func(text string, minLength int) {
		if text = strings.TrimSpace(text); len(text) >= minLength {
			texts = append(texts, text)
		}
	}
	// A shell splits a variable that is not in quotes into words, and prints one space between them.
	words := strings.FieldsFunc(secret, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' })
	for _, text := range []string{secret, strings.Join(words, " ")} {
		add(text, 1)
		add(echoed(text), min(len(text)/2+1, minMaskedLine))
	}
	for line := range strings.Lines(secret) {
		add(line, minMaskedLine)
	}
	return texts
}

func newMasker(to io.Writer, secrets []string) *masker {
	var texts []string
	for _, secret := range secrets {
		texts = append(texts, formsOf(secret)...)
	}
	m := &masker{to: to}
	if len(texts) == 0 {
		return m
	}
	slices.Sort(texts)
	texts = slices.Compact(texts)
	slices.SortStableFunc(texts, func(a, b string) int { return len(b) - len(a) })
	m.byFirstByte = new([256][]string)
	for _, text := range texts {
		m.byFirstByte[text[0]] = append(m.byFirstByte[text[0]], text)
		if mayBeEscaped(text[0]) {
			m.byFirstByte['\\'] = append(m.byFirstByte['\\'], text)
		}
	}
	return m
}

func (m *masker) Write(data []byte) (int, error) {
	if m.byFirstByte == nil {
		return m.to.Write(data)
	}
	return len(data), m.mask(append(m.held, data...), false)
}

func (m *masker) flush() error { return m.mask(m.held, true) }

// mask writes data with its secrets replaced. Unless last is set, it holds back a possible start of one.
func (m *masker) mask(data []byte, last bool) error {
	out := make([]byte, 0, len(data))
scan:
	for len(data) > 0 {
		for _, secret := range m.byFirstByte[data[0]] {
			length, needsMore := matchQuoted(data, secret)
			if length > 0 {
				out = append(out, masked...)
				data = data[length:]
				continue scan
			}
			if needsMore && !last {
				break scan
			}
		}
		out = append(out, data[0])
		data = data[1:]
	}
	m.held = bytes.Clone(data)
	if len(out) == 0 {
		return nil
	}
	_, err := m.to.Write(out)
	return err
}

// Mask replaces the secrets in a whole text.
func Mask(text string, secrets []string) string { return MaskFunc(secrets)(text) }

// MaskFunc returns a function that does what Mask does, and is quicker for many texts. It is not safe for concurrent use.
func MaskFunc(secrets []string) func(string) string {
	var out strings.Builder
	m := newMasker(&out, secrets)
	return func(text string) string {
		if m.byFirstByte == nil {
			return text
		}
		out.Reset()
		_ = m.mask([]byte(text), true) // A write to a builder never fails.
		if out.String() == text {
			// The original may be shared with other texts, and a copy would not be.
			return text
		}
		return out.String()
	}
}
