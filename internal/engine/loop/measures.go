package loop

import (
	"context"

	"github.com/scheduler/scheduler/internal/core/planner/measure"
)

// Measures returns how the measures of all repositories stand. The answer may be shared, and must not be changed.
func (r *Requests) Measures(ctx context.Context) ([]measure.Report, error) {
	return r.measures.get(ctx, r, measuresQuestion{}, measuresQuestion{})
}

type measuresQuestion struct{}

func (measuresQuestion) run(s *session) ([]measure.Report, error) { return s.planner.Measures(), nil }
