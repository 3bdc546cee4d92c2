package firestore

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
	"github.com/scheduler/scheduler/db/internal/entry"
	"github.com/scheduler/scheduler/types"
)

// collection is an ID of our own, since indexes belong to every collection with the same one.
type collection string

const (
	tasks    collection = "scheduler_tasks"
	jobs     collection = "scheduler_jobs"
	state    collection = "scheduler_state"
	parts    collection = "scheduler_parts"
	journals collection = "scheduler_journal"
	leases   collection = "scheduler_lease"
)

// A document holds up to 1 MiB. These sizes fit in one even within a journal, whose JSON swells them.
const (
	largestInline = 128 << 10
	partBytes     = 512 << 10
)

// document is a record, or a part of one. The JSON names are for journals.
type document struct {
	// ID is the record's own. Kind is set for an entry of the state, whose key it then is.
	ID      string  `firestore:"id,omitempty" json:"id,omitempty"`
	Kind    db.Part `firestore:"kind,omitempty" json:"kind,omitempty"`
	Version int64   `firestore:"version,omitempty" json:"version,omitempty"`
	// Record is JSON. If that is too long, it is in so many Parts, each the Data of another document.
	Record string `firestore:"record,omitempty" json:"record,omitempty"`
	Parts  int    `firestore:"parts,omitempty" json:"parts,omitempty"`
	Data   []byte `firestore:"data,omitempty" json:"data,omitempty"`

	// These repeat what queries select by. Place stands for the repository and
	// the commit, and Series for the repository and the task's name.
	Created  time.Time `firestore:"created,omitempty" json:"created,omitzero"`
	Place    string    `firestore:"place,omitempty" json:"place,omitempty"`
	Series   string    `firestore:"series,omitempty" json:"series,omitempty"`
	ReuseKey string    `firestore:"reuse_key,omitempty" json:"reuse_key,omitempty"`
	// Shard spreads the index by time, whose end takes every write, over several servers.
	Shard int `firestore:"shard,omitempty" json:"shard,omitempty"`
	// Open marks an unfinished task, or an unfinished job that is not regular.
	Open bool `firestore:"open,omitempty" json:"open,omitempty"`
}

// scatter makes a key of fixed size and safe characters from any texts. Our IDs
// rise with time, and as the names of documents would send every write to one server.
func scatter[A, B ~string](a A, b B) string {
	sum := sha256.Sum256([]byte(string(a) + "\x00" + string(b)))
	return hex.EncodeToString(sum[:16])
}

// shards is how many values Shard takes, from 1. Jobs that are not regular take their negatives, to be found apart.
const shards = 8

func shardOf[ID ~string](id ID) int { return 1 + int(sha256.Sum256([]byte(id))[0])%shards }

func partName(owner string, index int) string { return scatter(owner, strconv.Itoa(index)) }

// change is what becomes of one document.
type change struct {
	Collection collection `json:"collection"`
	Name       string     `json:"name"`
	// To is nil to delete it.
	To *document `json:"to"`
}

// size is at least what the change takes in JSON, where a quote or a backslash takes two bytes.
func (c change) size() int {
	const allElse = 600
	if c.To == nil {
		return allElse
	}
	return allElse + 6*len(c.To.ID) + 2*len(c.To.Record) + len(c.To.Data)*4/3
}

func changesOf(batch db.Batch) (all []change, err error) {
	for _, t := range batch.Tasks {
		record, err := json.Marshal(t)
		if err != nil {
			return nil, fmt.Errorf("task %s: %w", t.ID, err)
		}
		all = appendRecord(all, tasks, scatter(tasks, t.ID), record, &document{
			ID: string(t.ID), Version: t.Version + 1, Created: t.Created.Truncate(time.Microsecond), Shard: shardOf(t.ID),
			Place: scatter(t.Repo, t.Commit), Series: scatter(t.Repo, t.Name), ReuseKey: string(t.ReuseKey), Open: !t.Status.Done(),
		})
	}
	for _, j := range batch.Jobs {
		record, err := json.Marshal(j)
		if err != nil {
			return nil, fmt.Errorf("job %s: %w", j.ID, err)
		}
		shard := shardOf(j.ID)
		if j.Kind != types.JobRegular {
			shard = -shard
		}
		all = appendRecord(all, jobs, scatter(jobs, j.ID), record, &document{
			ID: string(j.ID), Version: j.Version + 1, Created: j.Created.Truncate(time.Microsecond), Shard: shard,
			Place: scatter(j.Repo, j.Commit), Open: contract.IsOpenRequest(j),
		})
	}
	for _, id := range batch.DeleteTasks {
		all = append(all, change{Collection: tasks, Name: scatter(tasks, id)})
	}
	for _, id := range batch.DeleteJobs {
		all = append(all, change{Collection: jobs, Name: scatter(jobs, id)})
	}
	for _, e := range entry.All(batch.State) {
		if name := scatter(e.Kind, e.Key); e.Value == nil {
			all = append(all, change{Collection: state, Name: name})
		} else {
			all = appendRecord(all, state, name, e.Value, &document{ID: e.Key, Kind: e.Kind})
		}
	}
	return all, nil
}

func appendRecord(all []change, in collection, name string, record []byte, d *document) []change {
	all = append(all, change{in, name, d})
	if len(record) <= largestInline {
		d.Record = string(record)
		return all
	}
	for data := range slices.Chunk(record, partBytes) {
		all = append(all, change{parts, partName(name, d.Parts), &document{Data: data}})
		d.Parts++
	}
	return all
}

// split cuts changes into runs of at most so many bytes, and of maxChanges.
func split(changes []change, maxBytes int) (runs [][]change) {
	start, size := 0, 0
	for i, c := range changes {
		if size += c.size(); i > start && (size > maxBytes || i-start == maxChanges) {
			runs, start, size = append(runs, changes[start:i]), i, c.size()
		}
	}
	return append(runs, changes[start:])
}
