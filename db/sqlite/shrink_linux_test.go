package sqlite

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestShrinkOnAFullDiskLosesNothing(t *testing.T) {
	for _, start := range [][]byte{nil, firstReleaseFile(t)} {
		disk := t.TempDir()
		if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"); err != nil {
			t.Skip("no small disk can be mounted here:", err)
		}
		t.Cleanup(func() { assert.Equal(t, "unmounting", syscall.Unmount(disk, syscall.MNT_DETACH), nil) })
		s := sweptStore(t, disk, start)
		before := assert.Must(s.Tasks(t.Context(), db.TaskQuery{}))
		assert.Must(s.emptyLog(t.Context()))
		filler := filepath.Join(disk, "filler")
		assert.Equal(t, "the disk is full", errors.Is(os.WriteFile(filler, make([]byte, 33<<20), 0o600), syscall.ENOSPC), true)
		_, err := s.Shrink(t.Context())
		assert.Error(t, "on the full disk", err, "disk is full")
		assert.Equal(t, "integrity", pragma(t, s, "integrity_check"), "ok")

		// Far less room than the file takes is enough.
		assert.Equal(t, "making room", os.Truncate(filler, assert.Must(os.Stat(filler)).Size()-2<<20), nil)
		assert.Must(s.Shrink(t.Context()))
		assert.Equal(t, "small after", bytesOnDisk(s) < 6e5, true)
		assert.Equal(t, "attempts", assert.Must(s.Tasks(t.Context(), db.TaskQuery{})), before)
	}
}
