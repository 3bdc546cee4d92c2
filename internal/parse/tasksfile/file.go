// Package tasksfile reads a tasks file, as YAML or as Skia's JSON, into a spec.File.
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

// Find returns the path, relative to a work tree, of its tasks file, or "".
func Find(dir string) string {
	for _, path := range Paths() {
		if info, err := os.Stat(filepath.Join(dir, path)); err == nil && !info.IsDir() {
			return path
		}
	}
	return ""
}

// CheckMisnamed returns an error if a work tree has a file that was surely meant to be its tasks file.
func CheckMisnamed(dir string) error {
	path := filepath.Join(dir, "tasks.yml")
	if _, err := os.Stat(path); err != nil {
		return nil
	}
	return fmt.Errorf("%s is not read under that name; rename it to %s", path, YAMLPath)
}

const (
	maxTasks      = 50_000
	maxNameLength = 256
)

// Result is a tasks file that can be used.
type Result struct {
	File     *spec.File
	Warnings document.Problems
}

// Parse reads a tasks file, whose name tells its format. Tasks that name no
// pool get defaultPool, unless that is empty. An error is a document.Problems.
func Parse(name string, data []byte, defaultPool types.Pool) (Result, error) {
	root, reader := document.Parse(name, document.FormatOf(name), data)
	if root == nil {
		return Result{}, reader.Err()
	}
	file := FromDocument(reader, root, defaultPool)
	return Result{File: file, Warnings: reader.Warnings()}, reader.Err()
}

// FromDocument reads a tasks file that is part of a larger document. It returns
// nil if the reader has met an error.
func FromDocument(reader *document.Reader, root *document.Node, defaultPool types.Pool) *spec.File {
	p := &parser{Reader: reader, defaultPool: defaultPool, taskLines: map[string]int{}, families: map[string]*family{}, casSpecs: map[string]spec.Inputs{}}
	if file := p.file(root); reader.Err() == nil {
		return file
	}
	return nil
}

type parser struct {
	*document.Reader
	defaultPool types.Pool
	taskLines   map[string]int
	families    map[string]*family
	casSpecs    map[string]spec.Inputs
	// expansion counts the bytes that the matrices so far stand for.
	expansion int
}

func (p *parser) file(root *document.Node) *spec.File {
	var taskEntries, jobEntries, queueEntries []document.Entry
	var jobs []*spec.Job
	p.Fields(root, "the tasks file", document.Fields{
		"tasks": func(n *document.Node) { taskEntries = p.Entries(n, "tasks") },
		"jobs":  func(n *document.Node) { jobEntries, jobs = p.Entries(n, "jobs"), []*spec.Job{} },
		"casSpecs": func(n *document.Node) {
			for _, entry := range p.Entries(n, "casSpecs") {
				p.casSpecs[entry.Key] = p.casSpec(entry)
			}
		},
		"commit_queue": func(n *document.Node) { queueEntries = p.Entries(n, "commit_queue") },
	})
	if len(taskEntries) > maxTasks || len(jobEntries) > maxTasks {
		p.Errorf(root.Line, "the file has more than the limit of %d tasks or jobs", maxTasks)
		return nil
	}
	if len(taskEntries) == 0 {
		p.Warnf(root.Line, "the file has no tasks")
	}
	tasks, withinLimits := p.tasks(taskEntries)
	if !withinLimits {
		return nil
	}
	for _, entry := range jobEntries {
		jobs = append(jobs, p.job(entry))
	}
	file, err := spec.Link(tasks, jobs)
	if err != nil {
		line := root.Line
		if cycle, ok := errors.AsType[*spec.CycleError](err); ok {
			line = p.taskLines[string(cycle.Tasks[0])]
		}
		p.Errorf(line, "%v", err)
		return nil
	}
	p.checkTasksHaveJobs(file)
	for _, entry := range queueEntries {
		p.commitQueueEntry(entry, file)
	}
	return file
}

func (p *parser) tasks(entries []document.Entry) (tasks []*spec.Task, withinLimits bool) {
	for _, entry := range entries {
		if p.families[entry.Key] = p.family(entry); !p.nameVariants(p.families[entry.Key]) {
			return nil, false
		}
	}
	for _, entry := range entries {
		f := p.families[entry.Key]
		for i, variant := range f.variants {
			// In YAML a placeholder without a matrix is an error. Old JSON files may mean it as text.
			if f.axes != nil || p.Format() == document.YAML {
				entry.Value = p.filled(f.Value, f, variant)
			}
			if p.expansion > maxExpansion {
				return nil, false
			}
			tasks = append(tasks, p.task(entry, types.TaskName(f.names[i]), variant))
		}
	}
	return tasks, true
}

func (p *parser) checkTasksHaveJobs(file *spec.File) {
	report := p.Warnf
	if p.Format() == document.JSON {
		report = p.Errorf
	}
	for _, t := range file.Tasks {
		if len(t.Jobs) == 0 {
			report(p.taskLines[string(t.Name)], "no job needs task %q, so it never runs; add it to a job", t.Name)
		}
	}
}

// commitQueueEntry only checks: the commit queue is another service's business.
func (p *parser) commitQueueEntry(entry document.Entry, file *spec.File) {
	if file.Job(types.JobName(entry.Key)) == nil {
		p.Errorf(entry.Line, "commit_queue names the unknown job %q", entry.Key)
	}
	p.Fields(entry.Value, "a commit_queue entry", document.Fields{
		"location_regexes": func(n *document.Node) { p.Texts(n, "location_regexes") },
		"experimental":     func(n *document.Node) { p.Bool(n, "experimental") },
	})
}

func (p *parser) checkName(entry document.Entry, kind string) {
	switch name := entry.Key; {
	case strings.TrimSpace(name) == "" || len(name) > maxNameLength:
		p.Errorf(entry.Line, "a %s's name must have from 1 to %d bytes", kind, maxNameLength)
	case strings.ContainsFunc(name, unicode.IsControl):
		p.Errorf(entry.Line, "the %s name %q holds a control character", kind, name)
	case strings.HasSuffix(name, "]") && strings.Contains(name, "[") && strings.Contains(name, "="):
		p.Strictf(entry.Line, "the %s name %q has the form name[key=value], which is reserved for a matrix", kind, name)
	}
}

func (p *parser) taskNames(n *document.Node, what string, from combination) (names []types.TaskName) {
	for _, item := range p.Items(n, what) {
		for _, name := range p.variantsNamed(item, what, from) {
			names = append(names, types.TaskName(name))
		}
	}
	return names
}
