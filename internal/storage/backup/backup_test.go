package backup

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/storage/storecopy"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func newStore(t *testing.T) db.CollectionStore {
	store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
	t.Cleanup(func() { assert.Equal(t, "closing", store.Close(), nil) })
	return assert.Must(db.Collections(store))
}

var written = time.Unix(1e9, 0).UTC()

// backedUp returns a store, the logs that a restore should bring back, and an archive of both.
func backedUp(t *testing.T) (store db.CollectionStore, restored gittest.Files, file string) {
	store = newStore(t)
	batch := db.Batch{
		Tasks: []*types.Task{{ID: "done", TaskResult: types.TaskResult{Status: types.TaskSuccess}}, {ID: "busy", TaskResult: types.TaskResult{Status: types.TaskRunning}}},
		Jobs:  []*types.Job{{ID: "job"}},
		State: db.State{SkipRules: map[string]*types.SkipRule{"rule": {Name: "rule"}}, Streaks: types.Streaks{"kind": 3}},
	}
	assert.Equal(t, "writing", store.WriteRecords(t.Context(), batch, []db.Record{{Collection: "c", Key: "\xff\x00", Value: []byte{0xfe}, Time: written}}), nil)
	logs := t.TempDir()
	restored = gittest.Files{"ne/done.log": strings.Repeat("long\n", maxSmallFile/4), "ne/done.result": "{}", "sy/busy.log": "so far", "machines/m": "{}"}
	gittest.WriteFiles(t, logs, restored)
	gittest.WriteFiles(t, logs, gittest.Files{"sy/busy.result": "ended meanwhile", "running/busy": "{}", "outputs/done/file": ""})
	assert.Equal(t, "preparing", errors.Join(os.Symlink("done.log", filepath.Join(logs, "ne/link")), os.Chtimes(filepath.Join(logs, "ne/done.log"), written, written)), nil)
	file = filepath.Join(t.TempDir(), "backup")
	assert.Must(Create(t.Context(), file, store, Folder(logs)))
	return store, restored, file
}

func contents(t *testing.T, store db.DB) (all []part) {
	assert.Equal(t, "exporting", storecopy.Export(t.Context(), store, func(batch db.Batch, records []db.Record) error {
		for _, task := range batch.Tasks {
			task.Version = 0
		}
		for _, job := range batch.Jobs {
			job.Version = 0
		}
		all = append(all, newPart(batch, records))
		return nil
	}), nil)
	return all
}

// fullDisk is a folder that fails after it has been filled.
type fullDisk struct{ Folder }

func (f fullDisk) Fill(ctx context.Context, source func(LogVisitor) error) error {
	return errors.Join(f.Folder.Fill(ctx, source), errors.New("no space left"))
}

func TestARestoreBringsEverythingBackEvenAfterAnInterruption(t *testing.T) {
	from, wantLogs, file := backedUp(t)
	assert.Equal(t, "mode", assert.Must(os.Stat(file)).Mode(), 0o600)
	archive := assert.Must(Open(t.Context(), file))
	defer archive.Close()
	assert.Equal(t, "counts", archive.Summary.Counts, storecopy.Counts{Tasks: 2, Jobs: 1, SkipRules: 1, CollectionRecords: 1})
	assert.Equal(t, "unfinished", archive.Summary.Unfinished, 1)

	to, logs := newStore(t), filepath.Join(t.TempDir(), "logs")
	assert.Error(t, "a full disk", archive.Restore(t.Context(), to, fullDisk{Folder(logs)}), "no space left")
	assert.Error(t, "starting on half of it", storecopy.CheckComplete(t.Context(), to), `run the same "scheduler restore" again`)
	_, err := Create(t.Context(), file, to, Folder(logs))
	assert.Error(t, "a backup of half of it", err, "unfinished")
	assert.Equal(t, "the second try", archive.Restore(t.Context(), to, Folder(logs)), nil)
	assert.Equal(t, "records", contents(t, to), contents(t, from))
	assert.Equal(t, "logs", gittest.ReadFiles(t, logs), wantLogs)
	assert.Equal(t, "a log's time", assert.Must(os.Stat(filepath.Join(logs, "ne/done.log"))).ModTime().UTC(), written)

	assert.Error(t, "a used store", archive.Restore(t.Context(), to, Folder(t.TempDir())), "not empty")
	assert.Error(t, "a used folder", archive.Restore(t.Context(), newStore(t), Folder(logs)), "already has logs")
}

func TestARestoreLeavesOutTheCollectionsThatItIsToldTo(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	from, to := assert.Must(sqlite.Open(ctx, filepath.Join(dir, "from.db"))), assert.Must(sqlite.Open(ctx, filepath.Join(dir, "to.db")))
	defer from.Close()
	defer to.Close()
	records := []db.Record{{Collection: "kept", Key: "k"}, {Collection: "omitted", Key: "k"}}
	salt := db.Batch{State: db.State{Marks: map[db.Mark]string{db.SessionSalt: "secret"}}}
	assert.Equal(t, "writing", from.(db.CollectionStore).WriteRecords(ctx, salt, records), nil)
	assert.Must(Create(ctx, filepath.Join(dir, "archive"), from, Folder(t.TempDir())))
	archive := assert.Must(Open(ctx, filepath.Join(dir, "archive")))
	defer archive.Close()
	assert.Equal(t, "restoring", archive.Restore(ctx, to, Folder(t.TempDir()), "omitted"), nil)
	for collection, want := range map[db.Collection]int{"kept": 1, "omitted": 0} {
		assert.Equal(t, string(collection), len(assert.Must(to.(db.CollectionStore).GetRecords(ctx, collection, "k"))), want)
	}
	assert.Equal(t, "the key of the cookies", assert.Must(to.State(ctx)).Marks[db.SessionSalt], "")
}

func TestABackupReplacesOnlyABackupAndOnlyWhenItIsComplete(t *testing.T) {
	store, _, file := backedUp(t)
	dir := filepath.Dir(file)
	gittest.WriteFiles(t, dir, gittest.Files{"notes": "mine"})
	before := gittest.ReadFiles(t, dir)
	_, err := Create(t.Context(), filepath.Join(dir, "notes"), store, Folder(t.TempDir()))
	assert.Error(t, "another file", err, "is not a backup")
	_, err = Create(t.Context(), file, store, Folder(filepath.Join(dir, "notes")))
	assert.Error(t, "logs that cannot be read", err, "not a directory")
	assert.Equal(t, "the folder", gittest.ReadFiles(t, dir), before)
	assert.Equal(t, "log files of a new backup", assert.Must(Create(t.Context(), file, store, Folder(t.TempDir()))).LogFiles, 0)
}

func TestTextThatIsNotUTF8IsKept(t *testing.T) {
	tasks := []*types.Task{{ID: "plain"}, {ID: "odd", Reports: []string{"a\xff\x00b"}}}
	var got []*types.Task
	err := part{Tasks: tasks}.encode(func(extension string, data []byte) error {
		batch, _, err := decodePart(extension, data)
		got = append(got, batch.Tasks...)
		return err
	})
	assert.Equal(t, "encoding", err, nil)
	assert.Equal(t, "attempts", got, tasks)
}

// handMade returns an archive of a format with some empty entries.
func handMade(t *testing.T, version int, entries ...tar.Header) []byte {
	var out bytes.Buffer
	compressor := assert.Must(zstd.NewWriter(&out))
	w := &writer{archive: tar.NewWriter(compressor)}
	err := addJSON(w, headerEntry, header{Format: version})
	for _, entry := range entries {
		err = errors.Join(err, w.archive.WriteHeader(&entry))
	}
	assert.Equal(t, "writing", errors.Join(err, addJSON(w, summaryEntry, Summary{}), w.archive.Close(), compressor.Close()), nil)
	return out.Bytes()
}

func TestABadArchiveIsRefused(t *testing.T) {
	_, _, file := backedUp(t)
	whole := assert.Must(os.ReadFile(file))
	refused := func(what string, data []byte, want string) {
		t.Helper()
		assert.Equal(t, "writing", os.WriteFile(file, data, 0o600), nil)
		_, err := Open(t.Context(), file)
		assert.Error(t, what, err, want)
	}
	refused("an empty file", nil, "not an archive")
	refused("another file", []byte("SQLite format 3\x00"), "not an archive")
	refused("a newer format", handMade(t, format+1), "newer version")
	refused("a wrong summary", handMade(t, format, tar.Header{Name: "logs/a"}), "what its summary lists")
	for _, name := range []string{"logs/../a", "logs//a", "/logs/a", `logs/..\a`, "scheduler.db"} {
		refused(name, handMade(t, format, tar.Header{Name: name}), "does not belong")
	}
	for _, kind := range []byte{tar.TypeSymlink, tar.TypeLink} {
		refused("a link", handMade(t, format, tar.Header{Name: "logs/a", Typeflag: kind, Linkname: "../b"}), "not a plain file")
	}
	for _, at := range []int{20, len(whole) / 2, len(whole) - 5, len(whole) - 4, len(whole) - 1} {
		refused(fmt.Sprint("cut at ", at), whole[:at], "cut off")
		flipped := slices.Clone(whole)
		flipped[at] ^= 0x55
		refused(fmt.Sprint("changed at ", at), flipped, "damaged")
	}
}
