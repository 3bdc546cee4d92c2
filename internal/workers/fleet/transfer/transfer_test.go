package transfer

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func TestABlobArrivesInPartsOrIsBegunAnew(t *testing.T) {
	f := New(cas.New(t.TempDir()), nil, nil)
	blob := &pb.Digest{Hash: fmt.Sprintf("%x", sha256.Sum256([]byte("onetwo"))), Size: 6}
	write := func(offset int64, data string) error {
		_, err := f.WriteBlobs("task", []*pb.BlobPart{{Blob: blob, Offset: offset, Data: []byte(data)}})
		return err
	}
	missing := func() int { return len(assert.Must(f.FindMissingBlobs([]*pb.Digest{blob})).Blobs) }
	assert.Equal(t, "the first part", []any{write(0, "one"), missing()}, []any{nil, 1})
	f.RemoveScratch("task")
	assert.Equal(t, "the second, after a restart", connect.CodeOf(write(3, "two")), connect.CodeAborted)
	assert.Equal(t, "a part beyond the end", connect.CodeOf(write(4, "two")), connect.CodeInvalidArgument)
	assert.Equal(t, "both, with a repeat", []any{write(0, "one"), write(0, "one"), write(3, "two"), missing()}, []any{nil, nil, nil, 0})
	read := assert.Must(f.ReadBlobs([]*pb.BlobPart{{Blob: blob, Offset: 2, Length: 2}}))
	assert.Equal(t, "a part read back, and locks left", []any{string(read.Data[0]), len(f.scratchLocks)}, []any{"et", 0})
}

// newMirror returns the mirror of a repository with one commit, and the state of that commit.
func newMirror(t *testing.T) (*repo.Mirror, types.RepoState) {
	r := gittest.New(t)
	commit := r.Commit("first", gittest.Files{"file": "text"})
	mirror := repo.NewMirror(assert.Must(repo.Locate(t.Context(), r.Dir)), filepath.Join(t.TempDir(), "mirror"), cas.New(t.TempDir()))
	t.Cleanup(mirror.Close)
	assert.Must(mirror.Sync(t.Context()))
	return mirror, types.RepoState{Repo: mirror.Name, Commit: commit}
}

func TestAPackIsMadeByTheFirstRead(t *testing.T) {
	mirror, state := newMirror(t)
	f := New(cas.New(t.TempDir()), nil, func(types.Repo) (*repo.Mirror, error) { return mirror, nil })
	_, err := f.ReadPack(t.Context(), "task", state, &pb.ReadPackRequest{Offset: 2})
	assert.Equal(t, "a later read before it", connect.CodeOf(err), connect.CodeAborted)
	first := assert.Must(f.ReadPack(t.Context(), "task", state, &pb.ReadPackRequest{}))
	later := assert.Must(f.ReadPack(t.Context(), "task", state, &pb.ReadPackRequest{Offset: 2}))
	assert.Equal(t, "the refs have the commit", bytes.Contains(first.Refs, []byte(state.Commit)), true)
	assert.Equal(t, "the reads", [][]byte{first.Data[:4], later.Data}, [][]byte{[]byte("PACK"), first.Data[2:]})
}

func TestATransferThatOutlastsItsTaskLeavesNoFolder(t *testing.T) {
	mirror, state := newMirror(t)
	var f *Files
	f = New(cas.New(t.TempDir()), nil, func(types.Repo) (*repo.Mirror, error) {
		f.RemoveScratch("task")
		return mirror, nil
	})
	assert.Equal(t, "the read", string(assert.Must(f.ReadPack(t.Context(), "task", state, &pb.ReadPackRequest{})).Data[:4]), "PACK")
	_, err := os.Stat(f.scratchDir("task"))
	assert.Equal(t, "the folder is gone", os.IsNotExist(err), true)
}
