package teststore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/shard"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// All shards of a commit must divide the tests alike, or some tests would run twice and others never. The history keeps
// changing, so the first shard that starts at a commit pins a copy of the timings, and the others get the same one
// however much later they run. Many commits share a copy, because it is renewed only when the durations have drifted.

const (
	// timedRuns is how many recent runs of a test its timing is the mean of.
	timedRuns = 3
	// A copy is renewed if the timings have drifted by more than these shares. Noise alone can make fast tests drift
	// a little, and so the lower limit holds only for a copy that is older than timingsLife.
	freshDrift, oldDrift = 0.3, 0.1
	timingsLife          = time.Hour
)

// pin refers to a copy of a suite's timings. The JSON names are part of the stored format.
type pin struct {
	// Timings is the hash of the copy, and Parts the number of records that it is cut into.
	Timings string    `json:"timings"`
	Parts   int       `json:"parts"`
	Made    time.Time `json:"made"`
}

// latestPinKey is the key of a suite's newest pin.
func latestPinKey(t *types.Task) string { return nameHash(t.Repo) + nameHash(spec.SuiteOf(t.Name)) }

// pinKey is the key of the pin at an attempt's commit. Commits that share the suite's result share the pin too, because
// its shards may run at different ones of them.
func pinKey(t *types.Task) string { return latestPinKey(t) + nameHash(cmp.Or(t.StandsFor, t.Commit)) }

// ShardTimings returns the timings by which a shard divides its suite's tests, as a JSON list of shard.Timing.
// They are the same for all attempts at all shards of one commit. The attempt must not be stored as ended yet.
func (s *Store) ShardTimings(ctx context.Context, attempt *types.Task, shards int) ([]byte, error) {
	if s.unsupported != nil {
		return nil, s.unsupported
	}
	s.pinning.Lock()
	defer s.pinning.Unlock()
	p, content, err := s.readPinned(ctx, pinKey(attempt))
	keys := []string{pinKey(attempt)}
	if p == nil && err == nil {
		p, content, err = s.currentTimings(ctx, attempt, shards)
		keys = append(keys, latestPinKey(attempt))
	}
	if err != nil {
		return nil, err
	}
	return content, s.savePinned(ctx, keys, p, content, sharedUntil(attempt.Created))
}

// currentTimings returns the suite's newest copy, or a new one if that has drifted.
func (s *Store) currentTimings(ctx context.Context, attempt *types.Task, shards int) (*pin, []byte, error) {
	timings, err := s.recentTimings(ctx, attempt.Repo, spec.SuiteOf(attempt.Name), shards)
	if err != nil {
		return nil, nil, err
	}
	latest, content, err := s.readPinned(ctx, latestPinKey(attempt))
	if err != nil && !IsPermanent(err) {
		return nil, nil, err
	}
	var older []shard.Timing
	if err == nil && latest != nil && json.Unmarshal(content, &older) == nil {
		drift := shard.Drift(older, timings)
		if drift <= oldDrift || drift <= freshDrift && attempt.Created.Sub(latest.Made) < timingsLife {
			return latest, content, nil
		}
	}
	content, err = json.Marshal(timings)
	if len(content) > maxContentBytes {
		content = []byte("[]") // It could not be read back, so the shards are balanced by the number of names.
	}
	return &pin{Timings: hash(sha256.Sum256(content)).String(), Made: attempt.Created}, content, err
}

// recentTimings returns the mean duration of each test in the suite's latest whole runs, in order of name.
func (s *Store) recentTimings(ctx context.Context, repo types.Repo, suite types.TaskName, shards int) ([]shard.Timing, error) {
	// Some of the latest attempts are partial runs, or repeats of one shard, so more are listed than are needed.
	attempts, err := s.Attempts(ctx, Query{Repo: repo, Suite: suite, Limit: 50 + 2*timedRuns*shards})
	if err != nil {
		return nil, err
	}
	type sum struct {
		testresult.Test
		total time.Duration
		runs  int
	}
	sums, runsOfShard := map[types.TestName]*sum{}, map[types.TaskName]int{}
	for _, a := range attempts {
		if a.Partial || runsOfShard[a.Name] == timedRuns {
			continue
		}
		set, setErr := s.Set(ctx, a.Results)
		durations, durationsErr := s.Durations(ctx, a.ID)
		for _, err := range []error{setErr, durationsErr} {
			if err != nil && !IsPermanent(err) {
				return nil, err
			}
		}
		if errors.Join(setErr, durationsErr) != nil || len(durations) != set.Len() {
			continue
		}
		runsOfShard[a.Name]++
		for i, test := range set.All() {
			if sums[test.Name] == nil {
				sums[test.Name] = &sum{Test: test}
			}
			sums[test.Name].total += durations[i]
			sums[test.Name].runs++
		}
	}
	timings := make([]shard.Timing, 0, len(sums))
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		t := sums[name]
		timings = append(timings, shard.Timing{Name: name, Selector: t.Selector, File: t.File, Milliseconds: t.total.Milliseconds() / int64(t.runs)})
	}
	return timings, nil
}
