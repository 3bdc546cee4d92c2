// Package backup writes the records of a store and the logs of its tasks to one archive, and restores them from it.
//
// An archive is a tar file, compressed with Zstandard, whose checksum covers all of it. Its entries are in this order:
//
//	scheduler-backup.json   the version of the format, and when the backup began
//	records/N.json          a part of the store; see records.go
//	logs/NAME               a file of the logs
//	summary.json            how much came before it, which also shows that nothing is missing
//
// The records are those of one moment. The logs are read after them, so each attempt that has ended in the records has
// its whole log.
package backup

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/storage/storecopy"
	"github.com/scheduler/scheduler/types"
)

const (
	// format is the version of the archive's layout and encodings.
	format = 1

	headerEntry   = "scheduler-backup.json"
	recordsPrefix = "records/"
	logsPrefix    = "logs/"
	summaryEntry  = "summary.json"
)

// header is the first entry. Every later format must keep its name and the field Format.
type header struct {
	Format int `json:"format"`
	// ID tells one backup from another, so that an interrupted restore is continued only from the same one.
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
}

// Summary says what an archive holds. It is the JSON that "scheduler backup" and "scheduler restore" print.
type Summary struct {
	// Created is when the backup began.
	Created time.Time `json:"created"`
	storecopy.Counts
	// Unfinished counts the attempts that were pending or running.
	Unfinished int   `json:"unfinished_tasks"`
	LogFiles   int   `json:"log_files"`
	LogBytes   int64 `json:"log_bytes"`
}

func (s *Summary) addRecords(batch db.Batch, records []db.Record) {
	s.Add(batch, records)
	for _, t := range batch.Tasks {
		if !t.Status.Done() {
			s.Unfinished++
		}
	}
}

func (s *Summary) addLog(file LogFile) {
	s.LogFiles++
	s.LogBytes += file.Size
}

// Create writes an archive of a store, which may be in use, and of its logs. The file is readable only by its owner,
// and gets its name only once it is complete and durable. It replaces an earlier backup, but no other file.
func Create(ctx context.Context, file string, store db.DB, logs Logs) (Summary, error) {
	if err := errors.Join(checkReplaceable(file), storecopy.CheckComplete(ctx, store)); err != nil {
		return Summary{}, err
	}
	temporary, err := os.CreateTemp(filepath.Dir(file), filepath.Base(file)+".*.partial")
	if err != nil {
		return Summary{}, err
	}
	summary, err := write(ctx, temporary, store, logs)
	if err == nil {
		err = temporary.Sync()
	}
	err = cmp.Or(err, temporary.Close())
	if err == nil {
		err = os.Rename(temporary.Name(), file)
	}
	if err != nil {
		return Summary{}, errors.Join(err, os.Remove(temporary.Name()))
	}
	syncFolder(filepath.Dir(file))
	return summary, nil
}

func checkReplaceable(file string) error {
	info, err := os.Lstat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || !isBackup(file) {
		return errors.New("it exists and is not a backup, so it is not replaced; name a new file")
	}
	return nil
}

// syncFolder makes the names in a folder durable, on the systems that can do that.
func syncFolder(name string) {
	if folder, err := os.Open(name); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}

// writer adds entries to an archive.
type writer struct {
	archive *tar.Writer
	summary Summary
	// parts counts the entries of records so far.
	parts int
	// unfinished holds the attempts that have not ended in the records.
	unfinished map[types.TaskID]bool
}

func write(ctx context.Context, to io.Writer, store db.DB, logs Logs) (Summary, error) {
	compressor, err := zstd.NewWriter(to, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(true))
	if err != nil {
		return Summary{}, err
	}
	w := &writer{archive: tar.NewWriter(compressor), unfinished: map[types.TaskID]bool{}}
	w.summary.Created = time.Now().UTC().Truncate(time.Second)
	err = addJSON(w, headerEntry, header{Format: format, ID: db.NewKey(), Created: w.summary.Created})
	if err == nil {
		err = storecopy.Export(ctx, store, w.addRecords)
	}
	if err == nil {
		err = logs.Each(ctx, w.addLog)
	}
	if err == nil {
		err = addJSON(w, summaryEntry, w.summary)
	}
	return w.summary, cmp.Or(err, w.archive.Close(), compressor.Close())
}

func (w *writer) addRecords(batch db.Batch, records []db.Record) error {
	// With this value, whoever has the archive could read the tokens in people's cookies. A service makes a new one.
	delete(batch.State.Marks, db.SessionSalt)
	w.summary.addRecords(batch, records)
	for _, t := range batch.Tasks {
		if !t.Status.Done() {
			w.unfinished[t.ID] = true
		}
	}
	return newPart(batch, records).encode(func(extension string, data []byte) error {
		w.parts++
		return w.addBytes(fmt.Sprintf("%s%08d%s", recordsPrefix, w.parts, extension), data)
	})
}

func (w *writer) addLog(file LogFile, content io.Reader) error {
	// An attempt that ends during the backup leaves a result beside its log. The archive may have only the start of that
	// log, and has none of the outputs by which the result is judged. Without the file, the attempt counts as interrupted.
	if id, isResult := strings.CutSuffix(path.Base(file.Name), ".result"); isResult && w.unfinished[types.TaskID(id)] {
		return nil
	}
	w.summary.addLog(file)
	file.Name = logsPrefix + file.Name
	return w.add(file, content)
}

func addJSON[T header | Summary](w *writer, name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.addBytes(name, data)
}

func (w *writer) addBytes(name string, data []byte) error {
	return w.add(LogFile{Name: name, Size: int64(len(data)), Modified: w.summary.Created}, bytes.NewReader(data))
}

func (w *writer) add(file LogFile, content io.Reader) error {
	err := w.archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: file.Name, Size: file.Size, Mode: 0o600, ModTime: file.Modified})
	if err == nil {
		_, err = io.CopyN(w.archive, content, file.Size)
	}
	if err != nil {
		return fmt.Errorf("add %s: %w", file.Name, err)
	}
	return nil
}
