package web

import (
	"cmp"
	"net/http"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/rpc"
)

// maxMachines is how many of a pool are listed on one page.
const maxMachines = 100

type shownPool struct {
	*pb.Pool
	// Stranded is the work that no machine fits, and Unused the machines that no work fits.
	Stranded     []*pb.Demand
	List, Unused *pb.ListMachinesResponse
}

func (v *visit) pools() error {
	pools, err := v.api.ListPools(v.ctx, &pb.ListPoolsRequest{})
	if err != nil {
		return err
	}
	var shown []shownPool
	for _, pool := range pools.Pools {
		if only := v.Get("pool"); only != "" && only != pool.Name && v.r.Method == http.MethodGet {
			continue
		}
		p := shownPool{Pool: pool, List: &pb.ListMachinesResponse{}, Unused: &pb.ListMachinesResponse{}}
		p.Stranded = slices.DeleteFunc(slices.Clone(pool.Demands), func(d *pb.Demand) bool { return d.Obstacle == "" || d.Waiting == 0 })
		if pool.Executor != "" {
			var unusedErr error
			p.Unused, unusedErr = v.api.ListMachines(v.ctx, &pb.ListMachinesRequest{Pool: pool.Name, State: rpc.Unused, PageSize: 20})
			p.List, err = v.api.ListMachines(v.ctx, &pb.ListMachinesRequest{Pool: pool.Name, State: v.Get("state"), PageSize: maxMachines, PageToken: v.Get("page")})
			if err := cmp.Or(unusedErr, err); err != nil {
				return err
			}
		}
		shown = append(shown, p)
	}
	return render(v, "pools", shown)
}

func (v *visit) search() error {
	var page struct {
		Tasks []*pb.Task
		Jobs  []*pb.Job
		Next  string
	}
	var err error
	if v.Get("in") == "jobs" {
		var found *pb.ListJobsResponse
		found, err = v.api.ListJobs(v.ctx, &pb.ListJobsRequest{
			Repo: v.Get("repo"), Commit: v.Get("commit"), Name: v.Get("name"), NameContains: v.Get("q"), Status: v.Get("status"),
			Kind: v.Get("kind"), Ref: v.Get("ref"), PageToken: v.Get("page"),
		})
		page.Jobs, page.Next = found.GetJobs(), found.GetNextPageToken()
	} else {
		var found *pb.ListTasksResponse
		found, err = v.api.ListTasks(v.ctx, &pb.ListTasksRequest{
			Repo: v.Get("repo"), Commit: v.Get("commit"), Name: v.Get("name"), NameContains: v.Get("q"), Status: v.Get("status"),
			Pool: v.Get("pool"), Machine: v.Get("machine"), PageToken: v.Get("page"),
		})
		page.Tasks, page.Next = found.GetTasks(), found.GetNextPageToken()
	}
	if err != nil {
		v.refused(err)
	}
	return render(v, "search", page)
}

func (v *visit) skipRules() error {
	rules, err := v.api.ListSkipRules(v.ctx, &pb.ListSkipRulesRequest{})
	if err != nil {
		return err
	}
	return render(v, "skip", rules.SkipRules)
}

func (v *visit) changes() error {
	changes, err := v.api.ListChanges(v.ctx, &pb.ListChangesRequest{})
	if err != nil {
		return err
	}
	return render(v, "changes", changes.Changes)
}
