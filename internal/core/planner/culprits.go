package planner

import (
	"fmt"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/types"
)

// CulpritKind says how exact a culprit is.
type CulpritKind string

const (
	// CulpritCommit is one commit that fails while its parents pass.
	CulpritCommit CulpritKind = "commit"
	// CulpritRange is one of several commits, of which only the last can be tested.
	CulpritRange CulpritKind = "range"
	// CulpritBeforeWindow means that the task has failed since the oldest commit where it can run.
	CulpritBeforeWindow CulpritKind = "before_window"
)

// Culprit is the answer to what broke a task.
type Culprit struct {
	Repo types.Repo     `json:"repo"`
	Task types.TaskName `json:"task"`
	Kind CulpritKind    `json:"kind"`
	// Commits are oldest first. The last is the first that is known to fail.
	Commits []types.CommitID `json:"commits"`
	// Fixed is set if the task has passed since, on the way to every head.
	Fixed bool `json:"fixed"`
}

// Headline says what a culprit is, in a sentence without its full stop.
func (c Culprit) Headline() string {
	last := c.Commits[len(c.Commits)-1].Short()
	var text string
	switch c.Kind {
	case CulpritCommit:
		text = fmt.Sprintf("%s was broken by commit %s", c.Task, last)
	case CulpritRange:
		text = fmt.Sprintf("%s was broken by one of %d commits, of which only %s has a result", c.Task, len(c.Commits), last)
	default:
		text = fmt.Sprintf("%s already fails at %s, the oldest commit here where it can run", c.Task, last)
	}
	if c.Fixed {
		text += ", and has been fixed since"
	}
	return text
}

// Flake is a commit at which a task both passed and failed.
type Flake struct {
	Repo   types.Repo     `json:"repo"`
	Task   types.TaskName `json:"task"`
	Commit types.CommitID `json:"commit"`
}

// allSeries yields every series in order of repository and name.
func (p *Planner) allSeries(yield func(*series) bool) {
	for _, repoName := range slices.Sorted(maps.Keys(p.repos)) {
		r := p.repos[repoName]
		for _, name := range slices.Sorted(maps.Keys(r.series)) {
			if !yield(r.series[name]) {
				return
			}
		}
	}
}

// Culprits returns the answers that stand now. A later pass can retract one.
func (p *Planner) Culprits() []Culprit {
	p.refresh()
	culprits := []Culprit{}
	for s := range p.allSeries {
		for _, suspect := range s.suspects {
			past := suspect.failed.Role == history.Past
			if !suspect.solved() && (!past || suspect.aside) {
				continue
			}
			c := Culprit{Repo: s.repo.name, Task: s.name, Kind: CulpritRange, Fixed: s.fixedSince(suspect.failed.commit)}
			switch {
			case suspect.single():
				c.Kind = CulpritCommit
			case suspect.open || !suspect.solved():
				c.Kind = CulpritBeforeWindow
			}
			if suspect.failed.Role != history.Scheduled && c.Fixed && c.Kind == CulpritBeforeWindow {
				continue
			}
			for _, other := range slices.Backward(suspect.others) {
				if c.Kind == CulpritRange || other.spec != nil && other.Role == history.Scheduled {
					c.Commits = append(c.Commits, other.ID)
				}
			}
			c.Commits = append(c.Commits, suspect.failed.ID)
			culprits = append(culprits, c)
		}
	}
	return culprits
}

// fixedSince reports whether every head that was built on a failed commit was also built on a later pass.
func (s *series) fixedSince(failed *commit) bool {
	marks := map[*commit]mark{failed: suspected}
	for _, c := range s.repo.commits {
		for _, parent := range c.parents {
			marks[c] = max(marks[c], marks[parent])
		}
		// The window was built on its boundaries, though the commits between are not in it.
		if failed.Role == history.Boundary && c.Role != history.Past {
			marks[c] = max(marks[c], suspected)
		}
		if t := c.task(s.name); marks[c] == suspected && t != nil && c.runsOf(t).passes > 0 {
			marks[c] = cleared
		}
		if c.Head && marks[c] == suspected {
			return false
		}
	}
	return true
}

// Flakes returns the flakes in the history. A mishap is none, unless it is a time-out.
func (p *Planner) Flakes() []Flake {
	flakes := []Flake{}
	for s := range p.allSeries {
		for i, t := range p.scratch.load(s) {
			if c := s.repo.commits[i]; t != nil && c.runsOf(t).passes > 0 && c.runsOf(t).failures > 0 {
				flakes = append(flakes, Flake{Repo: s.repo.name, Task: s.name, Commit: c.ID})
			}
		}
	}
	return flakes
}
