package tasksfile

import (
	"fmt"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/schedule"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// jobDraft is a job while its keys are read.
type jobDraft struct {
	*spec.Job
	file *fileDraft
	// what is the job's name in the text of a problem.
	what string
	// trigger and timezone are read last, because a schedule needs both. Each is nil if it is not given.
	trigger, timezone *document.Node
}

// jobKeys are all the keys of a job.
var jobKeys = append(document.Keys[jobDraft]{
	document.CustomKey("tasks", "The tasks of the job. Their dependencies are included.",
		document.Texts.Schema, func(j *jobDraft, _ *document.Reader, n *document.Node) {
			j.TaskNames = j.file.expander.resolveNames(n, "the tasks of "+j.what, nil)
		}),
	document.NewKey("priority", "A factor for the scores of the job's tasks, so that a higher one runs sooner. The default is 0.5.",
		document.NewType(document.Fraction.Schema, readPriority), func(j *jobDraft, priority float64) { j.Priority = priority }),
	document.NewKey("trigger", "When the job runs by itself. By default it runs for every commit.",
		document.Deferred(document.AnyOf(
			document.StringSchema(`^(|main|master|nightly|weekly|on demand|cron:.+)$`, "main", "nightly", "weekly", "on demand", "cron: 0 2 * * *"),
			triggerKeys.Schema(),
		)),
		func(j *jobDraft, n *document.Node) { j.trigger = n }),
	document.NewKey("timezone", "The time zone of the job's schedule. The default is UTC.",
		document.Deferred(document.StringSchema("", "Europe/Berlin")), func(j *jobDraft, n *document.Node) { j.timezone = n }),
}, foreignJobKeys...)

func (f *fileDraft) readJob(r *document.Reader, entry document.Entry) *spec.Job {
	checkName(r, entry, "job")
	j := &jobDraft{Job: &spec.Job{Name: types.JobName(entry.Key)}, file: f, what: fmt.Sprintf("job %q", entry.Key)}
	jobKeys.Read(r, entry.Value, j.what, j)
	zone := readTimezone(r, j.timezone)
	switch {
	case j.trigger == nil:
	case j.trigger.Kind == document.Scalar:
		j.Trigger, j.Schedule = readTrigger(r, j.trigger, zone)
	default:
		j.readRefsTrigger(r)
	}
	if j.timezone != nil && j.Trigger != spec.OnSchedule {
		r.Warnf(j.timezone.Line, "timezone has no effect, since the job has no schedule")
	}
	if len(j.TaskNames) == 0 {
		r.Warnf(entry.Line, "%s has no tasks, so it always passes", j.what)
	}
	return j.Job
}

// readPriority returns 0, which means the default, if the number is out of range.
func readPriority(r *document.Reader, n *document.Node, what string) float64 {
	priority, ok := r.Float(n, what)
	if ok && (priority <= 0 || priority > 1) {
		r.Strictf(n.Line, "priority must be above 0 and at most 1; the default is %v", spec.DefaultPriority)
		return 0
	}
	return priority
}

// readTimezone returns UTC if n is nil or wrong.
func readTimezone(r *document.Reader, n *document.Node) *time.Location {
	if n == nil {
		return time.UTC
	}
	zone, err := schedule.Zone(r.Text(n, "timezone"))
	if err != nil {
		r.Errorf(n.Line, "%v", err)
		return time.UTC
	}
	return zone
}

func readTrigger(r *document.Reader, n *document.Node, zone *time.Location) (spec.Trigger, *schedule.Schedule) {
	text := r.Text(n, "trigger")
	cronLine, isCron := strings.CutPrefix(text, "cron:")
	switch {
	case text == "":
		return spec.OnEveryCommit, nil
	case text == "main", text == "master":
		return spec.OnMainBranch, nil
	case text == "on demand":
		return spec.OnDemand, nil
	case text == "nightly":
		cronLine = schedule.Nightly
	case text == "weekly":
		cronLine = schedule.Weekly
	case !isCron:
		r.Errorf(n.Line, `unknown trigger %q; use "main", "nightly", "weekly", "cron: ...", "on demand" or {branches: [...]}, or leave it out for every commit`, text)
		return spec.OnEveryCommit, nil
	}
	parsed, err := schedule.Parse(cronLine, zone)
	if err != nil {
		r.Errorf(n.Line, "the schedule %q is wrong: %v", strings.TrimSpace(cronLine), err)
	}
	return spec.OnSchedule, parsed
}
