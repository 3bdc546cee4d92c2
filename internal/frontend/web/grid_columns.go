package web

import (
	"fmt"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

const (
	// maxColumns fit a laptop's screen. Beyond them tasks share columns, by how their names begin.
	maxColumns = 32
	// maxSingled is how many failing tasks then still get a column of their own.
	maxSingled = 10
	separators = "-_/.: [,"
)

// column is one task, or a run of tasks in order of name.
type column struct {
	Label string
	Tasks []types.TaskName
	// Link leads to a task's attempts, or to the grid of a run.
	Link string
}

// Title names what the column holds.
func (c column) Title() string {
	if len(c.Tasks) == 1 {
		return string(c.Tasks[0])
	}
	return fmt.Sprintf("%d tasks, from %s to %s", len(c.Tasks), c.Tasks[0], c.Tasks[len(c.Tasks)-1])
}

// columnsOf takes sorted names. It also returns the start that they all share, which the labels leave out.
func columnsOf(names, failing []types.TaskName) (columns []column, shared string) {
	if len(names) == 0 {
		return nil, ""
	}
	var runs [][]types.TaskName
	if len(names) <= maxColumns {
		runs = slices.Collect(slices.Chunk(names, 1))
	} else {
		for _, name := range failing {
			if _, shown := slices.BinarySearch(names, name); shown && len(runs) < maxSingled {
				runs = append(runs, []types.TaskName{name})
			}
		}
		runs = append(runs, divide(names, maxColumns-len(runs))...)
	}
	if len(names) > 1 && len(names[0]) > 20 {
		shared = sharedStart(names)
	}
	for _, run := range runs {
		label := string(run[0])
		if len(run) > 1 {
			label = sharedStart(run) + "*"
			if !isWhole(run, names) {
				label = firstWord(run[0], len(label)-1) + " – " + strings.TrimPrefix(firstWord(run[len(run)-1], len(label)-1), label[:len(label)-1])
			}
			label += fmt.Sprintf(" (%d)", len(run))
		}
		columns = append(columns, column{Label: strings.TrimPrefix(label, shared), Tasks: run})
	}
	return columns, shared
}

// isWhole reports whether a run has all of the names that begin as it does.
func isWhole(run, names []types.TaskName) bool {
	start := sharedStart(run)
	from, _ := slices.BinarySearch(names, run[0])
	begins := func(i int) bool { return i >= 0 && i < len(names) && strings.HasPrefix(string(names[i]), start) }
	return !begins(from-1) && !begins(from+len(run))
}

// sharedStart returns the whole words, with their separator, that begin each of some sorted names.
func sharedStart(names []types.TaskName) string {
	first, last, n := string(names[0]), string(names[len(names)-1]), 0
	for n < len(first)-1 && n < len(last) && first[n] == last[n] {
		n++
	}
	return first[:strings.LastIndexAny(first[:n], separators)+1]
}

// firstWord returns a name up to the end of the word that starts at an index.
func firstWord(name types.TaskName, from int) string {
	if end := strings.IndexAny(string(name[from:]), separators); end >= 0 {
		return string(name[:from+end])
	}
	return string(name)
}

// split cuts a run where the first word that its names do not share changes.
func split(run []types.TaskName) (parts [][]types.TaskName) {
	from, start := len(sharedStart(run)), 0
	for i := 1; i <= len(run); i++ {
		if i == len(run) || firstWord(run[i], from) != firstWord(run[start], from) {
			parts, start = append(parts, run[start:i]), i
		}
	}
	return parts
}

// divide makes at most so many runs: it splits the largest for as long as that would not fit a grid of its own, and the parts fit this.
func divide(names []types.TaskName, most int) [][]types.TaskName {
	runs := split(names)
	if len(runs) > most || len(runs) == 1 {
		return slices.Collect(slices.Chunk(names, (len(names)+most-1)/most))
	}
	for {
		best := -1
		for i, run := range runs {
			if parts := len(split(run)); len(run) > maxColumns && parts > 1 && len(runs)+parts-1 <= most && (best < 0 || len(run) > len(runs[best])) {
				best = i
			}
		}
		if best < 0 {
			return runs
		}
		runs = slices.Replace(runs, best, best+1, split(runs[best])...)
	}
}
