package transfer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"testing"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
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

func TestAPackIsMadeByTheFirstRead(t *testing.T) {
	f := New(cas.New(t.TempDir()), nil, func(_ context.Context, _ types.RepoState, _ []string, to io.Writer) (repo.Pack, error) {
		_, err := io.WriteString(to, "pack")
		return repo.Pack{Refs: []byte("refs")}, err
	})
	_, err := f.ReadPack(t.Context(), "task", types.RepoState{}, nil, 2)
	assert.Equal(t, "a later read before it", connect.CodeOf(err), connect.CodeAborted)
	first := assert.Must(f.ReadPack(t.Context(), "task", types.RepoState{}, nil, 0))
	later := assert.Must(f.ReadPack(t.Context(), "task", types.RepoState{}, nil, 2))
	assert.Equal(t, "the reads", []string{string(first.Refs), string(first.Data), string(later.Data)}, []string{"refs", "pack", "ck"})
}

func TestATransferThatOutlastsItsTaskLeavesNoFolder(t *testing.T) {
	var f *Files
	f = New(cas.New(t.TempDir()), nil, func(_ context.Context, _ types.RepoState, _ []string, to io.Writer) (repo.Pack, error) {
		f.RemoveScratch("task")
		_, err := io.WriteString(to, "pack")
		return repo.Pack{}, err
	})
	assert.Equal(t, "the read", string(assert.Must(f.ReadPack(t.Context(), "task", types.RepoState{}, nil, 0)).Data), "pack")
	_, err := os.Stat(f.scratchDir("task"))
	assert.Equal(t, "the folder is gone", os.IsNotExist(err), true)
}
