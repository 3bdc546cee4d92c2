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

// CycleError reports tasks that depend on each other. The first is also the last.
type CycleError struct{ Tasks []types.TaskName }

func (e *CycleError) Error() string {
	names := make([]string, len(e.Tasks))
	for i, name := range e.Tasks {
		names[i] = string(name)
	}
	return "tasks depend on each other in a cycle: " + strings.Join(names, " -> ")
}

// Link makes a File of tasks and jobs, which it takes over. With nil jobs there
// is one for each task. Names that no task has are ignored: whoever read them
// knows where they stand, and reports them.
func Link(tasks []*Task, jobs []*Job) (*File, error) {
	if jobs == nil {
		for _, t := range tasks {
			jobs = append(jobs, &Job{Name: types.JobName(t.Name), Wants: []types.TaskName{t.Name}})
		}
	}
	slices.SortFunc(tasks, func(a, b *Task) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(jobs, func(a, b *Job) int { return cmp.Compare(a.Name, b.Name) })
	f := &File{Tasks: tasks, Jobs: jobs, tasks: map[types.TaskName]*Task{}, jobs: map[types.JobName]*Job{}}
	for i, t := range tasks {
		t.Index = i
		t.MaxAttempts = cmp.Or(t.MaxAttempts, DefaultMaxAttempts)
		f.tasks[t.Name] = t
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
	for _, t := range Closure(tasks...) {
		t.HeadOnly = t.HeadOnly || slices.ContainsFunc(t.Needs, func(need *Task) bool { return need.HeadOnly })
	}
	links := 0
	for i, j := range jobs {
		j.Index = i
		j.Priority = cmp.Or(j.Priority, DefaultPriority)
		j.Tasks = Closure(f.resolve(j.Wants)...)
		if links += len(j.Tasks); links > maxLinks {
			return nil, fmt.Errorf("the jobs need more than %d tasks in all, counting dependencies: use fewer jobs or shorter chains", maxLinks)
		}
		for _, t := range j.Tasks {
			t.Jobs = append(t.Jobs, j)
		}
		f.jobs[j.Name] = j
	}
	return f, nil
}

func (f *File) resolve(names []types.TaskName) []*Task {
	var tasks []*Task
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if t := f.tasks[name]; t != nil {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

func (f *File) findCycle() error {
	onPath, cleared := make([]bool, len(f.Tasks)), make([]bool, len(f.Tasks))
	var path []types.TaskName
	var visit func(t *Task) error
	visit = func(t *Task) error {
		if onPath[t.Index] {
			return &CycleError{Tasks: append(path[slices.Index(path, t.Name):], t.Name)}
		}
		if cleared[t.Index] {
			return nil
		}
		onPath[t.Index], path = true, append(path, t.Name)
		for _, need := range t.Needs {
			if err := visit(need); err != nil {
				return err
			}
		}
		onPath[t.Index], cleared[t.Index], path = false, true, path[:len(path)-1]
		return nil
	}
	for _, t := range f.Tasks {
		if err := visit(t); err != nil {
			return err
		}
	}
	return nil
}

// Closure returns the tasks and all that they depend on, dependencies first.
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

// MarkExternal gives every task a Definition, which includes those of its
// dependencies. It is for a file that no commit holds, whose results are good
// only while it stays the same. Call it before sharing the file.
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

// fingerprint hashes a value that is made only of strings, integers and their containers.
func fingerprint[T any](value T) types.Fingerprint {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	sum := sha256.Sum256(data)
	return types.Fingerprint(hex.EncodeToString(sum[:]))
}
