package process

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

const (
	masked = "***"
	// shortestLine keeps a secret's braces and the like from being masked wherever they occur.
	shortestLine = 8
)

// masker replaces secrets in a stream, wherever it is cut into writes. It holds
// back only an end that may turn out to be the start of one.
type masker struct {
	to io.Writer
	// secrets has the longest first.
	secrets [][]byte
	starts  [256]bool
	held    []byte
}

// newMasker also masks each line of a secret, which a program may print with other line ends, or indented.
func newMasker(to io.Writer, secrets []string) *masker {
	m := &masker{to: to}
	add := func(text string, shortest int) {
		if text = strings.TrimSpace(text); len(text) >= shortest {
			m.secrets, m.starts[text[0]] = append(m.secrets, []byte(text)), true
		}
	}
	for _, secret := range secrets {
		add(secret, 1)
		for line := range strings.Lines(secret) {
			add(line, shortestLine)
		}
	}
	slices.SortFunc(m.secrets, func(a, b []byte) int { return len(b) - len(a) })
	return m
}

func (m *masker) Write(data []byte) (int, error) {
	if len(m.secrets) == 0 {
		return m.to.Write(data)
	}
	return len(data), m.pass(append(m.held, data...), false)
}

func (m *masker) flush() error { return m.pass(m.held, true) }

func (m *masker) pass(data []byte, last bool) error {
	out := make([]byte, 0, len(data))
scan:
	for len(data) > 0 {
		for i := 0; i < len(m.secrets) && m.starts[data[0]]; i++ {
			if rest, found := bytes.CutPrefix(data, m.secrets[i]); found {
				out, data = append(out, masked...), rest
				continue scan
			} else if !last && bytes.HasPrefix(m.secrets[i], data) {
				break scan
			}
		}
		out, data = append(out, data[0]), data[1:]
	}
	if m.held = bytes.Clone(data); len(out) == 0 {
		return nil
	}
	_, err := m.to.Write(out)
	return err
}

// Mask replaces the secrets in a whole text.
func Mask(text string, secrets []string) string {
	var out strings.Builder
	_ = newMasker(&out, secrets).pass([]byte(text), true) // a builder takes every write
	return out.String()
}
