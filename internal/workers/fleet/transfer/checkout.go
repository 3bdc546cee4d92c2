package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxDescriptionWait is how long one call waits for a checkout's parts. It is below the time-outs of common proxies.
	maxDescriptionWait = 20 * time.Second
	// maxDescriptionAge ends a description that outlives its task, as one does that begins just as the task ends.
	maxDescriptionAge = 24 * time.Hour
)

// MirrorFinder returns the service's mirror of a repository.
type MirrorFinder func(types.Repo) (*repo.Mirror, error)

// description holds the parts of one task's checkout. Fetching them can take longer than a call may, so it goes on
// between the worker's calls, until the task ends.
type description struct {
	cancel context.CancelFunc
	// done is closed once the fields below are set.
	done  chan struct{}
	parts []repo.Part
	err   error
}

// DescribeCheckout has the service fetch the submodules and LFS files of a task's checkout, and lists them. The service
// finds them from the task's commit alone, so a worker cannot ask for anything else.
func (f *Files) DescribeCheckout(ctx context.Context, id types.TaskID, checkout types.RepoState, query *pb.CheckoutQuery) (*pb.ReadPackResponse, error) {
	d := f.startDescribing(id, checkout, query.SkipLfs)
	select {
	case <-d.done:
		return &pb.ReadPackResponse{Description: workerproto.CheckoutDescription(d.parts, d.err)}, nil
	case <-time.After(maxDescriptionWait):
		return &pb.ReadPackResponse{Description: &pb.CheckoutDescription{Pending: true}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (f *Files) startDescribing(id types.TaskID, checkout types.RepoState, skipLFS bool) *description {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if d := f.descriptions[id]; d != nil {
		return d
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxDescriptionAge)
	d := &description{cancel: cancel, done: make(chan struct{})}
	f.descriptions[id] = d
	context.AfterFunc(ctx, func() {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		delete(f.descriptions, id)
	})
	go func() {
		defer close(d.done)
		var mirror *repo.Mirror
		mirror, d.err = f.findMirror(checkout.Repo)
		if d.err == nil {
			d.parts, d.err = mirror.Parts(ctx, checkout, skipLFS)
		}
	}()
	return d
}

// describedSubmodule returns one of the submodules that the service has fetched for a task.
func (f *Files) describedSubmodule(id types.TaskID, path string) (repo.Part, error) {
	f.mutex.Lock()
	d := f.descriptions[id]
	f.mutex.Unlock()
	if d == nil {
		return repo.Part{}, connect.NewError(connect.CodeAborted, errors.New("the service has restarted since it described the checkout"))
	}
	select {
	case <-d.done:
		if i := slices.IndexFunc(d.parts, func(p repo.Part) bool { return p.Path == path && p.Missing == "" }); i >= 0 && d.err == nil {
			return d.parts[i], nil
		}
	default:
	}
	return repo.Part{}, connect.NewError(connect.CodeNotFound, fmt.Errorf("the service has no submodule %.200q for the task", path))
}

// ReadPack returns a piece of the pack for a task's checkout, or for one of its submodules. A read at offset 0 makes
// the pack, in place of the task's last one.
func (f *Files) ReadPack(ctx context.Context, id types.TaskID, checkout types.RepoState, r *pb.ReadPackRequest) (*pb.ReadPackResponse, error) {
	unlock := f.lockScratch(id)
	defer unlock()
	answer := &pb.ReadPackResponse{}
	path := filepath.Join(f.scratchDir(id), "pack")
	if r.Offset == 0 {
		part := repo.Part{Commit: checkout.Commit}
		var err error
		if len(r.Submodule) > 0 {
			part, err = f.describedSubmodule(id, string(r.Submodule))
		}
		if err != nil {
			return nil, err
		}
		pack, err := f.makePack(ctx, checkout.Repo, part, r.Have, path)
		if err != nil {
			return nil, connect.NewError(connect.CodeInternal, err)
		}
		answer.Refs, answer.Shallow, answer.DescribesCheckouts = pack.Refs, pack.Shallow, true
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, connect.NewError(connect.CodeAborted, errors.New("the service has restarted since it made the pack"))
	}
	if err != nil {
		return nil, connect.NewError(connect.CodeInternal, err)
	}
	defer file.Close()
	answer.Data, err = readPiece(file, r.Offset)
	return answer, err
}

func (f *Files) makePack(ctx context.Context, repository types.Repo, part repo.Part, have []string, path string) (pack repo.Pack, _ error) {
	mirror, err := f.findMirror(repository)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return pack, err
	}
	file, err := os.Create(path)
	if err != nil {
		return pack, err
	}
	if part.Path == "" {
		pack, err = mirror.WritePack(ctx, part.Commit, have, file)
	} else {
		pack, err = mirror.WriteSubmodulePack(ctx, part, have, file)
	}
	return pack, errors.Join(err, file.Close())
}
