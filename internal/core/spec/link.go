package spec

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// maxLinks bounds the sum, over all jobs, of the tasks that each needs. A long
// chain of tasks with a job for each makes that sum quadratic.
const maxLinks = 5_000_000

// CycleError reports tasks that depend on each other in a cycle. The list ends with its first task again.
type CycleError struct{ Tasks []types.TaskName }

func (e *CycleError) Error() string {
	names := make([]string, len(e.Tasks))
	for i, name := range e.Tasks {
		names[i] = string(name)
	}
	return "tasks depend on each other in a cycle: " + strings.Join(names, " -> ")
}

// Link makes a File of tasks and jobs. It sorts both slices and fills in their elements, so the caller
// must not use them afterwards. If jobs is nil, each task gets a job of its own.
//
// Names that no task has are ignored. The parser reports them, since it knows their lines.
func Link(tasks []*Task, jobs []*Job) (*File, error) {
	if jobs == nil {
		for _, t := range tasks {
			jobs = append(jobs, &Job{Name: types.JobName(t.Name), TaskNames: []types.TaskName{t.Name}})
		}
	}
	slices.SortFunc(tasks, func(a, b *Task) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Compare(a.Name, b.Name) })
	f := &File{Tasks: tasks, Jobs: jobs, tasks: map[types.TaskName]*Task{}, jobs: map[types.JobName]*Job{}}
	for i, t := range tasks {
		t.Index = i
		t.MaxAttempts = cmp.Or(t.MaxAttempts, DefaultMaxAttempts)
		f.tasks[t.Name] = t
		f.addToSuite(t)
	}
	for _, t := range tasks {
		t.Needs = f.resolve(t.Dependencies)
		for _, need := range t.Needs {
			need.NeededBy = append(need.NeededBy, t)
		}
	}
	if err := f.findCycle(); err != nil {
		return nil, err
	}
	// Dependencies come first in this order, so HeadOnly passes along whole chains.
	for _, t := range Closure(tasks...) {
		t.HeadOnly = t.HeadOnly || slices.ContainsFunc(t.Needs, func(need *Task) bool { return need.HeadOnly })
	}
	links := 0
	for i, j := range jobs {
		j.Index = i
		j.Priority = cmp.Or(j.Priority, DefaultPriority)
		j.Tasks = Closure(f.resolve(j.TaskNames)...)
		links += len(j.Tasks)
		if links > maxLinks {
			return nil, fmt.Errorf("the jobs need more than %d tasks in all, counting dependencies: use fewer jobs or shorter chains", maxLinks)
		}
		for _, t := range j.Tasks {
			t.Jobs = append(t.Jobs, j)
		}
		f.jobs[j.Name] = j
	}
	return f, nil
}

// resolve returns the tasks with these names, in order of name and without repeats.
func (f *File) resolve(names []types.TaskName) []*Task {
	var tasks []*Task
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if t := f.tasks[name]; t != nil {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// findCycle searches the dependencies depth first, and returns a *CycleError for the first cycle that it meets.
func (f *File) findCycle() error {
	// Both are indexed by Task.Index. A task is acyclic once all its dependencies have been searched.
	onPath := make([]bool, len(f.Tasks))
	acyclic := make([]bool, len(f.Tasks))
	var path []types.TaskName
	var visit func(t *Task) error
	visit = func(t *Task) error {
		if onPath[t.Index] {
			return &CycleError{Tasks: append(path[slices.Index(path, t.Name):], t.Name)}
		}
		if acyclic[t.Index] {
			return nil
		}
		onPath[t.Index] = true
		path = append(path, t.Name)
		for _, need := range t.Needs {
			if err := visit(need); err != nil {
				return err
			}
		}
		onPath[t.Index] = false
		path = path[:len(path)-1]
		acyclic[t.Index] = true
		return nil
	}
	for _, t := range f.Tasks {
		if err := visit(t); err != nil {
			return err
		}
	}
	return nil
}

// Closure returns the tasks and every task that they depend on, dependencies first.
func Closure(tasks ...*Task) []*Task {
	var all []*Task
	seen := map[*Task]bool{}
	var visit func(t *Task)
	visit = func(t *Task) {
		if seen[t] {
			return
		}
		seen[t] = true
		for _, need := range t.Needs {
			visit(need)
		}
		all = append(all, t)
	}
	for _, t := range tasks {
		visit(t)
	}
	return all
}

// MarkExternal sets each task's Definition, a hash of the task and of its dependencies' definitions. It is
// for a file that no commit holds, such as one given on the command line: a commit does not pin such a
// task down, so its results count only while the definition stays the same. Call it before the file is shared.
func (f *File) MarkExternal() {
	for _, t := range Closure(f.Tasks...) {
		var needs []types.Fingerprint
		for _, need := range t.Needs {
			needs = append(needs, need.Definition)
		}
		t.Definition = fingerprint(struct {
			Task  *Task               `json:"task"`
			Needs []types.Fingerprint `json:"needs,omitempty"`
		}{t, needs})
	}
}

// MarkOverlaid makes a tree that is laid over every commit part of each task's Definition, so that results count
// only with that very tree. A task with a real checkout gets the tree as its inputs. Head-only tasks are left alone,
// because they do not run with an overlay, and must not run again once it is gone. Call it before the file is shared.
func (f *File) MarkOverlaid(tree types.Digest) {
	for _, t := range f.Tasks {
		if t.HeadOnly {
			continue
		}
		if t.GitCheckout {
			t.Inputs.Digest = tree
		}
		t.Definition = fingerprint(struct {
			Definition types.Fingerprint `json:"definition"`
			Overlay    types.Digest      `json:"overlay"`
		}{t.Definition, tree})
	}
}

// fingerprint hashes a value's JSON. The value must hold nothing that JSON cannot encode.
func fingerprint[T any](value T) types.Fingerprint {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	sum := sha256.Sum256(data)
	return types.Fingerprint(hex.EncodeToString(sum[:]))
}
