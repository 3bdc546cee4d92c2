// Package tasksfile reads a tasks file, in YAML or in Skia's JSON, into a spec.File.
//
// Each map of the file has one table of its keys, which both parses it and gives its JSON Schema:
// fileKeys here, taskKeys in task.go, jobKeys in job.go, and smaller ones beside them. To add a key, add
// an entry to its table, and a field for its value to package spec.
//
// A task as it is written is a template. The expander (expand.go) turns each into one task for each
// combination of its matrix (matrix.go) before the task's keys are read.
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
}

// Parse reads a tasks file, whose name tells its format. Tasks that name no
// pool get defaultPool, unless that is empty. An error is a document.Problems.
func Parse(name string, data []byte, defaultPool types.Pool) (Result, error) {
	root, reader := document.Parse(name, document.FormatOf(name), data)
	if root == nil {
		return Result{}, reader.Err()
	}
	file, imageLines := readFile(reader, root, defaultPool)
	result := Result{File: file, Warnings: reader.Warnings(), ImageWarnings: map[types.Pool]document.Problem{}}
	for pool, line := range imageLines {
		cause := fmt.Sprintf("image has no effect in pool %q, which is not on Kubernetes; the task runs directly on its machine", pool)
		result.ImageWarnings[pool] = document.Problem{File: name, Line: line, Cause: cause}
	}
	return result, reader.Err()
}

// FromDocument reads a tasks file that is part of a larger document. It returns
// nil if the reader has met an error.
func FromDocument(reader *document.Reader, root *document.Node, defaultPool types.Pool) *spec.File {
	file, _ := readFile(reader, root, defaultPool)
	return file
}

func readFile(reader *document.Reader, root *document.Node, defaultPool types.Pool) (_ *spec.File, imageLines map[types.Pool]int) {
	draft := &fileDraft{defaultPool: defaultPool, casSpecs: map[string]spec.Inputs{}, expander: newExpander(reader), imageLines: map[types.Pool]int{}}
	file := draft.read(reader, root)
	if reader.Err() != nil {
		return nil, nil
	}
	return file, draft.imageLines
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

	taskEntries, jobEntries, commitQueueEntries []document.Entry
	// hasJobs is set if the file has the key "jobs", even an empty one. Otherwise each task gets a job.
	hasJobs bool
	// afterLinking holds the checks that need to know a job's tasks with their dependencies.
	afterLinking []func()
}

var fileKeys = document.Keys[fileDraft]{
	document.NewKey("tasks", "The tasks that can run, by name.",
		entriesOf(document.Define("task", taskKeys.Schema())), func(f *fileDraft, entries []document.Entry) { f.taskEntries = entries }),
	document.NewKey("jobs", "Sets of tasks, by name. By default there is one job for each task.",
		entriesOf(document.Define("job", jobKeys.Schema())), func(f *fileDraft, entries []document.Entry) {
			f.jobEntries = entries
			f.hasJobs = true
		}),
	document.CustomKey("casSpecs", "Named sets of inputs, as in Skia's files. A task chooses one with casSpec.",
		document.MapSchema(casSpecKeys.Schema()), (*fileDraft).readCASSpecs),
	document.NewKey("commit_queue", "The jobs that a change must pass in the merge queue, by name. By default those are all regular jobs.",
		entriesOf(commitQueueKeys.Schema()), func(f *fileDraft, entries []document.Entry) { f.commitQueueEntries = entries }),
}

// entriesOf is the type of a map whose values are read later.
func entriesOf(value *document.Schema) document.Type[[]document.Entry] {
	return document.NewType(document.MapSchema(value), (*document.Reader).Entries)
}

func (f *fileDraft) read(r *document.Reader, root *document.Node) *spec.File {
	fileKeys.Read(r, root, "the tasks file", f)
	if len(f.taskEntries) > maxTasks || len(f.jobEntries) > maxTasks {
		r.Errorf(root.Line, "the file has more than the limit of %d tasks or jobs", maxTasks)
		return nil
	}
	if len(f.taskEntries) == 0 {
		r.Warnf(root.Line, "the file has no tasks")
	}
	var tasks []*spec.Task
	withinLimits := f.expander.expand(f.taskEntries, func(entry document.Entry, v variant) {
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
