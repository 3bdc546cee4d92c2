package planner

import (
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/types"
)

type (
	// Culprit names the commit, or the range of commits, that broke a task.
	Culprit = search.Culprit
	// CulpritKind says how exact a culprit is.
	CulpritKind = search.CulpritKind
)

// The kinds of culprit, which package search explains.
const (
	CulpritCommit       = search.CulpritCommit
	CulpritRange        = search.CulpritRange
	CulpritBeforeWindow = search.CulpritBeforeWindow
)

// Culprits returns the current culprits, by repository and task. A later pass can retract one.
func (p *Planner) Culprits() []Culprit {
	p.refresh()
	return p.findings.Culprits()
}

// Evidence returns the attempt that shows a culprit's failure. The culprit must be a current one.
func (p *Planner) Evidence(culprit Culprit) types.TaskID { return p.findings.Evidence(culprit) }

// Flake is a commit at which a task both passed and failed.
type Flake struct {
	Repo   types.Repo     `json:"repo"`
	Task   types.TaskName `json:"task"`
	Commit types.CommitID `json:"commit"`
}

// Flakes returns the flakes in the windows, by repository and task, oldest first.
// A time-out counts as a failure, and no other mishap does.
func (p *Planner) Flakes() []Flake {
	flakes := []Flake{}
	for _, repo := range p.windows.Names() {
		commits := p.windows.Repo(repo).Commits()
		for _, name := range p.catalog.Repo(repo).TaskNames() {
			for _, c := range commits {
				if !c.Tried() {
					continue
				}
				if t := c.Task(name); t != nil && c.Runs(t).IsFlaky() {
					flakes = append(flakes, Flake{Repo: repo, Task: name, Commit: c.ID})
				}
			}
		}
	}
	return flakes
}
