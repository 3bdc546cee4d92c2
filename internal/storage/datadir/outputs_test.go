package datadir

import (
	"os"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

func TestCopiesOfOutputsAreSweptWithTheLogs(t *testing.T) {
	d := assert.Must(Open(t.Context(), t.TempDir()))
	defer d.Close()
	gittest.WriteFiles(t, d.OutputsCopy("old"), gittest.Files{"shots/a.png": "old"})
	gittest.WriteFiles(t, d.OutputsCopy("new"), gittest.Files{"shots/a.png": "new"})
	if err := os.Chtimes(d.OutputsCopy("old"), time.Time{}, time.Now().Add(-48*time.Hour)); err != nil {
		t.Fatal(err)
	}
	assert.Must(retention.Sweep(t.Context(), retention.Limit{Age: 24 * time.Hour, Size: 1 << 30}, time.Now(), d.LogFiles()))
	assert.Equal(t, "what is left", gittest.ReadFiles(t, d.Logs()), gittest.Files{"outputs/new/shots/a.png": "new"})
}
