package backup

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// maxPartBytes limits one entry of records, which is held in memory.
const maxPartBytes = 1 << 30

// part is the content of one entry of records. It is written as JSON, as the stores write their records. JSON cannot hold
// a string that is not UTF-8, so an attempt, a job or a state that has one is written by package gob, in an entry of its own.
type part struct {
	Tasks   []*types.Task `json:"tasks,omitempty"`
	Jobs    []*types.Job  `json:"jobs,omitempty"`
	State   db.State      `json:"state,omitzero"`
	Records []record      `json:"records,omitempty"`
}

// record is a db.Record. Its key may hold any bytes.
type record struct {
	Collection db.Collection `json:"collection"`
	Key        []byte        `json:"key"`
	Value      []byte        `json:"value"`
	Time       time.Time     `json:"time,omitzero"`
}

func newPart(batch db.Batch, records []db.Record) part {
	p := part{Tasks: batch.Tasks, Jobs: batch.Jobs, State: batch.State}
	for _, r := range records {
		p.Records = append(p.Records, record{r.Collection, []byte(r.Key), r.Value, r.Time})
	}
	return p
}

// encode calls add with the content of one or more entries, and with the extension that names their encoding.
func (p part) encode(add func(extension string, data []byte) error) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	extension := ".json"
	// This escape is what encoding/json puts in place of an invalid byte. It writes the valid character unescaped.
	if bytes.Contains(data, []byte(`\ufffd`)) {
		if pieces := p.split(); len(pieces) > 1 {
			return encodeAll(pieces, add)
		}
		var exact bytes.Buffer
		if err := gob.NewEncoder(&exact).Encode(p); err != nil {
			return err
		}
		extension, data = ".gob", exact.Bytes()
	}
	if len(data) > maxPartBytes {
		return fmt.Errorf("a part of the store has %d bytes, and a backup can hold parts of at most %d", len(data), maxPartBytes)
	}
	return add(extension, data)
}

func encodeAll(parts []part, add func(string, []byte) error) error {
	for _, p := range parts {
		if err := p.encode(add); err != nil {
			return err
		}
	}
	return nil
}

// split returns one part for each attempt and each job, one for the state, and one for the records of collections.
func (p part) split() (pieces []part) {
	for i := range p.Tasks {
		pieces = append(pieces, part{Tasks: p.Tasks[i : i+1]})
	}
	for i := range p.Jobs {
		pieces = append(pieces, part{Jobs: p.Jobs[i : i+1]})
	}
	if p.State.Len() > 0 {
		pieces = append(pieces, part{State: p.State})
	}
	if len(p.Records) > 0 {
		pieces = append(pieces, part{Records: p.Records})
	}
	return pieces
}

func decodePart(extension string, data []byte) (_ db.Batch, records []db.Record, err error) {
	var p part
	if extension == ".gob" {
		err = gob.NewDecoder(bytes.NewReader(data)).Decode(&p)
	} else {
		err = json.Unmarshal(data, &p)
	}
	if err == nil && (slices.Contains(p.Tasks, nil) || slices.Contains(p.Jobs, nil)) {
		err = errors.New("an attempt or a job is null")
	}
	for _, r := range p.Records {
		decoded := db.Record{Collection: r.Collection, Key: string(r.Key), Value: r.Value, Time: r.Time}
		err = cmp.Or(err, decoded.Validate())
		records = append(records, decoded)
	}
	return db.Batch{Tasks: p.Tasks, Jobs: p.Jobs, State: p.State}, records, err
}
