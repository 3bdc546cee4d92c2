// Package contract implements the rules of package db that do not depend on the kind of store, so that all of our
// stores follow them in the same way.
package contract

import (
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// RaiseVersions raises the Version of each attempt and job in a batch. Call it after the batch has been stored.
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
