package fleet

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// The files that go to and from workers. Nothing here needs the mutex.
//
// What is on its way lies in the task's scratch folder, which a restart clears.
// A transfer that finds it so is refused as ABORTED, and begun anew.

func (e *Executor) scratch(t *task) string { return e.Store.Scratch("task-" + string(t.id)) }

func (e *Executor) heldTask(id *pb.WorkerId, task string) (*task, error) {
	t, err := e.taskOf(id, task)
	if t == nil && err == nil {
		err = refusal(connect.CodeFailedPrecondition, "task %.200q is over, or another worker's", task)
	}
	return t, err
}

func blobOf(d *pb.Digest, offset, length int64) (types.Digest, error) {
	blob, err := workerproto.DigestOf(d)
	if err != nil || blob.IsEmpty() || offset < 0 || length < 0 || offset > blob.Size-length {
		return blob, refusal(connect.CodeInvalidArgument, "%d bytes at %d are no part of a blob %.100s", length, offset, d)
	}
	return blob, nil
}

// FindMissingBlobs implements the workers' protocol.
func (e *Executor) FindMissingBlobs(_ context.Context, r *pb.FindMissingBlobsRequest) (*pb.FindMissingBlobsResponse, error) {
	_, err := e.heldTask(r.Worker, r.TaskId)
	answer := &pb.FindMissingBlobsResponse{}
	for i := 0; i < len(r.Blobs) && err == nil; i++ {
		var blob types.Digest
		if blob, err = blobOf(r.Blobs[i], 0, 0); err == nil && !e.Store.Has(blob) {
			answer.Blobs = append(answer.Blobs, r.Blobs[i])
		}
	}
	return answer, err
}

// ReadBlobs implements the workers' protocol.
func (e *Executor) ReadBlobs(_ context.Context, r *pb.ReadBlobsRequest) (*pb.ReadBlobsResponse, error) {
	if _, err := e.heldTask(r.Worker, r.TaskId); err != nil {
		return nil, err
	}
	answer, room := &pb.ReadBlobsResponse{}, int64(workerproto.MaxData)
	for _, part := range r.Parts {
		blob, err := blobOf(part.Blob, part.Offset, part.Length)
		if err != nil {
			return nil, err
		} else if room -= part.Length; room < 0 {
			return nil, refusal(connect.CodeInvalidArgument, "a call reads at most %d bytes", workerproto.MaxData)
		}
		data, err := e.Store.ReadPart(blob, part.Offset, part.Length)
		if errors.Is(err, cas.ErrMissing) {
			return nil, connect.NewError(connect.CodeNotFound, err)
		} else if err != nil {
			return nil, connect.NewError(connect.CodeUnavailable, err)
		}
		answer.Data = append(answer.Data, data)
	}
	return answer, nil
}

// WriteBlobs implements the workers' protocol.
func (e *Executor) WriteBlobs(_ context.Context, r *pb.WriteBlobsRequest) (*pb.WriteBlobsResponse, error) {
	t, err := e.heldTask(r.Worker, r.TaskId)
	if err != nil {
		return nil, err
	}
	t.moving.Lock()
	defer t.moving.Unlock()
	for _, part := range r.Parts {
		blob, err := blobOf(part.Blob, part.Offset, int64(len(part.Data)))
		if err != nil {
			return nil, err
		}
		if err := e.Store.WritePart(e.scratch(t), blob, part.Offset, part.Data); errors.Is(err, cas.ErrDamaged) {
			return nil, connect.NewError(connect.CodeAborted, err)
		} else if err != nil {
			return nil, connect.NewError(connect.CodeUnavailable, err)
		}
	}
	return &pb.WriteBlobsResponse{}, nil
}

// ReadPack implements the workers' protocol.
func (e *Executor) ReadPack(ctx context.Context, r *pb.ReadPackRequest) (*pb.ReadPackResponse, error) {
	t, err := e.heldTask(r.Worker, r.TaskId)
	if err != nil {
		return nil, err
	} else if t.checkout == nil {
		return nil, refusal(connect.CodeFailedPrecondition, "task %s has no git checkout", t.id)
	}
	t.moving.Lock()
	defer t.moving.Unlock()
	answer, path := &pb.ReadPackResponse{}, filepath.Join(e.scratch(t), "pack")
	if r.Offset == 0 {
		if err := e.makePack(ctx, *t.checkout, r.Have, path, answer); err != nil {
			return nil, connect.NewError(connect.CodeInternal, err)
		}
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, refusal(connect.CodeAborted, "the service has restarted since it made the pack")
	} else if err != nil {
		return nil, connect.NewError(connect.CodeInternal, err)
	}
	defer file.Close()
	answer.Data, err = readPiece(file, r.Offset)
	return answer, err
}

func (e *Executor) makePack(ctx context.Context, state types.RepoState, have []string, path string, answer *pb.ReadPackResponse) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	pack, err := e.WritePack(ctx, state, have, file)
	answer.Refs, answer.Shallow = pack.Refs, pack.Shallow
	return errors.Join(err, file.Close())
}

// ReadProgram implements the workers' protocol.
func (e *Executor) ReadProgram(_ context.Context, r *pb.ReadProgramRequest) (*pb.ReadProgramResponse, error) {
	if e.Program == nil {
		return nil, refusal(connect.CodeNotFound, "the service cannot read its own program")
	}
	data, err := readPiece(e.Program, r.Offset)
	return &pb.ReadProgramResponse{Data: data}, err
}

func readPiece(file io.ReaderAt, offset int64) ([]byte, error) {
	data, err := workerproto.ReadPiece(file, offset)
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err)
	}
	return data, nil
}
