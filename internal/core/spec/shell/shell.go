// Package shell puts values into a script for sh so that they stay text. A value can be the name
// of an untrusted author's branch, so no part of it may ever run as a command.
//
// How a value must be written depends on where it stands: in quotes, in backquotes, in a
// here-document, and so on. Template.Script therefore puts a harmless marker in place of each value,
// has mvdan.cc/sh parse the result to learn each marker's context (context.go), and then writes each
// value in a form that is safe in that context (quote.go). The script itself is never reformatted.
package shell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Template is a script that has been cut at the places where values go.
type Template struct {
	Substitutions []Substitution
	// Tail is the script's text after the last value.
	Tail string
}

// Substitution is one value of a Template, with the text that leads up to it.
type Substitution struct {
	// Before is the script's text between the previous value and this one.
	Before string
	// Name identifies the value, and consists of letters, digits and "_". Equal names have equal values.
	Name  string
	Value string
}

// Unquoted returns the text with every value put in as it is.
func (t Template) Unquoted() string {
	return t.join(func(i int) string { return t.Substitutions[i].Value })
}

// Script returns the script with every value written so that sh takes it as text. It returns an
// error if there is a value for which it knows no safe form.
//
// The result is part of a task's reuse key. A change to how values are written therefore makes
// idempotent tasks run again.
func (t Template) Script() (string, error) {
	t = t.withoutEmptyValues()
	// Plain values need no quotes anywhere. They can only do harm by ending a here-document.
	allPlain := !slices.ContainsFunc(t.Substitutions, func(s Substitution) bool { return !isPlain(s.Value) })
	unquoted := t.Unquoted()
	if len(t.Substitutions) == 0 || allPlain && !strings.Contains(unquoted, "<<") {
		return unquoted, nil
	}

	lines := t.linesAroundValues()
	contexts := findContexts(t, lines)
	forms := make([]string, len(t.Substitutions))
	var assignments []string
	for i, s := range t.Substitutions {
		written := contexts[i].withBodyQuotes(s)
		form, isReference, err := contexts[i].write(written, lines[i])
		if err != nil {
			return "", fmt.Errorf("the value of <(%s) cannot be put into the command safely: %w", s.Name, err)
		}
		forms[i] = form
		if isReference {
			assignments = append(assignments, variableFor(written)+"="+Quote(written.Value)+"; ")
		}
	}
	// The assignments share the script's first line, so that sh's errors keep their line numbers.
	slices.Sort(assignments)
	script := strings.Join(slices.Compact(assignments), "") + t.join(func(i int) string { return forms[i] })

	withoutValues := t.join(func(int) string { return " " })
	if countExecutorVariables(script) > countExecutorVariables(withoutValues) {
		return "", errExecutorVariable
	}
	return script, nil
}

// executorVariable matches the variables that a worker or a Swarming bot replaces in a command before
// sh reads it. That replacement ignores quotes, so it could change a value or undo its quoting.
var executorVariable = regexp.MustCompile(`\$\{(ISOLATED_OUTDIR|EXECUTABLE_SUFFIX|SWARMING_\w+)\}`)

func countExecutorVariables(script string) int {
	return len(executorVariable.FindAllStringIndex(script, -1))
}

// join returns the text with form(i) in place of the i-th value.
func (t Template) join(form func(i int) string) string {
	if len(t.Substitutions) == 0 {
		return t.Tail
	}
	var text strings.Builder
	for i, s := range t.Substitutions {
		text.WriteString(s.Before)
		text.WriteString(form(i))
	}
	text.WriteString(t.Tail)
	return text.String()
}

// withoutEmptyValues joins the texts on both sides of each empty value, as sh will see them.
func (t Template) withoutEmptyValues() Template {
	var kept []Substitution
	var before strings.Builder
	for _, s := range t.Substitutions {
		before.WriteString(s.Before)
		if s.Value != "" {
			s.Before = before.String()
			kept = append(kept, s)
			before.Reset()
		}
	}
	return Template{Substitutions: kept, Tail: before.String() + t.Tail}
}

// linesAroundValues returns, for each value, the whole lines that it touches in the unquoted text.
func (t Template) linesAroundValues() []string {
	text := t.Unquoted()
	lines := make([]string, len(t.Substitutions))
	// text[first:last] is the result for the previous value. Both only move forward.
	first, last, position := 0, 0, 0
	for i, s := range t.Substitutions {
		start := position + len(s.Before)
		searchFrom := position
		if i > 0 {
			searchFrom -= len(t.Substitutions[i-1].Value)
		}
		if newline := strings.LastIndexByte(text[searchFrom:start], '\n'); newline >= 0 {
			first = searchFrom + newline + 1
		}
		position = start + len(s.Value)
		if last < position {
			rest, _, _ := strings.Cut(text[position:], "\n")
			last = position + len(rest)
		}
		lines[i] = text[first:last]
	}
	return lines
}
