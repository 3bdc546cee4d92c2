package postgres

import (
	"fmt"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/postgrestest"
	"github.com/scheduler/scheduler/types"
)

// BenchmarkSearches makes the queries behind the pages' searches, among a million attempts.
func BenchmarkSearches(b *testing.B) {
	s := mustOpen(b, Options{URL: postgrestest.Start(b).URL})
	fillWithHistory(b, s, 1_000_000)
	middle := db.Before(time.Unix(1_700_500_000, 0))
	for name, query := range map[string]db.TaskQuery{
		"newest":       {Repo: "repo", Newest: 100},
		"a later page": {Repo: "repo", Newest: 100, Before: middle},
		"by name":      {Repo: "repo", Name: "task-7", Newest: 100},
		"no such name": {Repo: "repo", Name: "absent", Newest: 100},
		"by commit":    {Repo: "repo", Commits: []types.CommitID{types.CommitID(fmt.Sprintf("%040d", 17))}, Newest: 100},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				assert.Equal(b, "found", len(assert.Must(s.Tasks(b.Context(), query))) == 100, query.Name != "absent")
			}
		})
	}
}
