package web

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/types"
)

const (
	rowsPerPage = 100
	// These keep a break of hundreds of tasks from pushing the grid off the screen.
	maxBreaks, maxOfABreak, maxObstacles, maxBranches = 6, 6, 3, 12
)

type homePage struct {
	Repo *pb.Repo
	// Head is nil if the repository has none.
	Head      *pb.Head
	Branches  []*pb.Head
	Breaks    []shownBreak
	Obstacles []obstacle
	// Unfinished are the failing jobs that no break accounts for.
	Unfinished []*pb.Job
	// These count what is not shown.
	MoreBreaks, MoreObstacles int
	Paused                    []string
	Grid                      grid
	// Newer and Older are the addresses of the neighbouring pages, if there are any.
	Newer, Older string
}

type shownBreak struct {
	report.Break
	More int
}

// obstacle is some tasks that cannot run for one cause.
type obstacle struct {
	*pb.Obstacle
	More int
}

func (v *visit) home() error {
	status, err := v.api.GetStatus(v.ctx, &pb.GetStatusRequest{Repo: v.repoOrFirst()})
	if err != nil {
		return err
	}
	page := homePage{Repo: status.Repos[0], Paused: status.PausedPools}
	heads, snapshot := page.Repo.Heads, v.api.Requests.Snapshot(types.Repo(page.Repo.Name))
	if len(heads) == 0 {
		return render(v, "home", page)
	}
	at := slices.IndexFunc(heads, func(h *pb.Head) bool { return h.Branch == cmp.Or(v.Get("branch"), h.Branch) })
	if at < 0 {
		return connect.NewError(connect.CodeNotFound, fmt.Errorf("the branch %q is not watched, or has no commits in the window", v.Get("branch")))
	}
	page.Head, page.Branches = heads[at], heads[:min(len(heads), maxBranches)]
	page.addTrouble()
	commits := slices.DeleteFunc(snapshot.Ancestry(types.CommitID(page.Head.Commit.Id)), func(c planner.Commit) bool { return c.Role == history.Boundary })
	first, _ := strconv.Atoi(v.Get("skip")) // anything else is the first page
	if first = min(max(first, 0), len(commits)); first > 0 {
		page.Newer = v.With("skip", strconv.Itoa(max(0, first-rowsPerPage)))
	}
	if commits = commits[first:]; len(commits) > rowsPerPage {
		commits, page.Older = commits[:rowsPerPage], v.With("skip", strconv.Itoa(first+rowsPerPage))
	}
	if page.Grid, err = v.grid(types.Repo(page.Repo.Name), page.Head, commits); err != nil {
		return err
	}
	return render(v, "home", page)
}

func (p *homePage) addTrouble() {
	p.Unfinished = report.UnfinishedJobs(p.Head)
	for i, b := range report.Breaks(p.Head.Failures) {
		if i >= maxBreaks {
			p.MoreBreaks++
			continue
		}
		shown := shownBreak{b, max(0, len(b.Failures)-maxOfABreak)}
		shown.Failures = b.Failures[:len(b.Failures)-shown.More]
		p.Breaks = append(p.Breaks, shown)
	}
	for _, o := range p.Head.Obstacles {
		if i := slices.IndexFunc(p.Obstacles, func(other obstacle) bool { return other.Cause == o.Cause }); i >= 0 {
			p.Obstacles[i].More++
		} else if len(p.Obstacles) < maxObstacles {
			p.Obstacles = append(p.Obstacles, obstacle{Obstacle: o})
		} else {
			p.MoreObstacles++
		}
	}
}
