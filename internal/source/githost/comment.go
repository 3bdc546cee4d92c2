package githost

import (
	"strings"
	"unicode"
)

// maxDetailsRunes keeps a comment within the smallest limit of any host, which is Gerrit's 16 KiB.
const maxDetailsRunes = 3000

// CommentKey tells apart our comments on one change. It holds only letters, digits and hyphens, as in "queue".
type CommentKey string

// QueueComment is the key of the comment that says how a change stands in the merge queue.
const QueueComment CommentKey = "queue"

// Comment is a comment of ours, which is edited in place.
type Comment struct {
	Key CommentKey
	Text
}

// Text is the body of a comment or of a proposal. It keeps our words apart from users' text, because a host acts on
// what it finds in a comment: it notifies "@name", loads images, and on GitLab runs "/merge".
type Text struct {
	// Summary is one paragraph. It is not escaped, so it must not contain users' text.
	Summary string
	// Details may hold any text, such as the names of tests, files and branches. It is shown verbatim.
	Details string
	Links   []Link
}

// Link leads to a page. Its label must not contain users' text.
type Link struct{ Label, URL string }

var linkEscaper = strings.NewReplacer("(", "%28", ")", "%29", " ", "%20", "\n", "%0A", "<", "%3C", ">", "%3E")

// Markdown returns the text with its details in a block of code, within which no host acts on anything.
func (t Text) Markdown() string {
	parts := []string{t.Summary}
	if t.Details != "" {
		parts = append(parts, CodeBlock(Shorten(t.Details, maxDetailsRunes)))
	}
	var links []string
	for _, link := range t.Links {
		links = append(links, "["+link.Label+"]("+linkEscaper.Replace(link.URL)+")")
	}
	if links != nil {
		parts = append(parts, strings.Join(links, " · "))
	}
	return strings.Join(parts, "\n\n")
}

// Marker is the first line of a comment with this key. Markdown does not show it.
func (k CommentKey) Marker() string { return "<!-- scheduler:" + string(k) + " -->" }

// Marks reports whether the body of a comment begins with the key's marker. Anybody can write a marker, so the caller
// must also check the author.
func (k CommentKey) Marks(body string) bool { return strings.HasPrefix(body, k.Marker()) }

// Markdown returns the comment's marker, and then its text.
func (c Comment) Markdown() string { return c.Key.Marker() + "\n" + c.Text.Markdown() }

// CodeBlock returns Markdown that shows any text verbatim, apart from control characters.
func CodeBlock(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
	// Some hosts look for commands and mentions with patterns that know only fences of three backticks. So a longer
	// fence would not do, and a zero-width space breaks up the text's own fences instead.
	text = strings.ReplaceAll(text, "``", "`\u200b`\u200b")
	return "```\n" + strings.TrimRight(text, "\n") + "\n```"
}

// Shorten cuts a text to a number of characters, the last of which is then an ellipsis.
func Shorten(text string, maxRunes int) string {
	runes := []rune(text)
	if len(runes) <= maxRunes {
		return text
	}
	return string(runes[:maxRunes-1]) + "…"
}

// LandedComment is the comment with which a change is closed if the host cannot show it as merged.
func LandedComment(commitURL string) Comment {
	return Comment{Key: QueueComment, Text: Text{
		Summary: "This change has landed. It is closed because the host cannot show it as merged.",
		Links:   []Link{{"The commit", commitURL}},
	}}
}
