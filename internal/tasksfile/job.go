package tasksfile

import (
	"fmt"
	"strings"

	"github.com/scheduler/scheduler/internal/document"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/types"
)

func (p *parser) job(entry document.Entry) *spec.Job {
	p.checkName(entry, "job")
	j := &spec.Job{Name: types.JobName(entry.Key)}
	what := fmt.Sprintf("job %q", entry.Key)
	p.Fields(entry.Value, what, document.Fields{
		"tasks":    func(n *document.Node) { j.Wants = p.taskNames(n, "the tasks of "+what) },
		"priority": func(n *document.Node) { j.Priority = p.priority(n) },
		"trigger":  func(n *document.Node) { j.Trigger = p.trigger(n) },
		"timezone": func(n *document.Node) { p.Text(n, "timezone") },
	})
	if len(j.Wants) == 0 {
		p.Warnf(entry.Line, "%s has no tasks, so it always passes", what)
	}
	return j
}

func (p *parser) priority(n *document.Node) float64 {
	priority, ok := p.Float(n, "priority")
	if ok && (priority <= 0 || priority > 1) {
		p.Strictf(n.Line, "priority must be above 0 and at most 1; the default is %v", spec.DefaultPriority)
		return 0
	}
	return priority
}

func (p *parser) trigger(n *document.Node) spec.Trigger {
	switch text := p.Text(n, "trigger"); {
	case text == "":
	case text == "main", text == "master":
		return spec.OnMainBranch
	case text == "on demand":
		return spec.OnDemand
	case text == "nightly", text == "weekly", strings.HasPrefix(text, "cron:"):
		p.Warnf(n.Line, "this version starts no job on a schedule, so trigger %q has no effect", text)
		return spec.OnSchedule
	default:
		p.Errorf(n.Line, `unknown trigger %q; use "main", "nightly", "weekly" or "on demand", or leave it out for every commit`, text)
	}
	return spec.OnEveryCommit
}
