package notifications

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/types"
)

// announceRetractions looks at the announced culprits that do not stand any more. It announces those that
// were wrong, and adds those that are in doubt to the standing ones, so that they are not announced a second time.
func (n *Notifications) announceRetractions(standing map[findingKey]bool) {
	var gone []findingKey
	for key := range n.announced {
		if !standing[key] && strings.HasPrefix(string(key), culpritFinding+"\n") {
			gone = append(gone, key)
		}
	}
	if len(gone) == 0 {
		return
	}
	slices.Sort(gone)
	culprits, suspects := n.options.Planner.Culprits(), n.options.Planner.Suspects()
	for _, key := range gone {
		lines := strings.Split(string(key), "\n")
		old := planner.Culprit{
			Repo: types.Repo(lines[1]), Task: types.TaskName(lines[2]), Commits: []types.CommitID{types.CommitID(lines[3])}, Kind: planner.CulpritKind(lines[4]),
		}
		// A range that has been narrowed down to another of its commits was not wrong.
		continues := func(repo types.Repo, task types.TaskName, last types.CommitID) bool {
			return repo == old.Repo && task == old.Task && (last == old.Last() || old.Kind == planner.CulpritRange)
		}
		switch {
		case !n.isScheduled(old.Repo, old.Last()):
			// It has aged out, or a force push has removed it.
		case slices.ContainsFunc(culprits, func(c planner.Culprit) bool { return continues(c.Repo, c.Task, c.Last()) }):
		case slices.ContainsFunc(suspects, func(s planner.Suspect) bool { return continues(s.Repo, s.Task, s.Commit) && !s.Stalled }):
			standing[key] = true
		default:
			n.announceEnd(key, notify.Event{Type: notify.CulpritRetracted, Repo: old.Repo, Culprit: &old})
		}
	}
}

func (n *Notifications) isScheduled(repo types.Repo, commit types.CommitID) bool {
	snapshot := n.options.Repos.Snapshot(repo)
	return snapshot != nil && slices.ContainsFunc(snapshot.Commits, func(c planner.Commit) bool { return c.ID == commit && c.Role == history.Scheduled })
}
