package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/scheduler/scheduler/executor/kubernetes"
	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/types"
)

func executorChecks(o service.Options) (checks []check) {
	for _, name := range slices.Sorted(maps.Keys(o.Executors)) {
		if !slices.ContainsFunc(o.Pools, func(p config.Pool) bool { return p.Executor == name }) {
			checks = append(checks, check{"executor", string(name), func(context.Context) Finding {
				return warning("no pool names it", "give a pool \"executor: "+string(name)+"\", or remove it")
			}})
		} else if lab := o.Executors[name].Swarming; lab != nil {
			checks = append(checks, check{"content store", string(name), onSwarming(*lab, checkContentStore)}, check{"subscription", string(name), onSwarming(*lab, checkSubscription)})
		}
	}
	for _, p := range o.Pools {
		if p.Kubernetes != nil {
			checks = append(checks, check{"pool", string(p.Name), func(ctx context.Context) Finding { return checkKubernetes(ctx, p) }})
		} else if p.Executor != "" {
			checks = append(checks, check{"pool", string(p.Name), onSwarming(*o.Executors[p.Executor].Swarming, func(ctx context.Context, e *swarming.Executor, _ swarming.Options) Finding {
				return checkSwarmingPool(ctx, e, p)
			})})
		}
	}
	return checks
}

// sampleRequest returns a request for the executor to check. It is never run.
func sampleRequest(p config.Pool) *types.TaskRequest {
	return &types.TaskRequest{
		ID: types.TaskID(uuid.NewString()), Name: "doctor", Command: []string{"true"}, Dimensions: types.Dimensions{types.Dimension("pool:" + p.Name)},
		Timeout: p.Limits.Timeout, Expiration: p.Limits.Expiration,
	}
}

func checkKubernetes(ctx context.Context, p config.Pool) Finding {
	options, err := p.Kubernetes.Load(p.Name)
	if err != nil {
		return failed(err, "correct ca_file")
	}
	e, err := kubernetes.New(options, nil)
	if err != nil {
		return failed(err, "correct kubeconfig and context")
	}
	defer e.Close()
	if err := e.CheckRights(ctx); err != nil {
		return failed(err, "let the service reach the cluster, and create, get, list, watch and delete pods in the namespace")
	}
	if err := e.CheckRequest(ctx, sampleRequest(p)); err != nil {
		return failed(err, "make the namespace, let the service create pods there, and have pod_template meet its policies")
	}
	// Only tasks with services need this right, so a pool that lacks it is still in order.
	if err := e.CheckLogRight(ctx); err != nil {
		return ok(fmt.Sprintf("the cluster would take a pod, but the logs of services would be lost: %v", err))
	}
	return ok("the cluster would take a pod, and grants every right")
}

// onSwarming returns a check that connects to Swarming, calls examine, and closes the connection.
func onSwarming(options swarming.Options, examine func(context.Context, *swarming.Executor, swarming.Options) Finding) func(context.Context) Finding {
	return func(ctx context.Context) Finding {
		e, err := swarming.New(ctx, options)
		if err != nil {
			return failed(err, "correct key_file, or set up Google's application default credentials")
		}
		defer e.Close()
		return examine(ctx, e, options)
	}
}

func checkSwarmingPool(ctx context.Context, e *swarming.Executor, p config.Pool) Finding {
	machines, err := e.GetAllMachines(ctx, p.Name)
	if err == nil {
		_, err = e.GetPendingTasks(ctx, p.Name)
	}
	if err != nil {
		return failed(err, "check host and the pool's name, and grant swarming.pools.listBots and swarming.pools.listTasks")
	}
	if err := e.CheckRequest(ctx, sampleRequest(p)); err != nil {
		return failed(err, "check realm, and grant swarming.pools.createTask and swarming.tasks.createInRealm")
	}
	if len(machines) == 0 {
		return warning("Swarming would take a task, but no bot is in service", "add a bot with the dimension pool:"+string(p.Name))
	}
	return ok("Swarming would take a task, and has " + format.Count(len(machines), "bot"))
}

func checkContentStore(ctx context.Context, e *swarming.Executor, options swarming.Options) Finding {
	if options.CASInstance == "" {
		return warning("there is none, so a task with inputs is refused", "set cas_instance to the one that the bots use")
	}
	if _, err := e.MissingBlobs(ctx, []types.Digest{{Hash: strings.Repeat("0", 64), Size: 1}}); err != nil {
		return failed(err, "check cas_instance and cas_endpoint, and let the service read and write blobs there")
	}
	return ok(options.CASInstance + " answers")
}

func checkSubscription(ctx context.Context, e *swarming.Executor, options swarming.Options) Finding {
	const setUp = "; deploy/gcloud/setup.sh makes both, and grants the roles"
	err := e.CheckSubscription(ctx)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return warning("there is none, so results come only by polling", "set topic and subscription"+setUp)
	case err != nil:
		return failed(err, "give the service a pull subscription of the topic"+setUp)
	}
	return ok(options.Subscription + " can be pulled from")
}
