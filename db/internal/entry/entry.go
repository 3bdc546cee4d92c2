// Package entry turns a db.State into the flat records that the stores keep, and back.
package entry

import (
	"encoding/json"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// Kind names one of the State's maps. The names are part of the stored format.
type Kind string

const (
	skipRule Kind = "skip_rule"
	streak   Kind = "streak"
	history  Kind = "history"
	mark     Kind = "mark"
)

// Entry is one key of a State.
type Entry struct {
	Kind Kind
	Key  string
	// Value is JSON, or nil for an entry that is to be deleted.
	Value []byte
}

// All returns a State's entries.
func All(state db.State) (all []Entry) {
	all = appendAll(all, skipRule, state.SkipRules, func(r *types.SkipRule) bool { return r == nil })
	all = appendAll(all, streak, state.Streaks, func(count int) bool { return count == 0 })
	all = appendAll(all, history, state.Histories, func(ids []types.CommitID) bool { return len(ids) == 0 })
	return appendAll(all, mark, state.Marks, func(text string) bool { return text == "" })
}

func appendAll[K ~string, V any](all []Entry, kind Kind, values map[K]V, isZero func(V) bool) []Entry {
	for key, value := range values {
		e := Entry{Kind: kind, Key: string(key)}
		if !isZero(value) {
			e.Value, _ = json.Marshal(value) // strings and whole numbers cannot fail
		}
		all = append(all, e)
	}
	return all
}

// AddTo puts a stored entry in its map.
func (e Entry) AddTo(state *db.State) error {
	switch e.Kind {
	case skipRule:
		return add(e, &state.SkipRules)
	case streak:
		return add(e, &state.Streaks)
	case history:
		return add(e, &state.Histories)
	case mark:
		return add(e, &state.Marks)
	}
	return fmt.Errorf("the entry %q is of the unknown kind %q", e.Key, e.Kind)
}

func add[M ~map[K]V, K ~string, V any](e Entry, to *M) error {
	var value V
	if err := json.Unmarshal(e.Value, &value); err != nil {
		return fmt.Errorf("%s %s is damaged: %w", e.Kind, e.Key, err)
	}
	if *to == nil {
		*to = M{}
	}
	(*to)[K(e.Key)] = value
	return nil
}
