package process

import (
	"slices"
	"strings"
)

// Shells quote a text in many ways, which differ between their versions, and which are nested when a script runs
// another shell. The text it's comes out as 'it'\''s', 'it'"'"'s' or it\'s. All these ways do only two things: they
// put quoting characters between the bytes of the text, and they write some bytes as escapes, such as \n or \303.
// So matchQuoted allows for those two, and needs no list of forms.

// maxQuotingRun is the most quoting characters that may come between two bytes of a secret. It is enough for three
// levels of quotes.
const maxQuotingRun = 32

// Each of the controls has an escape that is a backslash and the letter at the same index.
const controls, letters = "\a\b\t\n\v\f\r\x1b\x1b", "abtnvfrEe"

func isQuoting(b byte) bool { return b == '\\' || b == '\'' || b == '"' || b == '$' }

// mayBeEscaped reports whether a shell ever writes a byte as an escape.
func mayBeEscaped(b byte) bool { return b < ' ' || b > '~' }

// matchQuoted returns the length of the shortest start of data that spells the secret. If there is none, it returns
// zero, and reports whether further data could complete one.
func matchQuoted(data []byte, secret string) (length int, needsMore bool) {
	// A quote or a backslash can be a part of the secret or of its quoting, so all readings are followed at once. ends
	// holds each offset in data at which the secret so far can end.
	var buffers [2][4]int
	ends, next := buffers[0][:1], buffers[1][:0]
	for i := range len(secret) {
		for _, end := range ends {
			for at := end; at <= end+maxQuotingRun; at++ {
				if at == len(data) {
					needsMore = true
					break
				}
				size := 1
				if data[at] != secret[i] {
					var isCut bool
					size, isCut = matchEscape(data[at:], secret[i])
					needsMore = needsMore || isCut
				}
				if size > 0 && !slices.Contains(next, at+size) {
					next = append(next, at+size)
				}
				if i == 0 || !isQuoting(data[at]) {
					break
				}
			}
		}
		if len(next) == 0 {
			return 0, needsMore
		}
		// Only a long run of quotes in the secret has so many readings. The bound keeps that from taking long.
		slices.Sort(next)
		ends, next = next[:min(len(next), 4*maxQuotingRun)], ends[:0]
	}
	return ends[0], false
}

// matchEscape returns the length of the escape for b with which data starts, or zero. It reports whether data ends
// in the middle of such an escape.
func matchEscape(data []byte, b byte) (length int, isCut bool) {
	if data[0] != '\\' || !mayBeEscaped(b) {
		return 0, false
	}
	if i := strings.IndexByte(controls, b); i >= 0 && len(data) > 1 && data[1] == letters[i] {
		return 2, false
	}
	octal := []byte{'\\', '0' + b>>6, '0' + b>>3&7, '0' + b&7}
	if len(data) < len(octal) {
		return 0, slices.Equal(data, octal[:len(data)])
	}
	if slices.Equal(data[:len(octal)], octal) {
		return len(octal), false
	}
	return 0, false
}

// echoed returns a text as the echo of dash prints it, which replaces escapes. On many systems, sh is dash.
func echoed(text string) string {
	var out []byte
	for text != "" {
		b := text[0]
		text = text[1:]
		switch {
		case b != '\\' || text == "":
		case text[0] == 'c':
			return string(out)
		case text[0] == '\\':
			text = text[1:]
		case text[0] != 'E' && strings.IndexByte(letters, text[0]) >= 0:
			b, text = controls[strings.IndexByte(letters, text[0])], text[1:]
		case isOctal(text[0]):
			b, text = 0, strings.TrimPrefix(text, "0")
			for digits := 0; digits < 3 && text != "" && isOctal(text[0]); digits++ {
				b, text = b<<3+text[0]-'0', text[1:]
			}
		}
		out = append(out, b)
	}
	return string(out)
}

func isOctal(b byte) bool { return b >= '0' && b <= '7' }
