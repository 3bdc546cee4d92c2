package notifications

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/types"
)

// shiftFinding is the kind of finding for a commit that has made something flaky.
const shiftFinding = "shift"

func keyOfShift(s planner.Shift) findingKey {
	return newFindingKey(shiftFinding, s.Repo, string(s.Task), string(s.Last()))
}

// announceShifts announces the commits that have made something flaky, and adds their keys to the standing ones. A key stands
// for as long as its commit is scheduled, so that a confidence which wavers does not repeat the news. It is retracted once
// another commit is named in its place.
func (n *Notifications) announceShifts(standing map[findingKey]bool) {
	var announced []planner.Shift
	for key := range n.announced {
		if lines := strings.Split(string(key), "\n"); lines[0] == shiftFinding && n.isScheduled(types.Repo(lines[1]), types.CommitID(lines[3])) {
			announced = append(announced, planner.Shift{Repo: types.Repo(lines[1]), Task: types.TaskName(lines[2]), Commits: []types.CommitID{types.CommitID(lines[3])}})
			standing[key] = true
		}
	}
	current := n.options.Planner.Shifts()
	for _, old := range replacedShifts(announced, current) {
		delete(standing, keyOfShift(old))
		n.announceEnd(keyOfShift(old), notify.Event{Type: notify.FlakinessRetracted, Repo: old.Repo, Shift: &old})
	}
	for _, s := range current {
		standing[keyOfShift(s)] = true
		n.announceStanding(keyOfShift(s), notify.Event{Type: notify.FlakinessFound, Repo: s.Repo, Shift: &s})
	}
}

// replacedShifts returns the announced shifts that are not current, and whose task has a current one that is new.
func replacedShifts(announced, current []planner.Shift) []planner.Shift {
	isAmong := func(all []planner.Shift, s planner.Shift) bool {
		return slices.ContainsFunc(all, func(other planner.Shift) bool { return keyOfShift(other) == keyOfShift(s) })
	}
	return slices.DeleteFunc(slices.Clone(announced), func(old planner.Shift) bool {
		replaces := func(s planner.Shift) bool { return s.Repo == old.Repo && s.Task == old.Task && !isAmong(announced, s) }
		return isAmong(current, old) || !slices.ContainsFunc(current, replaces)
	})
}
