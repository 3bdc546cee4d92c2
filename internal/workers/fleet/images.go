package fleet

import (
	"context"
	"errors"
	"fmt"

	"github.com/scheduler/scheduler/types"
)

var _ types.ImageResolver = (*Executor)(nil)

// ResolveImages implements types.ImageResolver. It asks a worker that could run the task, which pulls any image that it lacks.
func (e *Executor) ResolveImages(ctx context.Context, request *types.TaskRequest) (types.ImageDigests, error) {
	e.lock.Lock()
	m := e.machines.ToAskForImages(request)
	if m == nil {
		e.lock.Unlock()
		return types.ImageDigests{}, errors.New("no worker that could run the task is in service")
	}
	if m.IsEmbedded() {
		e.lock.Unlock()
		return e.embedded.ResolveImages(ctx, request)
	}
	name, query := m.ID(), m.AskForImages(request)
	e.lock.Unlock()
	select {
	case <-query.Answered:
		return query.Digests, query.Err
	case <-ctx.Done():
		e.lock.Lock()
		defer e.lock.Unlock()
		m.DropImageQuery(query)
		return types.ImageDigests{}, fmt.Errorf("wait for the answer of %s: %w", name, ctx.Err())
	}
}
