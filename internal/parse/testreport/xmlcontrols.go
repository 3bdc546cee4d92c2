package testreport

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

const (
	// firstStandIn is the first of 32 code points that Unicode reserves for a program's internal use, and that XML allows.
	// They stand in for the 32 control characters while a report passes through the XML decoder.
	firstStandIn = '\ufdd0'
	// standInPrefix is how all of them start in UTF-8.
	standInPrefix = "\xef\xb7"
	// maxReferenceBytes is the length of the longest character reference that is looked at.
	maxReferenceBytes = len("&#x0010FFFF;")
)

// controlHider replaces what XML forbids but test runners write all the same: control characters, references to them, and
// invalid UTF-8. The decoder would stop there, and all later cases would be lost. Control characters are
// restored afterwards, so that a terminal escape can be removed as a whole.
type controlHider struct{ transform.NopResetter }

func (controlHider) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		if b := src[read]; b >= ' ' && b < utf8.RuneSelf && b != '&' {
			dst[written] = b
			written++
			read++
			continue
		}
		rest := src[read:]
		if !atEOF && len(rest) < maxReferenceBytes {
			return written, read, transform.ErrShortSrc
		}
		r, size := utf8.DecodeRune(rest)
		if code, length := characterReference(rest); length > 0 && allowedInXML(code) != code {
			r, size = code, length
		}
		written += utf8.EncodeRune(dst[written:], allowedInXML(r))
		read += size
	}
	return written, read, nil
}

// characterReference reads a reference such as &#27; or &#x1b; at the start of a text. Its length is 0 if there is none.
func characterReference(text []byte) (code rune, length int) {
	if !bytes.HasPrefix(text, []byte("&#")) {
		return 0, 0
	}
	end := bytes.IndexByte(text[:min(len(text), maxReferenceBytes)], ';')
	if end < 0 {
		return 0, 0
	}
	base := 10
	digits, isHex := strings.CutPrefix(string(text[len("&#"):end]), "x")
	if isHex {
		base = 16
	}
	number, err := strconv.ParseUint(digits, base, 31)
	if err != nil {
		return 0, 0
	}
	return rune(number), end + 1
}

// allowedInXML returns a character, or what replaces it if XML forbids it.
func allowedInXML(r rune) rune {
	switch {
	case r < ' ' && r != '\t' && r != '\n' && r != '\r':
		return firstStandIn + r
	case r == 0xfffe || r == 0xffff || !utf8.ValidRune(r):
		return utf8.RuneError
	}
	return r
}

// restoreControls undoes what controlHider has done to control characters.
func restoreControls(text string) string {
	if !strings.Contains(text, standInPrefix) {
		return text
	}
	return strings.Map(func(r rune) rune {
		if r >= firstStandIn && r < firstStandIn+' ' {
			return r - firstStandIn
		}
		return r
	}, text)
}

// spelledEscapes are the ways in which pytest, Surefire and CTest spell the start of a colour code.
var spelledEscapes = strings.NewReplacer("#x1B[", "\x1b[", "&amp#27;[", "\x1b[", "&#27;[", "\x1b[", "[NON-XML-CHAR-0x1B][", "\x1b[")

// xmlMessage returns the text of a message as the test has printed it.
func xmlMessage(text string) string { return spelledEscapes.Replace(restoreControls(text)) }
