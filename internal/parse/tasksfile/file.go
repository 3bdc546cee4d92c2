// Package tasksfile reads a tasks file, in YAML or in Skia's JSON, into a spec.File.
//
// Each map of the file has one table of its keys, which both parses it and gives its JSON Schema:
// fileKeys here, taskKeys in task.go, jobKeys in job.go, and smaller ones beside them. To add a key, add
// an entry to its table, and a field for its value to package spec.
//
// The main file and those that it includes (include.go) are first collected into one fileDraft. A task as it is
// written then gets its defaults (defaults.go), and is a template. The expander (expand.go) turns each into one task
// for each combination of its matrix (matrix.go) before the task's keys are read.
package tasksfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// YAMLPath is where a repository usually keeps its tasks file.
const YAMLPath = "tasks.yaml"

// Paths lists where a tasks file is looked for. The first that exists is used.
func Paths() []string { return []string{YAMLPath, "infra/bots/tasks.json"} }

// Find returns the path of a work tree's tasks file, relative to the tree, or "" if it has none.
func Find(dir string) string {
	for _, path := range Paths() {
		if info, err := os.Stat(filepath.Join(dir, path)); err == nil && !info.IsDir() {
			return path
		}
	}
	return ""
}

// CheckMisnamed returns an error if a work tree has a tasks.yml, which was surely meant to be tasks.yaml.
func CheckMisnamed(dir string) error {
	path := filepath.Join(dir, "tasks.yml")
	if _, err := os.Stat(path); err != nil {
		return nil
	}
	return fmt.Errorf("%s is not read under that name; rename it to %s", path, YAMLPath)
}

const (
	// maxTasks bounds the tasks of a file, and separately its jobs.
	maxTasks     = 50_000
	maxNameBytes = 256
)

// Result is a tasks file that can be used.
type Result struct {
	File     *spec.File
	Warnings document.Problems
	// ImageWarnings has a warning for each pool that some task with an image runs in. It applies only if that pool
	// cannot run containers, which the file does not say.
	ImageWarnings map[types.Pool]document.Problem
	// PathWarnings has a warning for each entry of a task's paths that is no exclusion. It applies only if the entry matches no file.
	PathWarnings map[string]document.Problem
}

// Parse reads a tasks file that can include no others, and whose name tells its format. Tasks that name no
// pool get defaultPool, unless that is empty. An error is a document.Problems.
func Parse(name string, data []byte, defaultPool types.Pool) (Result, error) {
	return ParseFrom(Source{Name: name}, data, defaultPool)
}

// ParseFrom is Parse for a tasks file that may include others.
func ParseFrom(source Source, data []byte, defaultPool types.Pool) (Result, error) {
	root, reader := document.Parse(source.Name, document.FormatOf(source.Name), data)
	if root == nil {
		return Result{}, reader.Err()
	}
	file, draft := readFile(reader, root, source, defaultPool)
	result := Result{File: file, Warnings: reader.Warnings(), ImageWarnings: map[types.Pool]document.Problem{}, PathWarnings: map[string]document.Problem{}}
	if file == nil {
		return result, reader.Err()
	}
	for entry, line := range draft.pathLines {
		result.PathWarnings[entry] = reader.ProblemAt(line, fmt.Sprintf("%s in paths matches no file of the repository; if it is misspelled, the task misses changes", entry))
	}
	for pool, line := range draft.imageLines {
		cause := fmt.Sprintf("image has no effect in pool %q, which has no containers, so the task runs directly on its machine; see --containers", pool)
		result.ImageWarnings[pool] = reader.ProblemAt(line, cause)
	}
	return result, reader.Err()
}

// FromDocument reads a tasks file that is part of a larger document. It returns
// nil if the reader has met an error.
func FromDocument(reader *document.Reader, root *document.Node, defaultPool types.Pool) *spec.File {
	file, _ := readFile(reader, root, Source{}, defaultPool)
	return file
}

func readFile(reader *document.Reader, root *document.Node, source Source, defaultPool types.Pool) (*spec.File, *fileDraft) {
	draft := &fileDraft{
		defaultPool: defaultPool, casSpecs: map[string]spec.Inputs{}, expander: newExpander(reader),
		imageLines: map[types.Pool]int{}, pathLines: map[string]int{}, definedAt: map[definition]int{},
	}
	if !draft.collect(reader, root, source) {
		return nil, nil
	}
	file := draft.read(reader, root)
	if reader.Err() != nil {
		return nil, nil
	}
	return file, draft
}

// Schema returns the JSON Schema of a tasks file in YAML.
func Schema() string { return fileKeys.Schema().JSON("A tasks file of scheduler") }

// fileDraft is a tasks file while it is read. Its sections refer to each other, so they are first
// collected, and then read in an order that does not depend on how they were written.
type fileDraft struct {
	defaultPool types.Pool
	expander    *expander
	casSpecs    map[string]spec.Inputs
	// imageLines holds, for each pool, the line of the first image that one of its tasks names.
	imageLines map[types.Pool]int
	// pathLines holds the first line of each entry of the tasks' paths, apart from exclusions.
	pathLines map[string]int

	// parts has the main file first, and then those that it includes. The last is the one that is being collected.
	parts []*part
	// definedAt holds the line of each name so far, which no other file may define again.
	definedAt map[definition]int

	jobEntries, commitQueueEntries []document.Entry
	// hasJobs is set if any file has the key "jobs", even an empty one. Otherwise each task gets a job.
	hasJobs bool
	// afterLinking holds the checks that need to know a job's tasks with their dependencies.
	afterLinking []func()
}

// part holds what concerns only one of the files.
type part struct {
	tasks []document.Entry
	// defaults and include are nil if the file does not have those keys.
	defaults, include *document.Node
}

// definition is a name under one of the file's keys. kind is what problems call such a thing.
type definition struct{ kind, name string }

var fileKeys = append(document.Keys[fileDraft]{
	document.CustomKey("tasks", "The tasks that can run, by name.",
		document.MapSchema(document.Define("task", withOptOuts(taskKeys.Schema()))), func(f *fileDraft, r *document.Reader, n *document.Node) {
			f.current().tasks = f.define(r, "task", r.Entries(n, "tasks"))
		}),
	document.CustomKey("jobs", "Sets of tasks, by name. By default there is one job for each task.",
		document.MapSchema(document.Define("job", jobKeys.Schema())), func(f *fileDraft, r *document.Reader, n *document.Node) {
			f.jobEntries = append(f.jobEntries, f.define(r, "job", r.Entries(n, "jobs"))...)
			f.hasJobs = true
		}),
	document.NewKey("defaults", "Keys for every task that does not say otherwise. In an included file they apply to the tasks of that file.",
		document.Deferred(withOptOuts(defaultsKeys.Schema())), func(f *fileDraft, n *document.Node) { f.current().defaults = n }),
	document.NewKey("include", "More tasks files of the same commit, as paths or patterns that start at the repository's root.",
		document.Deferred(includeSchema), func(f *fileDraft, n *document.Node) { f.current().include = n }),
	document.CustomKey("casSpecs", "Named sets of inputs, as in Skia's files. A task chooses one with casSpec.",
		document.MapSchema(casSpecKeys.Schema()), func(f *fileDraft, r *document.Reader, n *document.Node) {
			f.define(r, "casSpec", r.Entries(n, "casSpecs"))
			f.readCASSpecs(r, n)
		}),
	document.CustomKey("commit_queue", "The jobs that a change must pass in the merge queue, by name. By default those are all regular jobs.",
		document.MapSchema(commitQueueKeys.Schema()), func(f *fileDraft, r *document.Reader, n *document.Node) {
			f.commitQueueEntries = append(f.commitQueueEntries, f.define(r, "commit_queue entry", r.Entries(n, "commit_queue"))...)
		}),
}, foreignFileKeys...)

func (f *fileDraft) current() *part { return f.parts[len(f.parts)-1] }

// define returns the entries whose names are new, and reports the others.
func (f *fileDraft) define(r *document.Reader, kind string, entries []document.Entry) (fresh []document.Entry) {
	for _, entry := range entries {
		name := definition{kind, entry.Key}
		if line, isTaken := f.definedAt[name]; isTaken {
			r.Errorf(entry.Line, "the %s %q is already defined at %s", kind, entry.Key, r.Place(line))
			continue
		}
		f.definedAt[name] = entry.Line
		fresh = append(fresh, entry)
	}
	return fresh
}

// collect gathers the sections of the main file and of all that it includes. It returns false if a file is missing or
// unreadable, because every name from that file would cause a further, misleading error.
func (f *fileDraft) collect(r *document.Reader, root *document.Node, source Source) bool {
	collectFile := func(root *document.Node) *document.Node {
		f.parts = append(f.parts, &part{})
		fileKeys.Read(r, root, "the tasks file", f)
		return f.current().include
	}
	include := collectFile(root)
	if include == nil {
		return true
	}
	in := &includer{Reader: r, Source: source, readFile: collectFile, seen: map[string]bool{source.Path: true}, chain: []string{source.Path}}
	in.include(include)
	return !in.incomplete
}

// writtenTasks returns the tasks of all files. Each has the defaults of its own file, and then those of the main file.
func (f *fileDraft) writtenTasks(r *document.Reader) (tasks []writtenTask) {
	for i, p := range f.parts {
		if i > 0 && p.defaults != nil && len(p.tasks) == 0 {
			r.Warnf(p.defaults.Line, "defaults in an included file apply only to the tasks of that file, and it has none; move them to the main file")
		}
		for _, entry := range p.tasks {
			task := f.expander.withDefaults(writtenTask{Entry: entry}, p.defaults)
			if i > 0 {
				task = f.expander.withDefaults(task, f.parts[0].defaults)
			}
			tasks = append(tasks, task)
		}
	}
	return tasks
}

func (f *fileDraft) read(r *document.Reader, root *document.Node) *spec.File {
	written := f.writtenTasks(r)
	if len(written) > maxTasks || len(f.jobEntries) > maxTasks {
		r.Errorf(root.Line, "the file has more than the limit of %d tasks or jobs", maxTasks)
		return nil
	}
	if len(written) == 0 {
		r.Warnf(root.Line, "the file has no tasks")
	}
	if !f.expander.declare(written) {
		return nil
	}
	for _, p := range f.parts {
		if p.defaults != nil {
			f.checkDefaults(r, p.defaults)
		}
	}
	var tasks []*spec.Task
	withinLimits := f.expander.expand(written, func(entry document.Entry, v variant) {
		tasks = append(tasks, f.readTask(r, entry, v))
	})
	if !withinLimits {
		return nil
	}
	var jobs []*spec.Job
	if f.hasJobs {
		jobs = make([]*spec.Job, 0, len(f.jobEntries))
	}
	for _, entry := range f.jobEntries {
		jobs = append(jobs, f.readJob(r, entry))
	}
	file, err := spec.Link(tasks, jobs)
	if err != nil {
		line := root.Line
		if cycle, ok := errors.AsType[*spec.CycleError](err); ok {
			line = f.expander.lineOf(cycle.Tasks[0])
		}
		r.Errorf(line, "%v", err)
		return nil
	}
	for _, check := range f.afterLinking {
		check()
	}
	f.checkTasksHaveJobs(r, file)
	f.checkPolicies(r, file)
	f.readCommitQueue(r, file)
	return file
}

func (f *fileDraft) checkTasksHaveJobs(r *document.Reader, file *spec.File) {
	report := r.Warnf
	if r.Format() == document.JSON {
		report = r.Errorf // Skia's scheduler refuses such a file too.
	}
	for _, t := range file.Tasks {
		if len(t.Jobs) == 0 {
			report(f.expander.lineOf(t.Name), "no job needs task %q, so it never runs; add it to a job", t.Name)
		}
	}
}

// checkName checks the name of a task or a job. kind says which of the two it is.
func checkName(r *document.Reader, entry document.Entry, kind string) {
	name := entry.Key
	switch {
	case strings.TrimSpace(name) == "" || len(name) > maxNameBytes:
		r.Errorf(entry.Line, "a %s's name must have from 1 to %d bytes", kind, maxNameBytes)
	case strings.ContainsFunc(name, unicode.IsControl):
		r.Errorf(entry.Line, "the %s name %q holds a control character", kind, name)
	case strings.HasSuffix(name, "]") && strings.Contains(name, "[") && strings.Contains(name, "="):
		r.Strictf(entry.Line, "the %s name %q has the form name[key=value], which is reserved for a matrix", kind, name)
	}
}
