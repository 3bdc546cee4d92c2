package tasksfile

import (
	"regexp"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

var commitQueueKeys = document.Keys[spec.QueueRule]{
	document.CustomKey("location_regexes", "Regular expressions. The job runs only for a change in which the path of a changed file matches one.",
		document.Texts.Schema, readLocations),
	document.NewKey("experimental", "The job runs, but a change lands whatever its result.",
		document.Bool, func(rule *spec.QueueRule, on bool) { rule.Experimental = on }),
}

// everyPath stands in for an expression that cannot be read, so that a mistake makes a job run more often, and not less.
var everyPath = regexp.MustCompile("")

func readLocations(rule *spec.QueueRule, r *document.Reader, n *document.Node) {
	for _, text := range r.Texts(n, "location_regexes") {
		location, err := regexp.Compile(text)
		if err != nil {
			r.Warnf(n.Line, "location_regexes has %q, which is no regular expression, so the job runs for every change: %v", text, err)
			location = everyPath
		}
		rule.Locations = append(rule.Locations, location)
	}
}

func (f *fileDraft) readCommitQueue(r *document.Reader, file *spec.File) {
	for _, entry := range f.commitQueueEntries {
		rule := &spec.QueueRule{}
		if job := file.Job(types.JobName(entry.Key)); job != nil {
			job.InQueue = rule
		} else {
			r.Errorf(entry.Line, "commit_queue names the unknown job %q", entry.Key)
		}
		commitQueueKeys.Read(r, entry.Value, "a commit_queue entry", rule)
	}
}
