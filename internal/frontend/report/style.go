package report

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/types"
)

// Style is what the output's destination can show.
type Style struct {
	Colour bool
	// Width is the number of columns to keep within.
	Width int
}

// tone is the parameter of a colour's escape sequence.
type tone string

const (
	plain  tone = ""
	bold   tone = "1"
	faint  tone = "2"
	red    tone = "31"
	green  tone = "32"
	yellow tone = "33"
)

func (s Style) paint(t tone, text string) string {
	if !s.Colour || t == plain {
		return text
	}
	return "\x1b[" + string(t) + "m" + text + "\x1b[0m"
}

// Fit cuts a line to the width.
func (s Style) Fit(line string) string { return ansi.Truncate(line, s.Width, "...") }

// Clean makes users' text safe for one line of a terminal: it can move no cursor and change no colour.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, ansi.Strip(strings.ReplaceAll(strings.ToValidUTF8(text, "?"), "\t", "    ")))
}

// word is the grid's word for how a task ended.
func word(t *types.Task) (string, tone) {
	switch {
	case t.Status == types.TaskSuccess:
		return "pass", green
	case t.Failed():
		return "FAIL", red
	case t.Reason == types.ReasonSkipped:
		return "skip", yellow
	case t.Reason == types.ReasonInterrupted || !t.Status.Done():
		return "stop", yellow
	}
	return "error", yellow
}

// Ending says how a finished task ended, in a few words.
func Ending(t *types.Task) string {
	switch {
	case t.ReusedFrom != "":
		return "reused"
	case t.Status == types.TaskSuccess:
		return ""
	case t.Reason == types.ReasonExit && t.Detail == "":
		return fmt.Sprintf("exit code %d", t.ExitCode)
	case t.Reason == types.ReasonExit:
		return fmt.Sprintf("exit code %d: %s", t.ExitCode, Clean(t.Detail))
	case t.Detail == "":
		return string(t.Reason)
	}
	return fmt.Sprintf("%s: %s", t.Reason, Clean(t.Detail))
}

// Line describes a finished task.
func (s Style) Line(t *types.Task) string {
	text, tone := word(t)
	line := fmt.Sprintf("%s %s at %s", s.paint(tone, fmt.Sprintf("%-5s", text)), t.Name, t.Commit.Short())
	if !t.Started.IsZero() && t.ReusedFrom == "" {
		line += " in " + format.Elapsed(t.Finished.Sub(t.Started))
	}
	if ending := Ending(t); ending != "" {
		line += " (" + ending + ")"
	}
	return line
}
