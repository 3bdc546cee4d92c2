package document

import (
	"fmt"
	"regexp"
	"strings"
)

// Text that is pasted from a web page or a word processor often has characters that look like YAML's own
// spaces and quotes, but that YAML takes as part of a value.

// oddSpaces is a class of the characters that look like a space, or like nothing.
const oddSpaces = `[\x{a0}\x{2000}-\x{200b}\x{202f}\x{205f}\x{2060}\x{3000}\x{feff}]`

var (
	oddSpace = regexp.MustCompile(oddSpaces)
	// misplacedSpace matches an odd space where an ordinary one would have separated a text from its neighbour.
	misplacedSpace = regexp.MustCompile(`(^-?|:)` + oddSpaces + `|` + oddSpaces + `(#|$)`)
)

// FindOddSpace describes the first character of a text that looks like a space or like nothing, but is no ordinary
// space. It returns "" if there is none.
func FindOddSpace(text string) string {
	switch found := oddSpace.FindString(text); found {
	case "":
		return ""
	case "\u00a0":
		return "a no-break space (U+00A0)"
	default:
		return fmt.Sprintf("an invisible character (%U)", []rune(found)[0])
	}
}

// warnOfLookalikes checks a scalar that was written without quotes.
func (r *Reader) warnOfLookalikes(n *Node) {
	if space := FindOddSpace(n.Text); space != "" && misplacedSpace.MatchString(n.Text) {
		r.Warnf(n.Line, "this line has %s, which YAML takes as part of the text %.40q; type an ordinary space", space, n.Text)
	}
	if strings.HasPrefix(n.Text, "“") || strings.HasPrefix(n.Text, "‘") {
		r.Warnf(n.Line, "this line has curly quotes, which YAML takes as part of the text %.40q; type straight ones", n.Text)
	}
}
