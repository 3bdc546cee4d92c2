package notifications

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/types"
)

// outageFinding is the kind of an outage's findingKey, whose further lines are the task and the time when it began.
const outageFinding = "outage"

func outageKey(o planner.Outage) findingKey {
	return newFindingKey(outageFinding, o.Repo, string(o.Task), o.Since.UTC().Format(time.RFC3339Nano))
}

// outageOf undoes outageKey, and reports whether the key is an outage's.
func outageOf(key findingKey) (planner.Outage, bool) {
	lines := strings.Split(string(key), "\n")
	if lines[0] != outageFinding {
		return planner.Outage{}, false
	}
	since, err := time.Parse(time.RFC3339Nano, lines[len(lines)-1])
	return planner.Outage{Repo: types.Repo(lines[1]), Task: types.TaskName(lines[2]), Since: since}, err == nil
}

// announceOutages announces the outages that have ended, and then those that have begun. It adds the keys of all that last to a set.
func (n *Notifications) announceOutages(standing map[findingKey]bool) {
	outages := n.options.Planner.Outages()
	for _, o := range outages {
		standing[outageKey(o)] = true
	}
	for _, key := range slices.Sorted(maps.Keys(n.announced)) {
		if o, is := outageOf(key); is && !standing[key] && n.canForget(key) {
			n.setAnnounced(key, false)
			n.announce(notify.Event{Type: notify.OutageEnded, Repo: o.Repo, Outage: &o})
		}
	}
	for _, o := range outages {
		if !n.announced[outageKey(o)] {
			n.setAnnounced(outageKey(o), true)
			n.announce(notify.Event{Type: notify.OutageBegan, Repo: o.Repo, Outage: &o})
		}
	}
}
