package persist

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestOtherRunsDoNotHideTheDeploymentsThatMatter(t *testing.T) {
	ctx, records := t.Context(), assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
	defer records.Close()
	// There are 200 deployments for branches, and then 30 for tags.
	var batch db.Batch
	for i := range 230 {
		key := types.TaskKey{RepoState: types.RepoState{Repo: "r"}, Name: "deploy"}
		batch.Tasks = append(batch.Tasks, &types.Task{ID: types.TaskID(fmt.Sprint(i)), TaskKey: key, Created: time.Unix(int64(i), 0), ForTag: i >= 200})
	}
	assert.Equal(t, "writing", records.Write(ctx, batch), nil)
	store := NewStore(records, slog.New(slog.DiscardHandler))
	for since, oldestWanted := range map[time.Time]int64{{}: 200 - RecentRuns, time.Unix(100, 0): 100} {
		runs := assert.Must(store.RecentRuns(ctx, "r", "deploy", since))
		assert.Equal(t, "the newest", runs[0].ID, "199")
		oldest := runs[len(runs)-1].Created.Unix()
		assert.Equal(t, fmt.Sprint("it has read far enough, but not all: ", oldest), oldest <= oldestWanted && oldest > 0, true)
	}
}
