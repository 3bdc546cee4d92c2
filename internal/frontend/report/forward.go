package report

import "github.com/scheduler/scheduler/internal/frontend/format"

// These belong to package format. They are here for the commands that still call them through this package.
var (
	Ago            = format.Ago
	Asks           = format.Requirements
	Breaks         = format.Breaks
	Count          = format.Count
	Elapsed        = format.Elapsed
	HeadVerdict    = format.HeadVerdict
	Number         = format.Number
	Quota          = format.Quota
	Span           = format.PreciseElapsed
	Took           = format.Took
	UnfinishedJobs = format.UnfinishedJobs
)
