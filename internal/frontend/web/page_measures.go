package web

import (
	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

const (
	// maxCharts is how many measures a page draws. If there are more, it links to the others.
	maxCharts = 12
	// chartPoints is how many of a measure's newest numbers its chart shows.
	chartPoints = 400
)

// measuresPage shows the numbers that tasks report, each with a chart by commit.
type measuresPage struct{ api pb.MeasureServiceHandler }

type measureData struct {
	*pb.Measure
	Chart measureChart
}

func (p measuresPage) show(r *request) error {
	found, err := p.api.ListMeasures(r.ctx, &pb.ListMeasuresRequest{Repo: r.Field("repo"), Task: r.Field("task"), Name: r.Field("name"), MaxPoints: chartPoints})
	if err != nil {
		return err
	}
	var measures []measureData
	for i, m := range found.Measures {
		data := measureData{Measure: m}
		if i < maxCharts {
			data.Chart = chartOf(m)
		}
		measures = append(measures, data)
	}
	return render(r, "measures", measures)
}
