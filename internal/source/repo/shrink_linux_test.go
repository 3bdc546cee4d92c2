package repo

import (
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestShrinkDoesNotLeaveTheDiskFull(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=5m"); err != nil {
		t.Skip("no small disk can be mounted here:", err)
	}
	t.Cleanup(func() { expect(t, "unmounting", syscall.Unmount(disk, syscall.MNT_DETACH), nil) })
	r, first := newProject(t)
	noise := make([]byte, 4<<20)
	assert.Must(rand.NewChaCha8([32]byte{}).Read(noise))
	branchOff(r, "garbage", first, files{"large": string(noise[:2<<20])})
	branchOff(r, "live", first, files{"large": string(noise[2<<20:])})
	r.Git("checkout", "--quiet", "main")
	m := NewMirror(assert.Must(Locate(t.Context(), "file://"+r.Dir)), filepath.Join(disk, "mirror"), cas.New(t.TempDir()))
	defer m.Close()
	assert.Must(m.Sync(t.Context()))
	r.Git("branch", "--delete", "--force", "garbage")
	assert.Must(m.Sync(t.Context()))

	_, err := m.Shrink(t.Context(), time.Now(), func() ([]types.CommitID, error) { return nil, nil })
	assert.Error(t, "shrinking", err, "git gc")
	var after syscall.Statfs_t
	expect(t, "reading the free space", syscall.Statfs(disk, &after), nil)
	expect(t, "there is room again", after.Bfree > after.Blocks/10, true)
	assert.Must(m.git.run(t.Context(), "fsck"))
}
