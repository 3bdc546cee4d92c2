package dispatch

import (
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// movableSource is an InputSource whose repository may have moved since it got its identity.
type movableSource interface {
	// URL returns the present URL or path.
	URL() string
}

// atPresentURL returns an order whose task names its repository by the present URL. Requests are made from such an
// order, because a task's command and its worker may fetch from whatever name they are given.
func (d *Dispatcher) atPresentURL(order Order) Order {
	if source, canMove := d.options.Sources[order.Task.Repo].(movableSource); canMove {
		order.Task.RepoState = withRepo(order.Task.RepoState, types.Repo(source.URL()))
	}
	return order
}

// reuseKeyOf returns the reuse key of a task's request. The checkout counts under the repository's identity, so a move
// leaves the key as it was, unless the command itself has the URL in it.
func reuseKeyOf(request *types.TaskRequest, task *types.Task) types.Fingerprint {
	keyed := *request
	if request.Checkout != nil {
		keyed.Checkout = new(withRepo(*request.Checkout, task.Repo))
	}
	return spec.ReuseKey(&keyed)
}

// withRepo returns a state with another name for its repository.
func withRepo(state types.RepoState, name types.Repo) types.RepoState {
	if state.Patch.Repo == state.Repo {
		state.Patch.Repo = name
	}
	state.Repo = name
	return state
}
