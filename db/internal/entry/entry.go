// Package entry turns a db.State into the flat records that the stores keep, and back.
package entry

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/scheduler/scheduler/db"
)

// Entry is one key of a State.
type Entry struct {
	Kind db.Part
	Key  string
	// Value is JSON, or nil for an entry that is to be deleted.
	Value []byte
}

// part is one of a State's maps, whatever its types.
type part struct {
	entries func() []Entry
	add     func(Entry) error
}

func partsOf(s *db.State) map[db.Part]part {
	return map[db.Part]part{
		db.SkipRules: partOf(&s.SkipRules), db.Tokens: partOf(&s.Tokens), db.Pauses: partOf(&s.Pauses), db.Streaks: partOf(&s.Streaks),
		db.Histories: partOf(&s.Histories), db.Clocks: partOf(&s.Clocks), db.Changes: partOf(&s.Changes), db.Notices: partOf(&s.Notices),
		db.Told: partOf(&s.Told), db.Marks: partOf(&s.Marks), db.Sizes: partOf(&s.Sizes),
	}
}

func partOf[M ~map[K]V, K ~string, V any](values *M) part {
	return part{
		entries: func() (all []Entry) {
			for key, value := range *values {
				e := Entry{Key: string(key)}
				if v := reflect.ValueOf(value); !v.IsZero() && (v.Kind() != reflect.Slice || v.Len() > 0) {
					e.Value, _ = json.Marshal(value) // strings, whole numbers and times of our era cannot fail
				}
				all = append(all, e)
			}
			return all
		},
		add: func(e Entry) error {
			var value V
			if err := json.Unmarshal(e.Value, &value); err != nil {
				return fmt.Errorf("%s %s is damaged: %w", e.Kind, e.Key, err)
			}
			if *values == nil {
				*values = M{}
			}
			(*values)[K(e.Key)] = value
			return nil
		},
	}
}

// All returns a State's entries.
func All(state db.State) (all []Entry) {
	if state.Len() == 0 {
		return nil
	}
	for kind, p := range partsOf(&state) {
		for _, e := range p.entries() {
			e.Kind = kind
			all = append(all, e)
		}
	}
	return all
}

// AddTo puts a stored entry in its map.
func (e Entry) AddTo(state *db.State) error {
	p, known := partsOf(state)[e.Kind]
	if !known {
		return fmt.Errorf("the entry %q is of the unknown kind %q", e.Key, e.Kind)
	}
	return p.add(e)
}
