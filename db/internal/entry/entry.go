// Package entry converts between a db.State and the flat list of keys and JSON values that the stores keep.
package entry

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
)

// Entry is one key of a State.
type Entry struct {
	Kind db.Part
	Key  string
	// Value is JSON or, from Exact, whatever [contract.EncodeExact] gives. It is nil for an entry that is to be deleted.
	Value []byte
}

// part gives access to one of a State's maps, whatever the types of its keys and values.
type part struct {
	// entries encodes the map's entries, and leaves their Kind unset.
	entries func(exact bool) []Entry
	// add decodes an entry into the map.
	add func(Entry) error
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
		entries: func(exact bool) (all []Entry) {
			encode := func(value V) ([]byte, error) { return json.Marshal(value) }
			if exact {
				encode = contract.EncodeExact[V]
			}
			for key, value := range *values {
				e := Entry{Key: string(key)}
				if v := reflect.ValueOf(value); !v.IsZero() && (v.Kind() != reflect.Slice || v.Len() > 0) {
					e.Value, _ = encode(value) // strings, integers and times with four-digit years always encode
				}
				all = append(all, e)
			}
			return all
		},
		add: func(e Entry) error {
			var value V
			if err := contract.Decode(e.Value, &value); err != nil {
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

// All returns the entries of all parts of a State, in no particular order.
func All(state db.State) []Entry { return encodeAll(state, false) }

// Exact is like All, except that a value keeps the bytes that are not UTF-8.
func Exact(state db.State) []Entry { return encodeAll(state, true) }

func encodeAll(state db.State, exact bool) (all []Entry) {
	if state.Len() == 0 {
		return nil
	}
	for kind, p := range partsOf(&state) {
		for _, e := range p.entries(exact) {
			e.Kind = kind
			all = append(all, e)
		}
	}
	return all
}

// AddTo decodes a stored entry into the map of the state that its Kind names.
func (e Entry) AddTo(state *db.State) error {
	p, known := partsOf(state)[e.Kind]
	if !known {
		return fmt.Errorf("the entry %q is of the unknown kind %q", e.Key, e.Kind)
	}
	return p.add(e)
}
