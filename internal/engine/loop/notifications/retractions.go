package notifications

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/types"
)

// shiftFinding is the kind of finding for a commit that has made something flaky.
const shiftFinding = "shift"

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

// announceShifts announces the commits that have made something flaky, and adds their keys to the standing ones. A key stands
// for as long as its commit is scheduled, so that a confidence which wavers does not repeat the news.
func (n *Notifications) announceShifts(standing map[findingKey]bool) {
	for _, s := range n.options.Planner.Shifts() {
		key := newFindingKey(shiftFinding, s.Repo, string(s.Task), string(s.Last()))
		standing[key] = true
		if !n.announced[key] {
			n.setAnnounced(key, true)
			n.announce(notify.Event{Type: notify.FlakinessFound, Repo: s.Repo, Shift: &s})
		}
	}
	for key := range n.announced {
		if lines := strings.Split(string(key), "\n"); lines[0] == shiftFinding && n.isScheduled(types.Repo(lines[1]), types.CommitID(lines[3])) {
			standing[key] = true
		}
	}
}

func (n *Notifications) isScheduled(repo types.Repo, commit types.CommitID) bool {
	snapshot := n.options.Repos.Snapshot(repo)
	return snapshot != nil && slices.ContainsFunc(snapshot.Commits, func(c planner.Commit) bool { return c.ID == commit && c.Role == history.Scheduled })
}
