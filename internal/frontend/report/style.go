package report

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/types"
)

// Style describes the terminal, or the file, that output goes to.
type Style struct {
	// Colour is true if escape sequences for colours may be written.
	Colour bool
	// Width is the number of columns that a line should not exceed.
	Width int
}

// These are the colours and weights that the output uses.
const (
	plain  = ansi.AttrReset
	bold   = ansi.AttrBold
	faint  = ansi.AttrFaint
	red    = ansi.AttrRedForegroundColor
	green  = ansi.AttrGreenForegroundColor
	yellow = ansi.AttrYellowForegroundColor
)

// paint applies one of the attributes above to a text, if the style allows colours.
func (s Style) paint(attribute ansi.Attr, text string) string {
	if !s.Colour || attribute == plain {
		return text
	}
	return ansi.SGR(attribute) + text + ansi.SGR(ansi.AttrReset)
}

// Fit shortens a line to the width, and ends it with "..." if it was too long.
func (s Style) Fit(line string) string { return ansi.Truncate(line, s.Width, "...") }

// Clean makes untrusted text, such as a commit's subject, safe to print as one line on a terminal. It removes escape
// sequences, control characters and the characters that change the direction of text, and turns line breaks into spaces.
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

// statusWord returns the word and the colour that show how an attempt ended. The word has at most five letters.
func statusWord(t *types.Task) (string, ansi.Attr) {
	switch {
	case t.Failed() && t.AllowFailure:
		return "fail~", yellow
	case t.IsPartial() && t.Failed():
		return "FAIL*", red
	case t.IsPartial() && t.Status == types.TaskSuccess && (t.Tests == nil || t.Tests.Completes == ""):
		return "pass*", plain
	case t.Status == types.TaskSuccess && t.Tests != nil && len(t.Tests.Muted) > 0:
		return "muted", green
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

// Ending says in a few words how a finished attempt ended. It is empty for an attempt that ran and simply passed.
func Ending(t *types.Task) string {
	command, tests := commandEnding(t), testsEnding(t)
	if command == "" || tests == "" {
		return command + tests
	}
	return command + "; " + tests
}

func commandEnding(t *types.Task) string {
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

// Line describes a finished attempt in one line.
func (s Style) Line(t *types.Task) string {
	word, colour := statusWord(t)
	line := fmt.Sprintf("%s %s at %s", s.paint(colour, fmt.Sprintf("%-5s", word)), t.Name, t.Commit.Short())
	if !t.Started.IsZero() && t.ReusedFrom == "" {
		line += " in " + format.Elapsed(t.Finished.Sub(t.Started))
	}
	if ending := Ending(t); ending != "" {
		line += " (" + ending + ")"
	}
	if t.Failed() && t.AllowFailure {
		line += ", which is allowed"
	}
	for _, m := range t.Measurements {
		if m.Known {
			line += fmt.Sprintf(", %s %s", m.Name, spec.FormatNumber(m.From, m.Value))
		} else if m.Warning != "" {
			line += fmt.Sprintf(", warning: no %s: %s", m.Name, Clean(m.Warning))
		}
	}
	return line
}
