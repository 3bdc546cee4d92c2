package planner

import (
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Commit is a commit of a window, with its tasks.
type Commit struct {
	history.Commit
	// File is nil if the commit has no tasks file, or a broken one. Its
	// content never changes, though it may be parsed anew.
	File *spec.File
	// Overtaken are head-only tasks that must not run here, because a newer commit ran them.
	Overtaken []types.TaskName
}

type repo struct {
	name types.Repo
	// commits has parents before their children.
	commits []*commit
	byID    map[types.CommitID]*commit
	graphs  map[*spec.File]*graph
	series  map[types.TaskName]*series
	// running counts the unfinished tasks of each name, try tasks aside.
	running map[types.TaskName]int
	// culprits counts the series that name each commit as their one culprit.
	culprits map[types.CommitID]int
	// watchers are the series whose candidates depend on more than their direct dependencies' successes.
	watchers map[*series]bool
}

type commit struct {
	Commit
	scope
	// position is the commit's index in repo.commits.
	position int
	parents  []*commit
	// seen is when the planner learned of it.
	seen time.Time
	// cutOff is set if a parent is not in the history.
	cutOff bool
	// priorities holds each task's priority over the jobs that need it here.
	// It is shared with the graph until one of them no longer does.
	priorities []float64
	// jobs holds the records of those regular jobs that have one.
	jobs []*types.Job
	// last are the tasks that no child defines, and their dependencies.
	last map[*spec.Task]bool
}

// graph is a tasks file as one repository uses it. Its slices follow File.Tasks.
type graph struct {
	file       *spec.File
	series     []*series
	shapes     []*shape
	priorities map[bool][]float64 // by whether the commit is on the main branch
	// refusals says why the executor takes no attempt of a task.
	refusals map[*spec.Task]string
	// lastFound is the task that was last asked for by name.
	lastFound *spec.Task
}

// series is one task name in one repository.
type series struct {
	repo  *repo
	name  types.TaskName
	rules []*skipRule
	stale bool

	suspects   []*suspect
	culprits   []types.CommitID
	candidates []*candidate
}

// SetHistory replaces a repository's commits, which come parents first. It
// returns those that are new to the planner; their stored records, if any, must
// be restored before the next round.
func (p *Planner) SetHistory(now time.Time, name types.Repo, commits []Commit) (added []types.CommitID) {
	r := p.repo(name)
	before := r.byID
	r.byID = make(map[types.CommitID]*commit, len(commits))
	r.commits = make([]*commit, len(commits))
	var heads []*commit
	isNew, grewBack := map[*commit]bool{}, false
	for i, in := range commits {
		c := before[in.ID]
		if c != nil {
			in.File = c.File
			delete(before, in.ID)
		} else {
			c = &commit{scope: p.newScope(r, types.RepoState{Repo: name, Commit: in.ID}, in.File), seen: now}
			c.commit, isNew[c] = c, true
			added = append(added, in.ID)
		}
		if in.Head || c.Head {
			heads = append(heads, c)
		}
		reprioritize := isNew[c] || c.OnMain != in.OnMain
		c.Commit, c.position, c.parents, c.cutOff = in, i, nil, false
		if reprioritize {
			p.prioritize(c)
		}
		for _, id := range in.Parents {
			if parent := r.byID[id]; parent == nil {
				c.cutOff = true
			} else if !slices.Contains(c.parents, parent) {
				c.parents = append(c.parents, parent)
				grewBack = grewBack || isNew[parent] && !isNew[c]
			}
		}
		r.byID[in.ID], r.commits[i] = c, c
	}
	for _, id := range slices.Sorted(maps.Keys(before)) {
		p.dropCommit(r, before[id])
	}
	if grewBack {
		p.reclaim(r)
	}
	if !p.settings.Backfill {
		markLastTasks(r.commits)
	}
	for _, c := range heads {
		p.settleJobs(now, c)
	}
	p.markRepoStale(r)
	p.collectGarbage(r)
	return added
}

func (p *Planner) repo(name types.Repo) *repo {
	if p.repos[name] == nil {
		p.repos[name] = &repo{
			name: name, graphs: map[*spec.File]*graph{}, series: map[types.TaskName]*series{},
			running: map[types.TaskName]int{}, culprits: map[types.CommitID]int{}, watchers: map[*series]bool{},
		}
	}
	return p.repos[name]
}

// dropCommit forgets a commit. After a force push, its results no longer stand for the commits that remain.
func (p *Planner) dropCommit(r *repo, c *commit) {
	for a := range c.allAttempts {
		a.commit = nil
		p.disown(r, a)
		p.forgetIfUnused(a)
	}
}

// markLastTasks finds the commits at which a task is defined for the last time.
// No later result can stand for them, so they are needed even without backfill.
func markLastTasks(commits []*commit) {
	children := make([][]*spec.File, len(commits))
	for _, c := range commits {
		for _, parent := range c.parents {
			if c.File != nil {
				children[parent.position] = append(children[parent.position], c.File)
			}
		}
	}
	for i, c := range commits {
		c.last = nil
		if c.File == nil || slices.Contains(children[i], c.File) {
			continue
		}
		last := slices.DeleteFunc(slices.Clone(c.File.Tasks), func(t *spec.Task) bool {
			return t.HeadOnly || c.priorities[t.Index] == 0 ||
				slices.ContainsFunc(children[i], func(f *spec.File) bool { return f.Task(t.Name) != nil })
		})
		c.last = map[*spec.Task]bool{}
		for _, t := range spec.Closure(last...) {
			c.last[t] = true
		}
	}
}

func (p *Planner) graphOf(r *repo, file *spec.File) *graph {
	if g := r.graphs[file]; g != nil {
		return g
	}
	g := &graph{file: file, priorities: map[bool][]float64{}, refusals: map[*spec.Task]string{}}
	for _, t := range file.Tasks {
		if r.series[t.Name] == nil {
			r.series[t.Name] = &series{repo: r, name: t.Name, rules: p.rulesFor(t.Name)}
		}
		g.series = append(g.series, r.series[t.Name])
		g.shapes = append(g.shapes, p.shapeIn(r, t))
	}
	for _, onMain := range []bool{false, true} {
		g.priorities[onMain] = priorities(file, func(j *spec.Job) bool { return j.Applies(onMain) })
	}
	r.graphs[file] = g
	return g
}

// collectGarbage drops the graphs, series and shapes that nothing uses any more.
func (p *Planner) collectGarbage(r *repo) {
	used := map[*graph]bool{}
	for _, c := range r.commits {
		used[c.graph] = true
	}
	for _, request := range p.requests {
		used[request.graph] = true
	}
	count := len(r.graphs)
	maps.DeleteFunc(r.graphs, func(_ *spec.File, g *graph) bool { return !used[g] })
	if len(r.graphs) == count {
		return
	}
	unused := r.series
	r.series = map[types.TaskName]*series{}
	for _, g := range r.graphs {
		for _, s := range g.series {
			r.series[s.name] = s
			delete(unused, s.name)
		}
	}
	for _, s := range unused {
		delete(r.watchers, s)
		replace(&s.candidates, nil)
		p.setCulprits(s, nil)
	}
	p.staleSeries = slices.DeleteFunc(p.staleSeries, func(s *series) bool { return unused[s.name] == s })
	clear(p.shapes)
	for _, other := range p.repos {
		for _, g := range other.graphs {
			for _, s := range g.shapes {
				p.shapes[s.key] = s
			}
		}
	}
	for _, request := range p.requests {
		for _, s := range request.grown {
			p.shapes[s.key] = s
		}
	}
}
