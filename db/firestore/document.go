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

// collectionID names one of our Firestore collections. Each has the prefix "scheduler_", because Firestore applies
// an index to every collection with the same ID in the database, including other programs' collections.
type collectionID string

const (
	tasksCollection   collectionID = "scheduler_tasks"
	jobsCollection    collectionID = "scheduler_jobs"
	stateCollection   collectionID = "scheduler_state"
	partsCollection   collectionID = "scheduler_parts"
	journalCollection collectionID = "scheduler_journal"
	leaseCollection   collectionID = "scheduler_lease"
	recordsCollection collectionID = "scheduler_records"
)

// A document holds up to 1 MiB. JSON that is longer than maxInlineBytes is stored in parts of partBytes. Both sizes
// leave room for the escaping and the base64 that a journal's page adds.
const (
	maxInlineBytes = 128 << 10
	partBytes      = 512 << 10
)

// document has the fields of all our documents but the root. Each kind sets only some of them. The JSON names are
// used in a journal's pages. Both sets of names are part of the stored format.
type document struct {
	// ID is the ID of an attempt or a job, or the key of an entry of the state.
	ID string `firestore:"id,omitempty" json:"id,omitempty"`
	// Kind is the part of the state that an entry belongs to.
	Kind db.Part `firestore:"kind,omitempty" json:"kind,omitempty"`
	// Version is the version of an attempt or a job.
	Version int64 `firestore:"version,omitempty" json:"version,omitempty"`
	// Record is the JSON of an attempt, a job, an entry or the lease's holder. It is empty if Parts is set.
	Record string `firestore:"record,omitempty" json:"record,omitempty"`
	// Parts is the number of documents in partsCollection over which a long Record is spread.
	Parts int `firestore:"parts,omitempty" json:"parts,omitempty"`
	// Data is the content of a part or of a journal's page, or the value of a db.Record.
	Data []byte `firestore:"data,omitempty" json:"data,omitempty"`

	// The remaining fields exist so that queries can select and sort by them.

	// Key is the collection and the key of a db.Record; see keyField.
	Key []byte `firestore:"key,omitempty" json:"key,omitempty"`
	// Created is when an attempt or a job was created, or the Time of a db.Record.
	Created time.Time `firestore:"created,omitempty" json:"created,omitzero"`
	// Place is a hash of the repository and the commit.
	Place string `firestore:"place,omitempty" json:"place,omitempty"`
	// Series is a hash of the repository and the task's name.
	Series   string `firestore:"series,omitempty" json:"series,omitempty"`
	ReuseKey string `firestore:"reuse_key,omitempty" json:"reuse_key,omitempty"`
	// Shard comes before Created in the indexes by time. Without it, every new document would go to the end of such
	// an index, and so to one server.
	Shard int `firestore:"shard,omitempty" json:"shard,omitempty"`
	// Open marks an unfinished attempt, or an unfinished job that is not regular.
	Open bool `firestore:"open,omitempty" json:"open,omitempty"`
}

// hashKey turns two strings into a key of fixed length and safe characters. Documents are named by such hashes,
// because our IDs rise with time and as names would send every write to one server.
func hashKey[A, B ~string](a A, b B) string {
	sum := sha256.Sum256([]byte(string(a) + "\x00" + string(b)))
	return hex.EncodeToString(sum[:16])
}

// shards is the number of values of Shard, which run from 1. A job that is not regular takes the negative of its
// value, so that such jobs can be selected without a further index.
const shards = 8

func shardOf[ID ~string](id ID) int { return 1 + int(sha256.Sum256([]byte(id))[0])%shards }

// shardValues returns every value of Shard with each of the signs, which are 1 or -1.
func shardValues(signs ...int) []int {
	var all []int
	for _, sign := range signs {
		for shard := range shards {
			all = append(all, sign*(shard+1))
		}
	}
	return all
}

// partName names one part of a long record, or one page of a journal.
func partName(owner string, index int) string { return hashKey(owner, strconv.Itoa(index)) }

// change is the write or the deletion of one document.
type change struct {
	Collection collectionID `json:"collection"`
	Name       string       `json:"name"`
	// To is the document's new content, or nil to delete it.
	To *document `json:"to"`
}

// size is an upper bound on the bytes that the change takes in JSON. There a character of an ID may take six bytes,
// a quote or a backslash of the Record takes two, and bytes are in base64. Key is counted four times, which also
// covers its entries in two indexes when the change is committed.
func (c change) size() int {
	const otherFields = 600
	if c.To == nil {
		return otherFields
	}
	return otherFields + 6*len(c.To.ID) + 2*len(c.To.Record) + len(c.To.Data)*4/3 + 4*len(c.To.Key)
}

// changesOf returns the changes to documents that store a batch.
func changesOf(batch db.Batch) (all []change, err error) {
	for _, t := range batch.Tasks {
		record, err := json.Marshal(t)
		if err != nil {
			return nil, fmt.Errorf("task %s: %w", t.ID, err)
		}
		all = appendJSONDocument(all, tasksCollection, hashKey(tasksCollection, t.ID), record, &document{
			ID: string(t.ID), Version: t.Version + 1, Created: t.Created.Truncate(time.Microsecond), Shard: shardOf(t.ID),
			Place: hashKey(t.Repo, t.Commit), Series: hashKey(t.Repo, t.Name), ReuseKey: string(t.ReuseKey), Open: !t.Status.Done(),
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
		all = appendJSONDocument(all, jobsCollection, hashKey(jobsCollection, j.ID), record, &document{
			ID: string(j.ID), Version: j.Version + 1, Created: j.Created.Truncate(time.Microsecond), Shard: shard,
			Place: hashKey(j.Repo, j.Commit), Open: contract.IsOpenRequest(j),
		})
	}
	for _, id := range batch.DeleteTasks {
		all = append(all, change{Collection: tasksCollection, Name: hashKey(tasksCollection, id)})
	}
	for _, id := range batch.DeleteJobs {
		all = append(all, change{Collection: jobsCollection, Name: hashKey(jobsCollection, id)})
	}
	for _, e := range entry.All(batch.State) {
		name := hashKey(e.Kind, e.Key)
		if e.Value == nil {
			all = append(all, change{Collection: stateCollection, Name: name})
		} else {
			all = appendJSONDocument(all, stateCollection, name, e.Value, &document{ID: e.Key, Kind: e.Kind})
		}
	}
	return all, nil
}

// appendJSONDocument appends the change that writes d with its JSON, and the changes for its parts if the JSON is long.
func appendJSONDocument(all []change, in collectionID, name string, record []byte, d *document) []change {
	all = append(all, change{in, name, d})
	if len(record) <= maxInlineBytes {
		d.Record = string(record)
		return all
	}
	for data := range slices.Chunk(record, partBytes) {
		all = append(all, change{partsCollection, partName(name, d.Parts), &document{Data: data}})
		d.Parts++
	}
	return all
}

// split cuts changes into consecutive groups, each of at most maxChanges changes and maxBytes bytes. A single change
// that is larger than maxBytes forms a group of its own. There is always at least one group.
func split(changes []change, maxBytes int) (groups [][]change) {
	start, size := 0, 0
	for i, c := range changes {
		if i > start && (size+c.size() > maxBytes || i-start == maxChanges) {
			groups = append(groups, changes[start:i])
			start, size = i, 0
		}
		size += c.size()
	}
	return append(groups, changes[start:])
}
