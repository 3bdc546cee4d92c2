package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

func (a *Agent) externals() repo.Externals {
	return repo.Externals{Dir: a.path("externals"), Store: a.store}
}

// checkout makes a task's git checkout from the worker's own mirror, which fetches missing objects from the service's
// mirror.
func (a *Agent) checkout(ctx context.Context, request *types.TaskRequest, dir string) error {
	state := request.Checkout
	a.mutex.Lock()
	if a.checkoutLocks[state.Repo] == nil {
		a.checkoutLocks[state.Repo] = make(chan struct{}, 1)
	}
	lock := a.checkoutLocks[state.Repo]
	a.mutex.Unlock()
	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	replica := repo.Replica{Dir: a.path("mirrors", fmt.Sprintf("%.8x", sha256.Sum256([]byte(state.Repo)))), Origin: state.Repo, Externals: a.externals()}
	return retryAborted(func() error {
		return replica.Checkout(ctx, request, dir, &checkoutSupplier{agent: a, task: request.ID})
	})
}

// checkoutSupplier implements repo.Supplier by calls to the service.
type checkoutSupplier struct {
	agent *Agent
	task  types.TaskID
	// describes is set once the service has said that it describes checkouts.
	describes bool
}

func (s *checkoutSupplier) call(ctx context.Context, request *pb.ReadPackRequest) (*pb.ReadPackResponse, error) {
	request.Worker, request.TaskId = s.agent.id, string(s.task)
	return callUntilAnswered(ctx, s.agent.link, func(ctx context.Context, calls pb.WorkerServiceClient) (*pb.ReadPackResponse, error) {
		return calls.ReadPack(ctx, request)
	})
}

func (s *checkoutSupplier) ReadPack(ctx context.Context, submodule string, have []string, to io.Writer) (pack repo.Pack, err error) {
	err = copyPieces(to, func(offset int64) ([]byte, error) {
		answer, err := s.call(ctx, &pb.ReadPackRequest{Submodule: []byte(submodule), Offset: offset, Have: have})
		if offset == 0 {
			pack = repo.Pack{Refs: answer.GetRefs(), Shallow: answer.GetShallow()}
			s.describes = answer.GetDescribesCheckouts()
			have = nil // Only the first read, which makes the pack, needs these.
		}
		return answer.GetData(), err
	})
	return pack, err
}

func (s *checkoutSupplier) Parts(ctx context.Context, skipLFS bool) ([]repo.Part, error) {
	if !s.describes {
		return nil, errors.ErrUnsupported
	}
	// The service holds each call for a while, so this loop does not spin.
	for {
		answer, err := s.call(ctx, &pb.ReadPackRequest{Query: &pb.CheckoutQuery{SkipLfs: skipLFS}})
		if err != nil {
			return nil, err
		}
		if !answer.Description.GetPending() {
			return workerproto.CheckoutParts(answer.Description)
		}
	}
}

func (s *checkoutSupplier) FetchTree(ctx context.Context, tree types.Digest) error {
	return cas.NewRemote(s.agent.store, serviceBlobs{s.agent, s.task}).Fetch(ctx, tree)
}
