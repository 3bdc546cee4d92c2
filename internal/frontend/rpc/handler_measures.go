package rpc

import (
	"context"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/planner/measure"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/repowatch"
)

// maxMeasurePoints limits the points of one measure in a response.
const maxMeasurePoints = 1000

// measureHandler implements MeasureService.
type measureHandler struct {
	requests     *loop.Requests
	repos        *repos
	descriptions *descriptions
}

func (h *measureHandler) ListMeasures(ctx context.Context, r *pb.ListMeasuresRequest) (*pb.ListMeasuresResponse, error) {
	if r.MaxPoints < 0 || r.MaxPoints > maxMeasurePoints {
		return nil, invalid("max_points must be from 0 to %d", maxMeasurePoints)
	}
	watchers, err := h.repos.matching(r.Repo)
	if err != nil {
		return nil, err
	}
	reports, err := h.requests.Measures(ctx)
	if err != nil {
		return nil, err
	}
	response := &pb.ListMeasuresResponse{}
	for _, report := range reports {
		inRepo := slices.ContainsFunc(watchers, func(w *repowatch.Watcher) bool { return w.Name == report.Repo })
		if inRepo && (r.Task == "" || r.Task == string(report.Task)) && (r.Name == "" || r.Name == string(report.Name)) {
			response.Measures = append(response.Measures, h.message(ctx, report, int(r.MaxPoints)))
		}
	}
	return response, nil
}

func (h *measureHandler) message(ctx context.Context, r measure.Report, maxPoints int) *pb.Measure {
	m := &pb.Measure{
		Repo: string(r.Repo), Task: string(r.Task), Name: string(r.Name), From: string(r.From), MinChange: r.MinChange,
		State: string(r.State), Warning: r.Warning, RunsSpent: int32(r.Spent), Budget: measure.Budget,
	}
	var latest *measure.Point
	for i := range r.Points {
		p := &r.Points[i]
		if latest == nil || p.OnMain || !latest.OnMain {
			latest = p
		}
		if i >= len(r.Points)-maxPoints {
			m.Points = append(m.Points, pointMessage(p))
		}
	}
	if latest != nil {
		m.Latest = pointMessage(latest)
	}
	for _, s := range r.Steps {
		step := &pb.MeasureStep{Change: "fell", Before: s.Before, After: s.After, Confidence: s.Confidence, Pairs: int32(s.Pairs), Machine: string(s.Machine)}
		if s.After > s.Before {
			step.Change = "rose"
		}
		for i, d := range h.descriptions.describe(ctx, r.Repo, s.Commits...) {
			step.Commits = append(step.Commits, commitMessage(s.Commits[i], d))
		}
		m.Steps = append(m.Steps, step)
	}
	return m
}

func pointMessage(p *measure.Point) *pb.MeasurePoint {
	return &pb.MeasurePoint{Commit: string(p.Commit), Value: p.Value, TaskId: string(p.Attempt), Machine: string(p.Machine), OfSearch: p.OfSearch}
}
