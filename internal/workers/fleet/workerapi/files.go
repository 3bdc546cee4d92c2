package workerapi

import (
	"context"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// A worker may move files only for a task that it has. The calls here check that under the
// lock, and leave the rest to package transfer, without the lock.

// requireCallersTask is findCallersTask, with an error in place of nil.
func (s *Server) requireCallersTask(caller *pb.WorkerId, taskID string) (*callersTask, error) {
	found, err := s.findCallersTask(caller, taskID)
	if found == nil && err == nil {
		err = refusal(connect.CodeFailedPrecondition, "task %.200q is over, or another worker's", taskID)
	}
	return found, err
}

// FindMissingBlobs tells a worker which of a task's outputs it has to upload.
func (s *Server) FindMissingBlobs(_ context.Context, r *pb.FindMissingBlobsRequest) (*pb.FindMissingBlobsResponse, error) {
	if _, err := s.requireCallersTask(r.Worker, r.TaskId); err != nil {
		return nil, err
	}
	return s.options.Files.FindMissingBlobs(r.Blobs)
}

// ReadBlobs returns parts of a task's inputs.
func (s *Server) ReadBlobs(_ context.Context, r *pb.ReadBlobsRequest) (*pb.ReadBlobsResponse, error) {
	if _, err := s.requireCallersTask(r.Worker, r.TaskId); err != nil {
		return nil, err
	}
	return s.options.Files.ReadBlobs(r.Parts)
}

// WriteBlobs stores parts of a task's outputs.
func (s *Server) WriteBlobs(_ context.Context, r *pb.WriteBlobsRequest) (*pb.WriteBlobsResponse, error) {
	found, err := s.requireCallersTask(r.Worker, r.TaskId)
	if err != nil {
		return nil, err
	}
	return s.options.Files.WriteBlobs(found.task.ID(), r.Parts)
}

// ReadPack returns a piece of a git pack for a task's checkout, or describes the parts of that checkout.
func (s *Server) ReadPack(ctx context.Context, r *pb.ReadPackRequest) (*pb.ReadPackResponse, error) {
	found, err := s.requireCallersTask(r.Worker, r.TaskId)
	if err != nil {
		return nil, err
	}
	if found.checkout == nil {
		return nil, refusal(connect.CodeFailedPrecondition, "task %s has no git checkout", found.task.ID())
	}
	if r.Query != nil {
		return s.options.Files.DescribeCheckout(ctx, found.task.ID(), *found.checkout, r.Query)
	}
	return s.options.Files.ReadPack(ctx, found.task.ID(), *found.checkout, r)
}

// ReadProgram returns a piece of the service's program. Any worker may read it.
func (s *Server) ReadProgram(_ context.Context, r *pb.ReadProgramRequest) (*pb.ReadProgramResponse, error) {
	return s.options.Files.ReadProgram(r.Offset)
}
