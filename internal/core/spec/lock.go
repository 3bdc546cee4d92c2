package spec

import "github.com/scheduler/scheduler/types"

// limitTimeWithLock holds an untrusted try job's attempt to its pool's time limits, if it has a lock. Its tasks file is
// a stranger's, who could otherwise keep the lock from a deployment for as long as they liked.
func limitTimeWithLock(r *types.TaskRequest, attempt *types.Task, pool Limits) {
	if attempt.Lock == "" || !attempt.Patch.Untrusted {
		return
	}
	if pool.Timeout > 0 {
		r.Timeout = min(r.Timeout, pool.Timeout)
	}
	if pool.Expiration > 0 {
		r.Expiration = min(r.Expiration, pool.Expiration)
	}
}
