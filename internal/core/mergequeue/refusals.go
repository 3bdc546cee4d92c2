package mergequeue

import (
	"fmt"
	"slices"
	"time"
)

// A host refuses a push because of one change, as when a file is too large, or because of us, as when a right was
// withdrawn. Its words are no safe guide, so the queue finds out by trying:
//
//   - After a refusal, the first change of the push is tested and pushed alone.
//   - If that is refused maxStrikes times in a row, the change is set aside, and those behind it go on.
//   - When the host takes a push, all that were set aside return to their places.
//   - A change is rejected once a push with it has been refused, the host has then taken others, among them the whole
//     rest of that push, and it is then refused alone maxStrikes times again. So a right that was lost and has come
//     back rejects nobody.
//   - Words with which the host has refused a change that it took later are not about any change, and reject none. So a
//     branch that is locked now and then, as during deployments, rejects nobody either once it has been seen.
//   - If nothing is left to try, everything returns to its place, and the queue waits before it starts over.
//
// None of this is stored. After a restart the queue finds it out again.
const (
	maxStrikes = 3
	// strikeWait is the wait after a refusal.
	strikeWait = time.Second
	// The wait before starting over doubles from the first of these to the second.
	minRestartWait = 5 * time.Second
	maxRestartWait = time.Minute
	// maxHarmless is how many harmless words are remembered.
	maxHarmless = 20
)

type refusals struct {
	of map[EntryID]*refusal
	// restarts counts how often the queue has started over since the host took a push.
	restarts int
	// harmless holds the words that are known not to be about a change, oldest first.
	harmless []string
}

// refusal is the state of an entry that has been in a refused push.
type refusal struct {
	// words are the host's. They are empty if it has taken a push since.
	words string
	// refusedAlone holds the words of the last refusal of the entry alone.
	refusedAlone string
	// strikes counts the refusals in a row of the entry alone.
	strikes int
	// alone is set if the entry's next push must have no other. aside is set if it has no place on the line.
	alone, aside bool
	// with holds the other entries of its last refused push, as far as they have not landed since.
	with []EntryID
	// othersTaken is set once the host has taken another push, and with has become empty.
	othersTaken bool
}

func (r *refusals) goesAlone(id EntryID) bool { return r.of[id] != nil && r.of[id].alone }
func (r *refusals) isAside(id EntryID) bool   { return r.of[id] != nil && r.of[id].aside }

// hold has no Kind unless the host's last answer about the entry was a refusal.
func (r *refusals) hold(id EntryID) Hold {
	if r.of[id] == nil || r.of[id].words == "" {
		return Hold{}
	}
	return Hold{Kind: HoldRefused, Reason: "the host has refused the push, which will be tried again: " + r.of[id].words}
}

// took notes that the host has taken an entry. Call it before the entry ends.
func (r *refusals) took(id EntryID) {
	if state := r.of[id]; state != nil && state.refusedAlone != "" && !slices.Contains(r.harmless, state.refusedAlone) {
		r.harmless = append(r.harmless[max(0, len(r.harmless)+1-maxHarmless):], state.refusedAlone)
	}
	r.restarts = 0
	for _, state := range r.of {
		with := slices.DeleteFunc(state.with, func(other EntryID) bool { return other == id })
		*state = refusal{refusedAlone: state.refusedAlone, with: with, othersTaken: state.othersTaken || len(with) == 0}
	}
}

// refused applies the rules above to a push that the host has refused, and returns the wait before the next.
func (q *Queue) refused(now time.Time, push Push, words string) time.Duration {
	for _, step := range push.Steps {
		if q.find(step.Entry) == nil {
			return strikeWait
		}
		if q.refusals.of[step.Entry] == nil {
			q.refusals.of[step.Entry] = &refusal{}
		}
		state := q.refusals.of[step.Entry]
		state.words, state.with = words, nil
		for _, other := range push.Steps {
			if other.Entry != step.Entry {
				state.with = append(state.with, other.Entry)
			}
		}
	}
	first := q.find(push.Steps[0].Entry)
	state := q.refusals.of[first.ID]
	state.alone = true
	if len(push.Steps) == 1 {
		state.strikes++
		state.refusedAlone = words
	}
	if state.strikes < maxStrikes {
		return strikeWait
	}
	if state.othersTaken && !slices.Contains(q.refusals.harmless, words) {
		q.drop(now, first, Rejected, fmt.Sprintf("the host takes other changes, but refuses this one: %s", words))
		return 0
	}
	state.strikes, state.alone, state.aside = 0, false, true
	if slices.ContainsFunc(q.waiting, func(e *Entry) bool { return !q.refusals.isAside(e.ID) }) {
		return strikeWait
	}
	q.refusals.startOver()
	return min(minRestartWait<<min(q.refusals.restarts-1, 8), maxRestartWait)
}

func (r *refusals) startOver() {
	r.restarts++
	for _, state := range r.of {
		state.aside = false
	}
}
