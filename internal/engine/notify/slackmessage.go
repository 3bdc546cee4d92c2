package notify

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Slack refuses a text of more than 3,000 characters. These limits are lower, so that a message is quick to read.
const (
	maxSlackSummary = 1000
	maxSlackLine    = 300
	maxSlackExcerpt = 1500
	maxSlackLink    = 2000
	maxExcerptLines = 12
)

// slackMessage is the body of a call to an incoming webhook.
//
// Slack's markup cannot be escaped, apart from the three characters of mentions and links. So users' text goes only into
// blocks of plain text, and the only markup is the link to our own page.
type slackMessage struct {
	// Text is what a push notification shows. The four fields after it make Slack leave it as it is.
	Text        string `json:"text"`
	Markup      bool   `json:"mrkdwn"`
	Parse       string `json:"parse"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`

	Blocks []slackBlock `json:"blocks"`
}

// slackBlock is a section, which has a Text, or a line of small print, which has Elements.
type slackBlock struct {
	Type     string      `json:"type"`
	Text     *slackText  `json:"text,omitempty"`
	Elements []slackText `json:"elements,omitempty"`
}

type slackText struct {
	Type string `json:"type"`
	Text string `json:"text"`
	// Emoji is allowed only in plain text, and Verbatim only in markup.
	Emoji    *bool `json:"emoji,omitempty"`
	Verbatim bool  `json:"verbatim,omitempty"`
}

// slackMessageOf words any event: its summary, what is known of its commit and its test, its repository, and a link.
func slackMessageOf(p payload) slackMessage {
	summary := cmp.Or(slackLine(p.Data.Summary, maxSlackSummary), string(p.Type))
	m := slackMessage{Text: summary, Parse: "none"}
	m.addSection(summary)
	if c := p.Data.Culprit; c != nil {
		m.addSection(describeCommit(c.Last().Short(), c.Subject, c.Author))
		m.addSection(slackExcerpt(c.Message))
	}
	if s := p.Data.Step; s != nil {
		m.addSection(describeCommit(s.Commit().Short(), s.Subject, s.Author))
	}
	footer := []slackText{plainText(string(p.Type))}
	if repo := slackLine(cmp.Or(p.Data.RepoURL, string(p.Data.Repo)), maxSlackLine); repo != "" {
		footer = append(footer, plainText(repo))
	}
	// A link that was cut short would lead to a wrong page.
	if link := slackEscaper.Replace(strings.ReplaceAll(p.Data.URL, "|", "%7C")); len(link) <= maxSlackLink {
		footer = append(footer, slackText{Type: "mrkdwn", Text: "<" + link + "|Details>", Verbatim: true})
	}
	m.Blocks = append(m.Blocks, slackBlock{Type: "context", Elements: footer})
	return m
}

// addSection takes text that is already escaped. It adds nothing for an empty text, which Slack would refuse.
func (m *slackMessage) addSection(text string) {
	if text != "" {
		m.Blocks = append(m.Blocks, slackBlock{Type: "section", Text: new(plainText(text))})
	}
}

func plainText(escaped string) slackText {
	return slackText{Type: "plain_text", Text: escaped, Emoji: new(false)}
}

// describeCommit returns escaped text, which is empty if git has told nothing about the commit.
func describeCommit(hash, subject, author string) string {
	if subject == "" && author == "" {
		return ""
	}
	return fmt.Sprintf("%s by %s: %s", hash, slackLine(author, maxSlackLine), slackLine(subject, maxSlackLine))
}

// slackLine escapes a text and puts it on one line, so that it cannot pass for a further part of the message.
func slackLine(text string, limit int) string {
	return escapeForSlack(strings.Join(strings.Fields(text), " "), limit)
}

// slackExcerpt escapes the first lines of a test's message.
func slackExcerpt(text string) string {
	lines := strings.SplitN(strings.TrimSpace(text), "\n", maxExcerptLines+1)
	if len(lines) > maxExcerptLines {
		lines[maxExcerptLines] = "…"
	}
	return escapeForSlack(strings.Join(lines, "\n"), maxSlackExcerpt)
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// escapeForSlack escapes a text, and drops the characters that control a terminal or the direction of writing. It cuts
// the result off at a length in UTF-16 units, which is the strictest way to count characters, and never within an escape.
func escapeForSlack(text string, limit int) string {
	var escaped strings.Builder
	length := 0
	for _, r := range text {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			continue
		}
		piece := slackEscaper.Replace(string(r))
		length += len(utf16.Encode([]rune(piece)))
		if length >= limit {
			return escaped.String() + "…"
		}
		escaped.WriteString(piece)
	}
	return strings.TrimSpace(escaped.String())
}
