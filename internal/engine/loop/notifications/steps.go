package notifications

import (
	"strings"

	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/types"
)

const stepFinding = "step"

// announceSteps announces the new steps in the tasks' numbers, and adds the keys to keep to standing. A key is kept for
// as long as its commit is tracked, so a step that is in doubt for a while is not announced twice.
func (n *Notifications) announceSteps(standing map[findingKey]bool) {
	for _, step := range n.options.Planner.Steps() {
		key := newFindingKey(stepFinding, step.Repo, string(step.Commit()), string(step.Task), string(step.Measure))
		standing[key] = true
		if !n.announced[key] {
			n.setAnnounced(key, true)
			n.announce(notify.Event{Type: notify.MeasureStepped, Repo: step.Repo, Step: &step})
		}
	}
	for key := range n.announced {
		if !strings.HasPrefix(string(key), stepFinding+"\n") {
			continue
		}
		lines := strings.Split(string(key), "\n")
		if snapshot := n.options.Repos.Snapshot(types.Repo(lines[1])); snapshot != nil && snapshot.Files[types.CommitID(lines[2])] != nil {
			standing[key] = true
		}
	}
}
