package main

import (
	"os"

	"golang.org/x/term"

	"github.com/scheduler/scheduler/internal/frontend/report"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

// styleOf returns the width and the use of colour that suit an output file.
func styleOf(f *os.File) report.Style {
	const redirectedWidth = 120
	if !isTerminal(f) {
		return report.Style{Width: redirectedWidth}
	}
	width, _, err := term.GetSize(int(f.Fd()))
	if err != nil || width < 1 {
		width = 80
	}
	return report.Style{Colour: os.Getenv("NO_COLOR") == "", Width: width}
}
