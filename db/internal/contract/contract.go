// Package contract holds the parts of db.DB's contract that every store keeps in the same way.
package contract

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// RaiseVersions follows a write that succeeded.
func RaiseVersions(batch db.Batch) {
	for _, t := range batch.Tasks {
		t.Version++
	}
	for _, j := range batch.Jobs {
		j.Version++
	}
}

// IsOpenRequest reports whether JobQuery.OpenRequests selects a job.
func IsOpenRequest(j *types.Job) bool { return j.Kind != types.JobRegular && !j.Status.Done() }

// Decode reads a task or a job that encoding/json wrote, in half the time that it would take. A restart is mostly this.
func Decode[T any](text []byte, record *T) error {
	return json.Unmarshal(text, record, jsontext.AllowDuplicateNames(true))
}
