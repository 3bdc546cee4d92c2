package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/workers/executable"
)

// update replaces the worker's program with the service's, and reports whether it has.
// A failure is reported in each later poll, so the service does not ask for that program again.
func (a *Agent) update(ctx context.Context) bool {
	wanted := a.handshake.Wanted
	a.Log.Info("updating", "to", wanted.GetVersion(), "digest", wanted.GetDigest().GetHash())
	err := a.install(ctx, wanted.GetDigest())
	if err != nil && ctx.Err() == nil {
		a.mutex.Lock()
		a.failedUpdate = wanted.GetDigest().GetHash()
		a.mutex.Unlock()
		_ = a.reportError(ctx, "", fmt.Errorf("it stays with its program, since the update to %s failed: %w", wanted.GetVersion(), err)) // The failure is logged here in any case.
	}
	return err == nil
}

// install downloads a program, and puts it in the old one's place only once it has passed a trial handshake.
func (a *Agent) install(ctx context.Context, wanted *pb.Digest) error {
	if a.Program == nil {
		return errors.New("the worker cannot find its own file")
	}
	// The download goes in the program's folder, because a rename is atomic only within a file system.
	file, err := os.CreateTemp(filepath.Dir(a.Program.Path), ".scheduler-update-*"+executable.Suffix())
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // After a success, the file is gone already.
	err = copyPieces(file, func(offset int64) ([]byte, error) {
		answer, err := callUntilAnswered(ctx, a.link, func(ctx context.Context, calls pb.WorkerServiceClient) (*pb.ReadProgramResponse, error) {
			return calls.ReadProgram(ctx, &pb.ReadProgramRequest{Offset: offset})
		})
		return answer.GetData(), err
	})
	got, readErr := executable.DigestOf(io.NewSectionReader(file, 0, wanted.GetSize()+1))
	if err := errors.Join(err, readErr, file.Sync(), file.Close(), os.Chmod(file.Name(), 0o755)); err != nil {
		return err
	}
	if got.Hash != wanted.GetHash() {
		return fmt.Errorf("its digest is %s, and not %s", got.Hash, wanted.GetHash())
	}
	if err := a.Check(ctx, file.Name()); err != nil {
		return fmt.Errorf("it cannot shake hands: %w", err)
	}
	return a.Program.Replace(file.Name())
}
