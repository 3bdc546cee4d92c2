// Package storecopy copies all records from one store to another, of any kind.
package storecopy

import (
	"context"
	"errors"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// Counts is what was copied.
type Counts struct {
	Tasks     int `json:"tasks"`
	Jobs      int `json:"jobs"`
	SkipRules int `json:"skip_rules"`
}

// CheckWhole refuses a store that holds only a part of a copy.
func CheckWhole(ctx context.Context, store db.DB) error {
	state, err := store.State(ctx, db.Marks)
	if source := state.Marks[db.UnfinishedCopy]; source != "" {
		return fmt.Errorf(`the store holds an unfinished copy of %s; run the same "scheduler store copy" again`, source)
	}
	return err
}

// IsEmpty reports whether a store holds nothing at all.
func IsEmpty(ctx context.Context, store db.DB) (bool, error) {
	found := errors.New("a record")
	err := store.Export(ctx, func(batch db.Batch) error {
		if batch.Empty() {
			return nil
		}
		return found
	})
	if errors.Is(err, found) {
		return false, nil
	}
	return err == nil, err
}

// Copy copies a store, as it was at one moment, to an empty one. The copy is
// marked with the source's name until it is whole, and only the same call goes on with it.
func Copy(ctx context.Context, from db.DB, name string, to db.DB) (counts Counts, err error) {
	if err := CheckWhole(ctx, from); err != nil {
		return counts, fmt.Errorf("%s: %w", name, err)
	}
	earlier, err := begin(ctx, name, to)
	if err != nil {
		return counts, err
	}
	err = from.Export(ctx, func(batch db.Batch) error {
		for _, t := range batch.Tasks {
			t.Version = earlier.tasks[t.ID]
			delete(earlier.tasks, t.ID)
		}
		for _, j := range batch.Jobs {
			j.Version = earlier.jobs[j.ID]
			delete(earlier.jobs, j.ID)
		}
		counts = Counts{counts.Tasks + len(batch.Tasks), counts.Jobs + len(batch.Jobs), counts.SkipRules + len(batch.State.SkipRules)}
		return to.Write(ctx, batch)
	})
	if err != nil {
		return counts, err
	}
	if len(earlier.tasks)+len(earlier.jobs) > 0 {
		return counts, fmt.Errorf("the unfinished copy has records that %s no longer has; copy to an empty store", name)
	}
	return counts, to.Write(ctx, db.Batch{State: db.State{Marks: map[db.Mark]string{db.UnfinishedCopy: ""}}})
}

// versions are those of the records that an unfinished copy has left.
type versions struct {
	tasks map[types.TaskID]int64
	jobs  map[types.JobID]int64
}

// begin marks the destination, and clears what an unfinished copy left of its state.
func begin(ctx context.Context, name string, to db.DB) (versions, error) {
	earlier := versions{map[types.TaskID]int64{}, map[types.JobID]int64{}}
	state, err := to.State(ctx)
	if err != nil {
		return earlier, err
	}
	switch source := state.Marks[db.UnfinishedCopy]; source {
	case "":
		var empty bool
		if empty, err = IsEmpty(ctx, to); err == nil && !empty {
			err = errors.New("the destination is not empty, and nothing is ever overwritten; name a new file, folder or instance")
		}
	case name:
		err = to.Export(ctx, func(batch db.Batch) error {
			for _, t := range batch.Tasks {
				earlier.tasks[t.ID] = t.Version
			}
			for _, j := range batch.Jobs {
				earlier.jobs[j.ID] = j.Version
			}
			return nil
		})
	default:
		err = fmt.Errorf("the destination holds an unfinished copy of another store, %s", source)
	}
	if err != nil {
		return earlier, err
	}
	return earlier, to.Write(ctx, db.Batch{State: db.State{
		SkipRules: deleted(state.SkipRules), Streaks: deleted(state.Streaks), Sizes: deleted(state.Sizes), Histories: deleted(state.Histories),
		Tokens: deleted(state.Tokens), Pauses: deleted(state.Pauses), Clocks: deleted(state.Clocks),
		Changes: deleted(state.Changes), Notices: deleted(state.Notices), Told: deleted(state.Told),
		Marks: map[db.Mark]string{db.UnfinishedCopy: name},
	}})
}

// deleted returns the same keys with zero values, which a write deletes.
func deleted[M ~map[K]V, K comparable, V any](entries M) M {
	zeros := M{}
	for key := range entries {
		zeros[key] = *new(V)
	}
	return zeros
}
