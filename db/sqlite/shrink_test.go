package sqlite

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// sweptStore returns a store that has had 8 MB of attempts, of which 10 are left. If start is not nil, it is the
// content that the file starts with.
func sweptStore(t *testing.T, dir string, start []byte) *store {
	path := filepath.Join(dir, "store.db")
	assert.Equal(t, "writing the file", os.WriteFile(path, start, 0o600), nil)
	s := assert.Must(Open(t.Context(), path)).(*store)
	t.Cleanup(func() { _ = s.Close() })
	var added, deleted db.Batch
	for i := range 200 {
		task := &types.Task{ID: types.TaskID(fmt.Sprint(i)), Reports: []string{strings.Repeat("x", 40_000)}}
		added.Tasks = append(added.Tasks, task)
		if i%20 != 19 {
			deleted.DeleteTasks = append(deleted.DeleteTasks, task.ID)
		}
	}
	assert.Equal(t, "writing", errors.Join(s.Write(t.Context(), added), s.Write(t.Context(), deleted)), nil)
	return s
}

// firstReleaseFile returns an empty store as the first release made it, without auto_vacuum.
func firstReleaseFile(t *testing.T) []byte {
	path := filepath.Join(t.TempDir(), "old.db")
	old := assert.Must(sql.Open("sqlite", path))
	assert.Must(old.Exec(fmt.Sprintf("PRAGMA journal_mode = WAL; %s PRAGMA application_id = %d; PRAGMA user_version = 1", migrations[0], applicationID)))
	assert.Equal(t, "closing", old.Close(), nil)
	return assert.Must(os.ReadFile(path))
}

func bytesOnDisk(s *store) int64 {
	return assert.Must(os.Stat(s.path)).Size() + assert.Must(os.Stat(s.path+"-wal")).Size()
}

func pragma(t *testing.T, s *store, name string) (value string) {
	assert.Equal(t, name, s.writer.QueryRow("PRAGMA "+name).Scan(&value), nil)
	return value
}

func TestShrinkGivesSpaceBackAndLosesNothing(t *testing.T) {
	for name, start := range map[string][]byte{"a new file": nil, "a file of the first release": firstReleaseFile(t)} {
		t.Run(name, func(t *testing.T) {
			s := sweptStore(t, t.TempDir(), start)
			assert.Equal(t, "shrinks in steps from the start", pragma(t, s, "auto_vacuum") == "2", start == nil)
			before := assert.Must(s.Tasks(t.Context(), db.TaskQuery{}))
			assert.Equal(t, "large before", bytesOnDisk(s) > 8e6, true)
			assert.Equal(t, "needs Compact", assert.Must(s.Shrink(t.Context())), false)
			assert.Equal(t, "small after", bytesOnDisk(s) < 6e5, true)
			assert.Equal(t, "attempts", assert.Must(s.Tasks(t.Context(), db.TaskQuery{})), before)
			assert.Equal(t, "a later write", s.Write(t.Context(), db.Batch{Tasks: before}), nil)
			for name, want := range map[string]string{"user_version": "1", "auto_vacuum": "2", "integrity_check": "ok", "busy_timeout": "10000", "journal_mode": "wal"} {
				assert.Equal(t, name, pragma(t, s, name), want)
			}
		})
	}
}

func TestShrinkNeitherWaitsForAnExportNorDisturbsIt(t *testing.T) {
	s := sweptStore(t, t.TempDir(), nil)
	exported := 0
	err := s.Export(t.Context(), func(batch db.Batch) error {
		exported += len(batch.Tasks)
		_, err := s.Shrink(t.Context())
		return err
	})
	assert.Equal(t, "the export", err, nil)
	assert.Equal(t, "attempts", exported, 10)
	assert.Must(s.Shrink(t.Context()))
	assert.Equal(t, "small after", bytesOnDisk(s) < 6e5, true)
}

func TestALargeFileOfTheFirstReleaseIsLeftToCompact(t *testing.T) {
	s := sweptStore(t, t.TempDir(), firstReleaseFile(t))
	assert.Must(s.writer.Exec(`CREATE TABLE ballast AS SELECT zeroblob(42000000) AS data UNION ALL SELECT zeroblob(6000000); DELETE FROM ballast WHERE rowid = 2`))
	assert.Equal(t, "needs Compact", assert.Must(s.Shrink(t.Context())), true)
	assert.Must(s.writer.Exec(`DROP TABLE ballast`))
	assert.Equal(t, "compacting", s.Compact(t.Context()), nil)
	assert.Equal(t, "small after", bytesOnDisk(s) < 6e5, true)
	assert.Equal(t, "auto_vacuum", pragma(t, s, "auto_vacuum"), "2")
}

func TestShrinkRefusesAFileThatWasMoved(t *testing.T) {
	s := sweptStore(t, t.TempDir(), nil)
	assert.Equal(t, "moving", os.Rename(s.path, s.path+".moved"), nil)
	_, err := s.Shrink(t.Context())
	assert.Equal(t, "the error", errors.Is(err, errFileLost), true)
}
