package planner

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// pathsWorld makes up a history with branches, merges and force pushes for tasks with paths. A task's result follows
// from the versions of its folders alone, so the truth about every commit is known without the planner.
type pathsWorld struct {
	*rand.Rand
	// fixture holds the history. Its own planner is not used.
	*fixture
	// steady never stops, while rebuilt is often replaced by a new planner that reads its store.
	steady, rebuilt *stored
	branches        [3]types.CommitID
	parents         map[types.CommitID][]types.CommitID
	commits         []Commit
	// culprit has put a bug into the folder buggy, and hasBug holds the versions of that folder which have it.
	culprit types.CommitID
	buggy   string
	hasBug  map[types.CommitID]bool
	// slides is set if the window is so short that commits leave it.
	slides  bool
	rules   []types.SkipRule
	running []*types.Task
}

const randomPathsTasks = `
tasks:
  lib: {command: x, paths: [l], outputs: [out]}
  lint: {command: x}
  test: {command: x, paths: [s], dependencies: [lib]}
  site: {command: x, paths: [d], dependencies: [lint]}`

// foldersOf gives each task with paths all folders that it depends on.
var foldersOf = map[types.TaskName][]string{"lib": {"l"}, "test": {"s", "l"}, "site": {"d"}}

// victims gives each folder the task that its bug breaks. That of the library shows only in its dependant.
var victims = map[string]types.TaskName{"l": "test", "s": "test", "d": "site"}

func (w *pathsWorld) fails(task types.TaskName, commit types.CommitID) bool {
	return task == victims[w.buggy] && w.hasBug[w.trees[commit][w.buggy]]
}

func (w *pathsWorld) isRuledOut(task types.TaskName, commit types.CommitID) bool {
	return foldersOf[task] != nil && slices.ContainsFunc(w.parents[commit], func(parent types.CommitID) bool {
		inWindow := slices.ContainsFunc(w.commits, func(c Commit) bool { return c.ID == parent })
		return inWindow && !slices.ContainsFunc(foldersOf[task], func(folder string) bool { return w.trees[parent][folder] != w.trees[commit][folder] })
	})
}

func (w *pathsWorld) addCommit() {
	w.now = w.now.Add(time.Minute)
	id, branch := types.CommitID(fmt.Sprint("c", len(w.files)+1)), max(0, w.IntN(4)-1)
	if w.branches[branch] == "" {
		w.branches[branch] = w.branches[0]
	}
	parent, other := w.branches[branch], w.branches[1+w.IntN(2)]
	if branch > 0 && len(w.parents[parent]) > 0 && w.IntN(8) == 0 {
		parent = w.parents[parent][0] // This is a force push.
	}
	if branch == 0 && other != "" && !isAncestor(&w.graph, other, parent) && w.IntN(3) == 0 {
		w.merge(id, parent, other)
	} else {
		folder := string("lsdooo"[w.IntN(6)])
		w.change(id, parent, folder)
		w.hasBug[id] = folder == w.buggy && w.hasBug[w.trees[parent][folder]]
		if folder == w.buggy && w.culprit == "" && len(w.files) > 5 && branch == 0 {
			w.culprit, w.hasBug[id] = id, true
		}
		w.parents[id] = slices.DeleteFunc([]types.CommitID{parent}, func(id types.CommitID) bool { return id == "" })
	}
	w.commit(id, w.parents[id]...)
	w.branches[branch] = id
}

// merge takes each folder from the parent that has the later version, and makes a new version where both have changed it.
func (w *pathsWorld) merge(id, ours, theirs types.CommitID) {
	w.change(id, ours)
	w.parents[id] = []types.CommitID{ours, theirs}
	for _, folder := range slices.Sorted(maps.Keys(w.trees[theirs])) {
		our, their := w.trees[ours][folder], w.trees[theirs][folder]
		switch {
		case our == "" || isAncestor(&w.graph, our, their):
			w.trees[id][folder] = their
		case !isAncestor(&w.graph, their, our):
			w.trees[id][folder] = id
			w.hasBug[id] = w.hasBug[id] || folder == w.buggy && (w.hasBug[our] || w.hasBug[their])
		}
	}
}

func (w *pathsWorld) showHistory() {
	query, length := history.Query{Main: w.branches[0], KeepPast: true}, 1000
	if w.slides {
		length = 3
	}
	for _, head := range w.branches {
		query.Branches = append(query.Branches, history.Branch{Head: head, MinCommits: length})
	}
	w.commits = nil
	for _, c := range w.graph.Window(query).Commits {
		w.commits = append(w.commits, Commit{Commit: c, File: w.file, Untouched: w.untouchedAt(c)})
	}
	w.steady.setHistory(w.now, w.commits)
	w.rebuilt.setHistory(w.now, w.commits)
}

func (w *pathsWorld) setRules(p *Planner) {
	if err := p.SetSkipRules(w.rules); err != nil {
		w.t.Fatal(err)
	}
}

func (w *pathsWorld) restart() {
	s := w.rebuilt
	s.save()
	s.Planner = New(s.settings)
	w.setRules(s.Planner)
	s.Restore(w.now, Records{Culprits: s.culprits})
	s.setHistory(w.now, w.commits)
	s.Restore(w.now, Records{Tasks: decodeAll(w.t, s.tasks, func(t *types.Task) bool { return !t.Status.Done() })})
}

// playRound starts what both planners choose, ends most of what runs, and reports whether anything did run.
func (w *pathsWorld) playRound() (busy bool) {
	w.now = w.now.Add(time.Second)
	if w.IntN(4) == 0 {
		w.restart()
	}
	free := slices.DeleteFunc(machines(3), func(m types.Machine) bool {
		return slices.ContainsFunc(w.running, func(t *types.Task) bool { return t.Machine == m.ID })
	})
	var chosen [2][]string
	for i, s := range []*stored{w.steady, w.rebuilt} {
		for _, start := range s.Plan(w.now, free, nil) {
			chosen[i] = append(chosen[i], describeTask(start.Task))
			if i == 0 {
				w.running = append(w.running, start.Task)
				w.checkStart(start)
			}
		}
	}
	expect(w.t, "the starts of the rebuilt planner", chosen[1], chosen[0])
	busy = len(w.running) > 0
	w.running = slices.DeleteFunc(w.running, func(t *types.Task) bool {
		result := passed
		switch {
		case w.IntN(4) == 0:
			return false
		case w.IntN(15) == 0:
			result = mishap(types.ReasonInterrupted)
		case w.fails(t.Name, t.Commit):
			result = failed
		}
		result.Machine = t.Machine
		w.steady.Update(w.now, t.ID, Report{TaskResult: result})
		w.rebuilt.Update(w.now, t.ID, Report{TaskResult: result})
		return true
	})
	w.checkFindings()
	return busy
}

func (w *pathsWorld) checkStart(start Start) {
	t := start.Task
	w.checkNotNamed("a blamelist", t.Name, t.Blamelist...)
	for _, parent := range start.Parents {
		if parent.Name == "lib" && w.trees[parent.Commit]["l"] != w.trees[t.Commit]["l"] {
			w.t.Errorf("%s at %s gets the library of %s", t.Name, t.Commit, parent.Commit)
		}
	}
	// Only a skip rule, the edge of the window or a dependency without paths can move a run to a ruled-out commit.
	if len(w.rules) == 0 && !w.slides && t.Name == "test" {
		w.checkNotNamed("a run", t.Name, t.Commit)
	}
}

func (w *pathsWorld) checkNotNamed(where string, task types.TaskName, commits ...types.CommitID) {
	for _, commit := range commits {
		if w.isRuledOut(task, commit) {
			w.t.Errorf("%s of %s has %s, which is ruled out", where, task, commit)
		}
	}
}

func (w *pathsWorld) checkFindings() {
	expect(w.t, "the culprits of the rebuilt planner", w.rebuilt.Culprits(), w.steady.Culprits())
	for _, c := range w.steady.Culprits() {
		w.checkNotNamed("a culprit", c.Task, slices.Concat(c.Commits, c.FixedBy)...)
		if c.Kind != CulpritBeforeWindow && !slices.Contains(c.Commits, w.culprit) {
			w.t.Errorf("%v is named, but the culprit is %s", c.Commits, w.culprit)
		}
	}
	for _, s := range w.steady.Suspects() {
		w.checkNotNamed("a suspect", s.Task, s.Commit)
	}
	for _, c := range w.commits {
		rebuilt := w.rebuilt.JobsAt(testRepo, c.ID)
		for i, job := range w.steady.JobsAt(testRepo, c.ID) {
			if job.Status != rebuilt[i].Status || job.StandsFrom != rebuilt[i].StandsFrom {
				w.t.Errorf("the planners differ:\n%+v\n%+v", job, rebuilt[i])
			}
			isBroken := slices.ContainsFunc(w.file.Job(job.Name).Tasks, func(t *spec.Task) bool { return w.fails(t.Name, c.ID) })
			if job.Status == types.JobSuccess && isBroken || job.Status == types.JobFailure && !isBroken {
				w.t.Errorf("%s at %s is a %s", job.Name, c.ID, job.Status)
			}
		}
	}
}

// checkEnd is for the time when nothing is left to run. It reports whether a culprit had to be found.
func (w *pathsWorld) checkEnd() (hadCulprit bool) {
	if len(w.rules) > 0 {
		return false
	}
	for _, c := range w.commits {
		for _, job := range w.steady.JobsAt(testRepo, c.ID) {
			// A head that a run from before the window covers may get no backfill, unless the head is ruled out.
			mayWait := w.slides && (job.Name != "lib" || !w.isRuledOut("lib", c.ID))
			if c.Head && !job.Status.Done() && !mayWait {
				w.t.Errorf("%s has not ended at the head %s", job.Name, c.ID)
			}
		}
	}
	if w.culprit == "" || w.slides {
		return false
	}
	var named []string
	for _, c := range w.steady.Culprits() {
		named = append(named, fmt.Sprint(c.Task, c.Kind, c.Commits))
	}
	expect(w.t, "culprits", named, []string{fmt.Sprint(victims[w.buggy], CulpritCommit, []types.CommitID{w.culprit})})
	return true
}

func TestPathsOnRandomHistories(t *testing.T) {
	found := 0
	for seed := range *seeds {
		settings := Settings{Decay: DefaultDecay, Search: true, Backfill: seed%2 == 0, TraceChanges: seed%2 == 0, Outages: true, RememberCulprits: true}
		w := &pathsWorld{
			Rand: rand.New(rand.NewPCG(uint64(seed), 18)), fixture: newFixture(t, settings, randomPathsTasks),
			steady: newStored(t, settings), rebuilt: newStored(t, settings),
			parents: map[types.CommitID][]types.CommitID{}, hasBug: map[types.CommitID]bool{}, buggy: string("lsd"[seed%3]), slides: seed%7 < 2,
		}
		w.change("c1", "")
		w.commit("c1")
		w.branches[0] = "c1"
		if seed%5 == 0 {
			w.rules = []types.SkipRule{{Name: "some", Commits: []types.CommitID{"c4", "c8", "c9", "c13", "c17", "c22"}}}
			w.setRules(w.steady.Planner)
			w.setRules(w.rebuilt.Planner)
		}
		for range 8 {
			for range 1 + w.IntN(8) {
				w.addCommit()
			}
			w.showHistory()
			for range w.IntN(5) {
				w.playRound()
			}
		}
		for rounds := 0; w.playRound() && !t.Failed(); rounds++ {
			if rounds > 1000 {
				t.Error("the work does not end")
			}
		}
		if w.checkEnd() {
			found++
		}
		if t.Failed() {
			t.Fatalf("seed %d, with the parents %v and the trees %v", seed, w.parents, w.trees)
		}
	}
	if found < *seeds/3 {
		t.Errorf("only %d of the histories had a culprit to find", found)
	}
}
