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

func (p *parser) job(entry document.Entry) *spec.Job {
	p.checkName(entry, "job")
	j := &spec.Job{Name: types.JobName(entry.Key)}
	what := fmt.Sprintf("job %q", entry.Key)
	var trigger, timezone *document.Node
	p.Fields(entry.Value, what, document.Fields{
		"tasks":    func(n *document.Node) { j.Wants = p.taskNames(n, "the tasks of "+what, nil) },
		"priority": func(n *document.Node) { j.Priority = p.priority(n) },
		"trigger":  func(n *document.Node) { trigger = n },
		"timezone": func(n *document.Node) { timezone = n },
	})
	zone := time.UTC
	if timezone != nil {
		if found, err := schedule.Zone(p.Text(timezone, "timezone")); err != nil {
			p.Errorf(timezone.Line, "%v", err)
		} else {
			zone = found
		}
	}
	if trigger != nil {
		j.Trigger, j.Schedule = p.trigger(trigger, zone)
	}
	if timezone != nil && j.Trigger != spec.OnSchedule {
		p.Warnf(timezone.Line, "timezone has no effect, since the job has no schedule")
	}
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

func (p *parser) trigger(n *document.Node, zone *time.Location) (spec.Trigger, *schedule.Schedule) {
	text := p.Text(n, "trigger")
	fields, isCron := strings.CutPrefix(text, "cron:")
	switch {
	case text == "":
		return spec.OnEveryCommit, nil
	case text == "main", text == "master":
		return spec.OnMainBranch, nil
	case text == "on demand":
		return spec.OnDemand, nil
	case text == "nightly":
		fields = schedule.Nightly
	case text == "weekly":
		fields = schedule.Weekly
	case !isCron:
		p.Errorf(n.Line, `unknown trigger %q; use "main", "nightly", "weekly", "cron: ..." or "on demand", or leave it out for every commit`, text)
		return spec.OnEveryCommit, nil
	}
	parsed, err := schedule.Parse(fields, zone)
	if err != nil {
		p.Errorf(n.Line, "the schedule %q is wrong: %v", strings.TrimSpace(fields), err)
	}
	return spec.OnSchedule, parsed
}
