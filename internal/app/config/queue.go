package config

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// Queue describes a repository's merge queues.
type Queue struct {
	// Branches holds the names of the branches that have a queue, without "refs/heads/". There is at least one.
	Branches []string
	Method   mergequeue.Method
	// Jobs holds the jobs that must pass. If it is empty, the target's tasks file decides.
	Jobs []types.JobName
}

var queueType = document.NewType(document.AnyOf(queueKeys.Schema(), document.Bool.Schema), readQueue)

var queueKeys = document.Keys[Queue]{
	document.NewKey("branches", "The branches that changes land on, each with a queue of its own. The default is main.",
		document.ListOf(document.NewType(document.Text.Schema, readQueueBranch)).Checked(checkDistinct),
		func(q *Queue, branches []string) { q.Branches = branches }),
	document.NewKey("method", "How a change is put on top of its branch. The default is merge.",
		document.NewType(document.EnumSchema(mergequeue.Merge, mergequeue.Squash, mergequeue.Rebase), readQueueMethod),
		func(q *Queue, method mergequeue.Method) { q.Method = method }),
	document.NewKey("jobs", "The jobs that must pass before a change lands. The default is all regular jobs.",
		document.Texts.Checked(checkDistinct), func(q *Queue, names []string) {
			for _, name := range names {
				q.Jobs = append(q.Jobs, types.JobName(name))
			}
		}),
}

// readQueue returns nil if the queue is turned off.
func readQueue(r *document.Reader, n *document.Node, what string) *Queue {
	queue := Queue{Branches: []string{"main"}, Method: mergequeue.Merge}
	on := readMapOrBool(r, n, what, queueKeys, &queue)
	if !on {
		return nil
	}
	return &queue
}

func readQueueBranch(r *document.Reader, n *document.Node, what string) string {
	name := strings.TrimPrefix(r.Text(n, what), "refs/heads/")
	if n.Kind == document.Scalar && (!repo.ValidRef(name) || strings.HasPrefix(name, "refs/")) {
		r.Errorf(n.Line, "%q is not the name of a branch; a queue takes no patterns, so list each branch", name)
	}
	return name
}

func readQueueMethod(r *document.Reader, n *document.Node, what string) mergequeue.Method {
	method := mergequeue.Method(r.Text(n, what))
	if n.Kind == document.Scalar && !slices.Contains([]mergequeue.Method{mergequeue.Merge, mergequeue.Squash, mergequeue.Rebase}, method) {
		r.Errorf(n.Line, "%s must be merge, squash or rebase, not %q", what, method)
	}
	return method
}

// checkDistinct requires one name or more, and none twice.
func checkDistinct(r *document.Reader, n *document.Node, what string, names []string) {
	if n.Kind == document.List && len(names) == 0 {
		r.Errorf(n.Line, "%s is empty; leave it out for the default", what)
	}
	seen := map[string]bool{}
	for _, name := range names {
		if name == "" {
			r.Errorf(n.Line, "%s has an empty name", what)
		} else if seen[name] {
			r.Errorf(n.Line, "%s has %q twice", what, name)
		}
		seen[name] = true
	}
}
