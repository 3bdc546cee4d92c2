// Package slacktest stands in for Slack's incoming webhooks, as Slack's manual describes them.
package slacktest

import (
	"encoding/json"
	"html"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf16"
)

// These limits are Slack's.
const (
	maxBlocks       = 50
	maxElements     = 10
	maxTextLength   = 3000
	messageInterval = time.Second
)

// Message is what the members of a channel get.
type Message struct {
	// Texts are the message's blocks and their elements, as they are displayed.
	Texts []string
	// Active lists all that Slack would not show as it is: mentions, links, emoji and formatting.
	Active []string
	At     time.Time
}

// Server is a workspace. The path of a request selects the webhook.
type Server struct {
	// Strict refuses a message that follows another within a second. Slack tolerates short bursts, but does not say how short.
	Strict bool

	mutex    sync.Mutex
	messages map[string][]Message
	archived map[string]bool
}

// New returns a workspace that has webhooks at some paths.
func New(paths ...string) *Server {
	s := &Server{messages: map[string][]Message{}, archived: map[string]bool{}}
	for _, path := range paths {
		s.messages[path] = nil
	}
	return s
}

// Archive archives a webhook's channel.
func (s *Server) Archive(path string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.archived[path] = true
}

// Messages returns what a webhook has posted.
func (s *Server) Messages(path string) []Message {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.messages[path])
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, answer := s.receive(r)
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "30")
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, answer) // A caller that has gone needs no answer.
}

func (s *Server) receive(r *http.Request) (status int, answer string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	earlier, exists := s.messages[r.URL.Path]
	var p payload
	switch {
	case !exists:
		return http.StatusNotFound, "no_service"
	case r.Method != http.MethodPost || json.NewDecoder(r.Body).Decode(&p) != nil:
		return http.StatusBadRequest, "invalid_payload"
	case p.Text == "" && p.Blocks == nil:
		return http.StatusBadRequest, "no_text"
	case !p.hasValidBlocks():
		return http.StatusBadRequest, "invalid_blocks"
	case s.archived[r.URL.Path]:
		return http.StatusGone, "channel_is_archived"
	case s.Strict && earlier != nil && time.Since(earlier[len(earlier)-1].At) < messageInterval:
		return http.StatusTooManyRequests, "rate_limited"
	}
	s.messages[r.URL.Path] = append(earlier, p.display())
	return http.StatusOK, "ok"
}

type payload struct {
	Text   string
	Mrkdwn *bool
	Parse  string
	Blocks []struct {
		Type     string
		Text     *text
		Elements []text
	}
}

type text struct {
	Type, Text      string
	Emoji, Verbatim *bool
}

func (p payload) texts() (all []text) {
	for _, b := range p.Blocks {
		if b.Text != nil {
			all = append(all, *b.Text)
		}
		all = append(all, b.Elements...)
	}
	return all
}

func (p payload) hasValidBlocks() bool {
	for _, b := range p.Blocks {
		isSection := b.Type == "section" && b.Text != nil
		isContext := b.Type == "context" && len(b.Elements) > 0 && len(b.Elements) <= maxElements
		if !isSection && !isContext {
			return false
		}
	}
	return len(p.Blocks) <= maxBlocks && !slices.ContainsFunc(p.texts(), func(t text) bool {
		fitsType := t.Type == "plain_text" && t.Verbatim == nil || t.Type == "mrkdwn" && t.Emoji == nil
		return !fitsType || t.Text == "" || len(utf16.Encode([]rune(t.Text))) > maxTextLength
	})
}

var (
	// control matches a mention or a link that is spelled out. The manual asks for its escaping in every kind of text.
	control    = regexp.MustCompile(`<[^<>]*>`)
	formatting = regexp.MustCompile("\\*[^*]+\\*|_[^_]+_|~[^~]+~|`[^`]+`")
	automatic  = regexp.MustCompile(`https?://\S+|[@#]\w+`)
	emoji      = regexp.MustCompile(`:[a-z_]+:`)
	entity     = regexp.MustCompile(`&(amp|lt|gt);`)
)

func (p payload) display() Message {
	m := Message{At: time.Now()}
	m.scan(p.Text, p.Mrkdwn == nil || *p.Mrkdwn, p.Parse != "none", false)
	for _, t := range p.texts() {
		isMarkup := t.Type == "mrkdwn"
		m.scan(t.Text, isMarkup, isMarkup && (t.Verbatim == nil || !*t.Verbatim), t.Emoji == nil || *t.Emoji)
		m.Texts = append(m.Texts, entity.ReplaceAllStringFunc(t.Text, html.UnescapeString))
	}
	return m
}

// scan adds what is active in a text, given which kinds of parsing are on.
func (m *Message) scan(text string, formats, links, emojis bool) {
	m.Active = append(m.Active, control.FindAllString(text, -1)...)
	rest := control.ReplaceAllString(text, "")
	for pattern, isOn := range map[*regexp.Regexp]bool{formatting: formats, automatic: links, emoji: emojis} {
		if isOn {
			m.Active = append(m.Active, pattern.FindAllString(rest, -1)...)
		}
	}
}

func (m Message) String() string { return strings.Join(m.Texts, " / ") }
