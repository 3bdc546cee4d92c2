// Package plannertest makes the commits and tasks files that the tests of the
// planner's packages share. Only tests import it.
package plannertest

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Now is the time of every commit that this package makes.
var Now = time.Date(2025, 1, 15, 12, 0, 0, 0, time.UTC)

// Commits reads a graph such as "(a), b a, c a, m b c". Each commit is followed by
// its parents. A boundary is written as (id) and a past commit as [id]. All commits
// are on the main branch, and the last is its head.
func Commits(text string) (commits []history.Commit) {
	for commit := range strings.SplitSeq(text, ",") {
		words := strings.Fields(commit)
		c := history.Commit{ID: types.CommitID(strings.Trim(words[0], "()[]")), Time: Now, OnMain: true}
		switch words[0][0] {
		case '(':
			c.Role = history.Boundary
		case '[':
			c.Role = history.Past
		}
		for _, parent := range words[1:] {
			c.Parents = append(c.Parents, types.CommitID(parent))
		}
		commits = append(commits, c)
	}
	commits[len(commits)-1].Head = true
	return commits
}

// Line returns the commits c0, c1 and so on, each the parent of the next.
func Line(count int) []history.Commit {
	text := "c0"
	for i := 1; i < count; i++ {
		text += fmt.Sprintf(", c%d c%d", i, i-1)
	}
	return Commits(text)
}

// RandomCommits returns the commits c0, c1 and so on, in a graph with many forks and merges.
func RandomCommits(random *rand.Rand, count int) []history.Commit {
	text := "c0"
	for i := 1; i < count; i++ {
		text += fmt.Sprintf(", c%d", i)
		for range 1 + random.IntN(5)/2 {
			text += fmt.Sprintf(" c%d", i-1-random.IntN(min(i, 5)))
		}
	}
	return Commits(text)
}

// Task returns a task of the pool p that depends on some others.
func Task(name types.TaskName, dependencies ...types.TaskName) *spec.Task {
	return &spec.Task{Name: name, Dependencies: dependencies, Dimensions: types.Dimensions{"pool:p"}}
}

// File returns a tasks file with one job for each task.
func File(tasks ...*spec.Task) *spec.File {
	file, err := spec.Link(tasks, nil)
	if err != nil {
		panic(err)
	}
	return file
}
