package spec

import (
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// TaskSet is a set of one file's tasks, indexed by Task.Index. The nil value is empty.
type TaskSet []bool

// Has reports whether the set holds a task.
func (s TaskSet) Has(t *Task) bool { return s != nil && s[t.Index] }

// PathRules says which of a file's tasks a change can leave untouched. docs/paths.md gives the rules.
type PathRules struct {
	file *File
	// order holds the file's tasks, dependencies first.
	order []*Task
	// filtered holds the tasks whose paths have an effect.
	filtered TaskSet
	// definitions holds a hash of each task without its dependencies, by Task.Index.
	definitions []types.Fingerprint
}

// HasPaths reports whether some task of the file has paths. The file may be nil.
func (f *File) HasPaths() bool {
	return f != nil && slices.ContainsFunc(f.Tasks, func(t *Task) bool { return len(t.Paths) > 0 })
}

// PathRules returns the file's rules, or nil if no task has paths. The file may be nil.
func (f *File) PathRules() *PathRules {
	if !f.HasPaths() {
		return nil
	}
	r := &PathRules{file: f, order: Closure(f.Tasks...), filtered: make(TaskSet, len(f.Tasks)), definitions: make([]types.Fingerprint, len(f.Tasks))}
	for _, t := range r.order {
		r.filtered[t.Index] = len(t.Paths) > 0 && !slices.ContainsFunc(t.Needs, r.isUnfilteredInput)
		r.definitions[t.Index] = definitionOf(t)
	}
	return r
}

// definitionOf hashes all that a tasks file says about a task. That includes what decides whether the task must pass,
// since a change that makes a failing task count has to be tested as much as one that breaks it.
func definitionOf(t *Task) types.Fingerprint {
	type use struct {
		Job          types.JobName
		Trigger      Trigger
		Filters      [3][]string
		Schedule     string
		GuardsMerges bool
		Locations    []*regexp.Regexp
	}
	var uses []use
	for _, j := range t.Jobs {
		u := use{Job: j.Name, Trigger: j.Trigger, GuardsMerges: j.InQueue != nil && !j.InQueue.Experimental}
		for i, filter := range []NameFilter{j.Branches, j.Tags, j.Targets} {
			// A filter without patterns selects every name, and so must differ from no filter.
			if filter != nil {
				u.Filters[i] = append([]string{}, filter.Patterns()...)
			}
		}
		if j.Schedule != nil {
			u.Schedule = j.Schedule.String()
		}
		if j.InQueue != nil {
			u.Locations = j.InQueue.Locations
		}
		uses = append(uses, u)
	}
	var needs []types.TaskName
	for _, need := range t.Needs {
		needs = append(needs, need.Name)
	}
	return fingerprint(struct {
		Task         *Task
		Needs        []types.TaskName
		External     types.Fingerprint
		AllowFailure bool
		Uses         []use
	}{t, needs, t.Definition, t.AllowFailure, uses})
}

// HandsOnOutputs reports whether the task gives files to the tasks that depend on it.
func (t *Task) HandsOnOutputs() bool { return len(t.Outputs)+len(t.OutputPatterns) > 0 }

// isUnfilteredInput reports whether a dependency hands on outputs that any commit can change, so that the paths of its
// dependants have no effect. One without outputs decides only whether they may start, and not their results.
func (r *PathRules) isUnfilteredInput(need *Task) bool {
	return need.HandsOnOutputs() && !r.filtered.Has(need)
}

// Untouched returns the tasks whose results a change cannot have altered, or nil if there are none. r is for the file
// after the change, and before for the file before it. Either may be nil. The function matches reports whether a task's
// own paths select a file that has changed.
func (r *PathRules) Untouched(before *PathRules, matches func(*Task) bool) TaskSet {
	if r == nil || before == nil {
		return nil
	}
	touched, untouched := make(TaskSet, len(r.order)), make(TaskSet, len(r.order))
	for _, t := range r.order {
		old := before.file.Task(t.Name)
		isRedefined := old == nil || before.definitions[old.Index] != r.definitions[t.Index]
		touched[t.Index] = isRedefined || slices.ContainsFunc(t.Needs, touched.Has) || len(t.Paths) > 0 && matches(t)
		untouched[t.Index] = r.filtered[t.Index] && !touched[t.Index]
	}
	// A test can move from one shard to another, so the shards of a suite are untouched together or not at all.
	for _, shards := range r.file.shards {
		if slices.ContainsFunc(shards, func(t *Task) bool { return !untouched.Has(t) }) {
			for _, t := range shards {
				untouched[t.Index] = false
			}
		}
	}
	if !slices.Contains(untouched, true) {
		return nil
	}
	return untouched
}

// Needed returns some tasks without the untouched ones, and with all that the others depend on, dependencies first.
func Needed(tasks []*Task, isUntouched func(*Task) bool) []*Task {
	return Closure(slices.DeleteFunc(slices.Clone(tasks), isUntouched)...)
}

// ForChange returns the file as the try jobs of a change use it: each job lacks the tasks that the change has left
// untouched, unless another of its tasks needs them. The two files share their tasks.
func (f *File) ForChange(untouched TaskSet) *File {
	if untouched == nil {
		return f
	}
	narrowed := *f
	narrowed.Jobs, narrowed.jobs = nil, map[types.JobName]*Job{}
	for _, whole := range f.Jobs {
		j := *whole
		// Without its head-only tasks, a job would be tried by default.
		if !slices.ContainsFunc(j.Tasks, func(t *Task) bool { return t.HeadOnly }) {
			j.Tasks = Needed(whole.Tasks, untouched.Has)
		}
		narrowed.Jobs, narrowed.jobs[j.Name] = append(narrowed.Jobs, &j), &j
	}
	return &narrowed
}

const (
	// TouchesNone is part of the Detail of each try job from which ForChange has taken a task.
	TouchesNone = "the change touches none of"
	// NothingToRun is the whole Detail of a job from which it has taken all.
	NothingToRun = "not run: " + TouchesNone + " its paths"
)

// DescribeLeftOut says which tasks ForChange has taken out of a job, in words for the job's Detail. It is empty if
// there are none.
func (f *File) DescribeLeftOut(j *Job) string {
	// maxNamed keeps the text short for a job with a large matrix.
	const maxNamed = 5
	whole := Closure(f.resolve(j.TaskNames)...)
	if len(whole) == len(j.Tasks) {
		return ""
	}
	if len(j.Tasks) == 0 {
		return NothingToRun
	}
	var names []string
	for _, t := range whole {
		if len(names) <= maxNamed && !slices.Contains(j.Tasks, t) {
			names = append(names, string(t.Name))
		}
	}
	if len(names) > maxNamed {
		names[maxNamed] = "and others"
	}
	return "not run, because " + TouchesNone + " their paths: " + strings.Join(names, ", ")
}
