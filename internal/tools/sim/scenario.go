// Package sim replays a scenario through the real planner, on a clock of its
// own and with results that the scenario dictates. docs/simulation.md gives the format.
//
// Parse reads a Scenario, and Replay turns it into an Outcome, which can be written
// as JSON or as text. Time passes in rounds, and every task ends in the round that started it.
package sim

import (
	"math"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/types"
)

// Scenario is a history of commits, machines and results.
type Scenario struct {
	// Start is the time before the first round.
	Start time.Time
	// Decay is the share of a score that is left after a day.
	Decay float64
	// Window is how old a commit may be and still be scheduled.
	Window time.Duration
	// Search turns the culprit search on.
	Search bool
	// Commits come parents first. The planner sees one only from the round that lists it as new.
	Commits []Commit
	// Machines and Results hold in the rounds that do not say otherwise.
	Machines []types.Machine
	Results  Results
	Rounds   []Round
	// FlakeRates holds the chance that a run of a task fails, although Results lets it pass. Seed decides which runs do.
	FlakeRates map[types.TaskName]float64
	Seed       uint64
}

// Commit is a commit with its tasks file.
type Commit struct {
	ID      types.CommitID
	Parents []types.CommitID
	Time    time.Time
	File    *spec.File
}

// Round describes the events before and after one pass of the planner.
type Round struct {
	// Advance is the time that passes before the round.
	Advance    time.Duration
	NewCommits []types.CommitID
	// Branches, unless nil, replaces the heads from this round on.
	Branches map[string]types.CommitID
	// Machines, unless nil, replaces the scenario's machines for this round only.
	Machines []types.Machine
	// SkipRules, unless nil, replaces the rules from this round on.
	SkipRules []types.SkipRule
	// Jobs are the forced and try jobs that are requested before the round.
	Jobs []*types.Job
	// Changes join their merge queues before the round.
	Changes []Change
	// Results override the scenario's results for this round only.
	Results Results
}

// Results says how tasks end. Its keys are "task@commit", or "task@commit#job" for a
// forced or try task. A task that is not listed succeeds.
type Results map[string]types.TaskStatus

type parser struct {
	*document.Reader
	// commits and jobIDs hold what has been read so far, to check references and repeats.
	commits map[types.CommitID]*Commit
	jobIDs  map[types.JobID]bool
	// changeIDs and branches do the same for the changes of merge queues.
	changeIDs, branches map[string]bool
}

// Parse reads a scenario. Its error is a document.Problems, which gives the line of each mistake.
func Parse(name string, data []byte) (*Scenario, error) {
	root, reader := document.Parse(name, document.JSON, data)
	if root == nil {
		return nil, reader.Err()
	}
	p := &parser{
		Reader: reader, commits: map[types.CommitID]*Commit{}, jobIDs: map[types.JobID]bool{},
		changeIDs: map[string]bool{}, branches: map[string]bool{},
	}
	s := &Scenario{Decay: planner.DefaultDecay, Window: 4 * 24 * time.Hour}
	var file *spec.File
	var commits, rounds []*document.Node
	var flakeRates []document.Entry
	p.Fields(root, "the scenario", document.Fields{
		"now":            func(n *document.Node) { s.Start = p.time(n) },
		"window_seconds": func(n *document.Node) { s.Window = p.seconds(n, "window_seconds") },
		"culprit_search": func(n *document.Node) { s.Search = p.Bool(n, "culprit_search") },
		"tasks_json":     func(n *document.Node) { file = tasksfile.FromDocument(reader, n, "") },
		"machines":       func(n *document.Node) { s.Machines = p.machines(n) },
		"results":        func(n *document.Node) { s.Results = p.results(n) },
		"flake_rates":    func(n *document.Node) { flakeRates = p.Entries(n, "flake_rates") },
		"seed":           func(n *document.Node) { s.Seed = uint64(p.Int(n, "seed", math.MinInt64, math.MaxInt64)) },
		"commits":        func(n *document.Node) { commits = p.Items(n, "commits") },
		"rounds":         func(n *document.Node) { rounds = p.Items(n, "rounds") },
		"time_decay_24h": func(n *document.Node) { s.Decay = p.Fraction(n, "time_decay_24h") },
	})
	if s.Start.IsZero() || rounds == nil {
		p.Errorf(root.Line, `a scenario needs "now" and "rounds"`)
	}
	// These come last, because commits need the tasks file and rounds need the commits, in whatever order the keys are.
	for _, n := range commits {
		c := p.commit(n, file)
		p.commits[c.ID] = &c
		s.Commits = append(s.Commits, c)
	}
	s.FlakeRates = p.flakeRates(flakeRates)
	for _, n := range rounds {
		s.Rounds = append(s.Rounds, p.round(n))
	}
	return s, reader.Err()
}

// commit reads a commit, which gets the scenario's tasks file unless it has its own. A mistake in
// the commit's own file is not an error in the scenario: it makes a commit with a broken tasks
// file.
func (p *parser) commit(n *document.Node, file *spec.File) Commit {
	c := Commit{File: file}
	p.Fields(n, "a commit", document.Fields{
		"id":         func(n *document.Node) { c.ID = types.CommitID(p.Text(n, "id")) },
		"parents":    func(n *document.Node) { c.Parents = p.commitIDs(n, "parents") },
		"time":       func(n *document.Node) { c.Time = p.time(n) },
		"tasks_json": func(n *document.Node) { c.File = tasksfile.FromDocument(p.Scratch(), n, "") },
	})
	if c.ID == "" || c.Time.IsZero() || p.commits[c.ID] != nil {
		p.Errorf(n.Line, "a commit needs a time and an id of its own")
	}
	return c
}

func (p *parser) round(n *document.Node) Round {
	var r Round
	var changes []*document.Node
	jobs := func(kind types.JobKind) func(*document.Node) {
		return func(n *document.Node) {
			for _, item := range p.Items(n, "the jobs") {
				r.Jobs = append(r.Jobs, p.job(item, kind))
			}
		}
	}
	p.Fields(n, "a round", document.Fields{
		"advance_seconds": func(n *document.Node) { r.Advance = p.seconds(n, "advance_seconds") },
		"new_commits":     func(n *document.Node) { r.NewCommits = p.commitIDs(n, "new_commits") },
		"machines":        func(n *document.Node) { r.Machines = p.machines(n) },
		"results":         func(n *document.Node) { r.Results = p.results(n) },
		"skip_rules":      func(n *document.Node) { r.SkipRules = p.skipRules(n) },
		"enqueue":         func(n *document.Node) { changes = p.Items(n, "enqueue") },
		"force_jobs":      jobs(types.JobForced),
		"try_jobs":        jobs(types.JobTry),
		"branches": func(n *document.Node) {
			r.Branches = map[string]types.CommitID{}
			for _, entry := range p.Entries(n, "branches") {
				r.Branches[entry.Key] = p.commitID(entry.Value)
				p.branches[entry.Key] = true
			}
		},
	})
	for _, item := range changes {
		r.Changes = append(r.Changes, p.change(item))
	}
	return r
}

func (p *parser) change(n *document.Node) Change {
	c := Change{Branch: "main"}
	p.Fields(n, "a change", document.Fields{
		"id":     func(n *document.Node) { c.ID = p.Text(n, "id") },
		"branch": func(n *document.Node) { c.Branch = p.Text(n, "branch") },
		"breaks": func(n *document.Node) {
			for _, name := range p.Texts(n, "breaks") {
				c.Breaks = append(c.Breaks, types.TaskName(name))
			}
		},
	})
	if c.ID == "" || p.changeIDs[c.ID] {
		p.Errorf(n.Line, "a change needs an id of its own")
	}
	p.changeIDs[c.ID] = true
	if !p.branches[c.Branch] {
		p.Errorf(n.Line, `the change %q is for the branch %q, which neither this round nor an earlier one has in "branches"`, c.ID, c.Branch)
	}
	for _, name := range c.Breaks {
		if !p.hasTask(name) {
			p.Errorf(n.Line, "the change %q breaks the task %q, which no commit has", c.ID, name)
		}
	}
	return c
}

func (p *parser) hasTask(name types.TaskName) bool {
	for _, c := range p.commits {
		if c.File != nil && c.File.Task(name) != nil {
			return true
		}
	}
	return false
}

func (p *parser) job(n *document.Node, kind types.JobKind) *types.Job {
	j := &types.Job{Kind: kind, Isolated: kind == types.JobForced, Status: types.JobInProgress}
	p.Fields(n, "a job", document.Fields{
		"id":       func(n *document.Node) { j.ID = types.JobID(p.Text(n, "id")) },
		"job":      func(n *document.Node) { j.Name = types.JobName(p.Text(n, "job")) },
		"commit":   func(n *document.Node) { j.Commit = p.commitID(n) },
		"issue":    func(n *document.Node) { j.Patch.Issue = p.Text(n, "issue") },
		"patchset": func(n *document.Node) { j.Patch.Patchset = p.Text(n, "patchset") },
	})
	c := p.commits[j.Commit]
	switch {
	case j.ID == "" || p.jobIDs[j.ID]:
		p.Errorf(n.Line, "a job needs an id of its own")
	case c == nil || c.File == nil || c.File.Job(j.Name) == nil:
		p.Errorf(n.Line, "commit %q has no job %q", j.Commit, j.Name)
	case j.IsTry() != (kind == types.JobTry):
		p.Errorf(n.Line, "a try job needs an issue, and a forced job has none")
	}
	p.jobIDs[j.ID] = true
	return j
}

// machines never returns nil, because an empty list and an absent one differ in a Round.
func (p *parser) machines(n *document.Node) []types.Machine {
	machines := []types.Machine{}
	for _, item := range p.Items(n, "machines") {
		var m types.Machine
		p.Fields(item, "a machine", document.Fields{
			"id": func(n *document.Node) { m.ID = types.MachineID(p.Text(n, "id")) },
			"dimensions": func(n *document.Node) {
				for _, text := range p.Texts(n, "dimensions") {
					m.Dimensions = append(m.Dimensions, types.Dimension(text))
				}
			},
		})
		machines = append(machines, m)
	}
	return machines
}

// skipRules never returns nil, for the same reason as machines.
func (p *parser) skipRules(n *document.Node) []types.SkipRule {
	rules := []types.SkipRule{}
	for _, item := range p.Items(n, "skip_rules") {
		var rule types.SkipRule
		p.Fields(item, "a skip rule", document.Fields{
			"name":          func(n *document.Node) { rule.Name = p.Text(n, "name") },
			"task_patterns": func(n *document.Node) { rule.TaskPatterns = p.Texts(n, "task_patterns") },
			"commits":       func(n *document.Node) { rule.Commits = p.commitIDs(n, "commits") },
		})
		if err := planner.CheckSkipRule(rule); err != nil {
			p.Errorf(item.Line, "%v", err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func (p *parser) results(n *document.Node) Results {
	results := Results{}
	for _, entry := range p.Entries(n, "results") {
		results[entry.Key] = types.TaskStatus(entry.Value.Text)
		if !results[entry.Key].Done() {
			p.Errorf(entry.Line, "the result of %s must be SUCCESS, FAILURE or MISHAP", entry.Key)
		}
	}
	return results
}

func (p *parser) flakeRates(entries []document.Entry) map[types.TaskName]float64 {
	rates := map[types.TaskName]float64{}
	for _, entry := range entries {
		if !p.hasTask(types.TaskName(entry.Key)) {
			p.Errorf(entry.Line, "flake_rates names the task %q, which no commit has", entry.Key)
		}
		rate, ok := p.Float(entry.Value, "a flake rate")
		if ok && (rate < 0 || rate > 1) {
			p.Errorf(entry.Line, "the flake rate of %s must be from 0 to 1", entry.Key)
		}
		rates[types.TaskName(entry.Key)] = rate
	}
	return rates
}

func (p *parser) commitIDs(n *document.Node, what string) []types.CommitID {
	var ids []types.CommitID
	for _, item := range p.Items(n, what) {
		ids = append(ids, p.commitID(item))
	}
	return ids
}

func (p *parser) commitID(n *document.Node) types.CommitID {
	id := types.CommitID(p.Text(n, "a commit's id"))
	if p.commits[id] == nil {
		p.Errorf(n.Line, `unknown commit %q: list it in "commits", before its children`, id)
	}
	return id
}

func (p *parser) time(n *document.Node) time.Time {
	t, err := time.Parse(time.RFC3339, n.Text)
	if err != nil {
		p.Errorf(n.Line, "%q is not a time such as 2025-01-15T12:00:00Z", n.Text)
	}
	return t
}

func (p *parser) seconds(n *document.Node, what string) time.Duration {
	// The bound prevents an overflow of time.Duration.
	const century = 100 * 365 * 24 * 60 * 60
	seconds, ok := p.Float(n, what)
	if ok && (seconds < 0 || seconds > century) {
		p.Errorf(n.Line, "%s must be from 0 to %d", what, century)
	}
	return time.Duration(seconds * float64(time.Second))
}
