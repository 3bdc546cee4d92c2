package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/types"
)

// table prints aligned columns to standard output. It removes terminal escapes from every cell, because cells hold text
// from commits and tasks.
type table struct{ *tabwriter.Writer }

func newTable() *table { return &table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)} }

// row prints one line of cells. Empty cells at the end are left out, so that the line has no trailing spaces.
func (t *table) row(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	for i, cell := range cells {
		cells[i] = report.Clean(cell)
	}
	_, _ = fmt.Fprintln(t, strings.Join(cells, "\t")) // Flush returns any write error
}

func (t *table) line(format string, args ...any) { t.row(fmt.Sprintf(format, args...)) }

// printList prints a heading, whose columns are separated by "|", and a row for each item. If there are no items, it
// prints the text none.
func printList[T any](t *table, items []T, none, heading string, row func(T) []string) {
	if len(items) == 0 {
		t.row(none)
		return
	}
	t.row(strings.Split(heading, "|")...)
	for _, item := range items {
		cells := row(item)
		for i := range cells[:len(cells)-1] {
			cells[i] = cmp.Or(cells[i], "-")
		}
		t.row(cells...)
	}
}

func shortCommit(commit string) string { return types.CommitID(commit).Short() }

// ago describes a time relative to now. It returns "" for a time that is not set.
func ago(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return format.Ago(t.AsTime())
}

func mapToStrings[T any](items []T, toString func(T) string) (all []string) {
	for _, item := range items {
		all = append(all, toString(item))
	}
	return all
}

func formatSeconds(seconds float64) string {
	return format.Elapsed(time.Duration(seconds * float64(time.Second)))
}
