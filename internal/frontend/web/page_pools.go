package web

import (
	"net/http"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// These limit how many of a pool's machines are shown at once.
const (
	machinesPerPage   = 100
	maxUnusedMachines = 20
)

// poolsPage shows each pool's backlog and machines, and has the forms that manage them.
type poolsPage struct{ api pb.SchedulerServiceHandler }

type poolData struct {
	*pb.Pool
	// Stranded are the demands that have waiting tasks, and that no machine can run.
	Stranded []*pb.Demand
	// List is one page of the pool's machines.
	List *pb.ListMachinesResponse
	// Unused are the first of the machines that no task fits.
	Unused *pb.ListMachinesResponse
}

func (p poolsPage) show(r *request) error {
	list, err := p.api.ListPools(r.ctx, &pb.ListPoolsRequest{})
	if err != nil {
		return err
	}
	// In a form that was refused, "pool" is the pool to change rather than a filter.
	only := ""
	if r.http.Method == http.MethodGet {
		only = r.Field("pool")
	}
	var pools []poolData
	for _, pool := range list.Pools {
		if only != "" && only != pool.Name {
			continue
		}
		data, err := p.load(r, pool)
		if err != nil {
			return err
		}
		pools = append(pools, data)
	}
	return render(r, "pools", pools)
}

func (p poolsPage) load(r *request, pool *pb.Pool) (poolData, error) {
	data := poolData{Pool: pool, List: &pb.ListMachinesResponse{}, Unused: &pb.ListMachinesResponse{}}
	data.Stranded = slices.DeleteFunc(slices.Clone(pool.Demands), func(d *pb.Demand) bool { return d.Obstacle == "" || d.Waiting == 0 })
	// A pool that tasks ask for, but that is not configured, has no executor and no machines.
	if pool.Executor == "" {
		return data, nil
	}
	var err error
	data.Unused, err = p.api.ListMachines(r.ctx, &pb.ListMachinesRequest{Pool: pool.Name, State: "unused", PageSize: maxUnusedMachines})
	if err != nil {
		return data, err
	}
	data.List, err = p.api.ListMachines(r.ctx, &pb.ListMachinesRequest{
		Pool: pool.Name, State: r.Field("state"), PageSize: machinesPerPage, PageToken: r.Field("page"),
	})
	return data, err
}

func (p poolsPage) pause(r *request) error {
	if _, err := p.api.PausePool(r.ctx, &pb.PausePoolRequest{Pool: r.Field("pool"), Reason: r.Field("reason")}); err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect("/pools")
}

func (p poolsPage) resume(r *request) error {
	if _, err := p.api.ResumePool(r.ctx, &pb.ResumePoolRequest{Pool: r.Field("pool")}); err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect("/pools")
}

func (p poolsPage) manageMachine(r *request) error {
	if _, err := p.api.ManageMachine(r.ctx, &pb.ManageMachineRequest{Machine: r.Field("machine"), Action: r.Field("do")}); err != nil {
		return p.show(r.withError(err))
	}
	return r.redirect("/pools")
}
