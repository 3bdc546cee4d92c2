package config

import (
	"fmt"

	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// ExecutorName is a key of "executors". The empty name means the service's own workers.
type ExecutorName string

// Executor is the settings of an executor. Exactly one of its fields is set.
type Executor struct {
	Swarming   *swarming.Options
	Kubernetes *Kubernetes
}

// executorKeys has one key for each kind of executor.
var executorKeys = document.Keys[Executor]{
	document.NewKey("swarming", "Runs tasks on LUCI Swarming.",
		document.NewType(swarmingKeys.Schema(), readSwarming), func(e *Executor, options *swarming.Options) { e.Swarming = options }),
	document.NewKey("kubernetes", "Runs each task in a Kubernetes pod.",
		document.NewType(kubernetesKeys.Schema(), readKubernetes), func(e *Executor, k *Kubernetes) { e.Kubernetes = k }),
}

var executorsType = document.NewType(document.MapSchema(executorKeys.Schema()), readExecutors)

func readExecutors(r *document.Reader, n *document.Node, what string) map[ExecutorName]Executor {
	executors := map[ExecutorName]Executor{}
	for _, entry := range r.Entries(n, what) {
		executors[ExecutorName(entry.Key)] = readExecutor(r, entry)
	}
	return executors
}

func readExecutor(r *document.Reader, entry document.Entry) Executor {
	if entry.Key == "" {
		r.Errorf(entry.Line, "an executor needs a name")
	}
	var e Executor
	what := fmt.Sprintf("executor %q", entry.Key)
	hasKind := readKind(r, entry.Value, what, executorKeys, &e)
	switch {
	case !hasKind:
		r.Errorf(entry.Line, `%s needs a kind, as in "swarming: {host: ...}" or "kubernetes: {image: ...}"`, what)
	case e.Swarming != nil && e.Kubernetes != nil:
		r.Errorf(entry.Line, "%s can have only one kind", what)
	}
	return e
}
