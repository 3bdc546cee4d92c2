package planner

import (
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/outage"
)

// Outage is a time in which a task fails even at commits where it has passed.
type Outage = outage.Outage

// Outages returns the outages that last, by repository and task.
func (p *Planner) Outages() []Outage {
	p.refresh()
	return p.outages.All()
}

// describeHold explains a task that an outage holds back.
func describeHold(now time.Time, status outage.Status) string {
	text := status.Headline() + ". It waits until one of those commits passes again."
	if status.Cured {
		text = fmt.Sprintf("Another commit has passed since the outage that began at %s, but this one does not descend from it. "+
			"It waits until a commit that failed in the outage passes again.", outage.FormatTime(status.Since))
	}
	if wait := status.NextProbe.Sub(now); wait > 0 {
		text += fmt.Sprintf(" The next try is in %v.", max(time.Second, wait.Round(time.Second)))
	}
	return text
}
