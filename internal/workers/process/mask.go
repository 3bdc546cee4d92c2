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

// masker replaces secrets in a stream, even if one is split between writes. It holds back
// only those last bytes that may turn out to be the start of a secret.
type masker struct {
	to io.Writer
	// secrets is sorted longest first, so that a secret wins over one of its own lines.
	secrets [][]byte
	// starts marks the bytes with which some secret begins.
	starts [256]bool
	// held is the bytes that are held back.
	held []byte
}

// newMasker also masks each line of a secret, which a program may print with other line ends, or indented.
func newMasker(to io.Writer, secrets []string) *masker {
	m := &masker{to: to}
	add := func(text string, minLength int) {
		text = strings.TrimSpace(text)
		if len(text) >= minLength {
			m.secrets = append(m.secrets, []byte(text))
			m.starts[text[0]] = true
		}
	}
	for _, secret := range secrets {
		add(secret, 1)
		for line := range strings.Lines(secret) {
			add(line, minMaskedLine)
		}
	}
	slices.SortFunc(m.secrets, func(a, b []byte) int { return len(b) - len(a) })
	return m
}

func (m *masker) Write(data []byte) (int, error) {
	if len(m.secrets) == 0 {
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
		for i := 0; i < len(m.secrets) && m.starts[data[0]]; i++ {
			if rest, found := bytes.CutPrefix(data, m.secrets[i]); found {
				out = append(out, masked...)
				data = rest
				continue scan
			}
			if !last && bytes.HasPrefix(m.secrets[i], data) {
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
func Mask(text string, secrets []string) string {
	var out strings.Builder
	_ = newMasker(&out, secrets).mask([]byte(text), true) // A write to a builder never fails.
	return out.String()
}
