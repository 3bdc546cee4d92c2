package report

import (
	"strings"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// Headline returns a culprit's headline. workingCopy is the commit that stands for the uncommitted changes, or "". The
// user has made no such commit, so it is not called one.
func Headline(c planner.Culprit, workingCopy types.CommitID) string {
	if workingCopy == "" {
		return Clean(c.Headline())
	}
	return Clean(strings.ReplaceAll(c.Headline(), " by commit "+workingCopy.Short(), " by the uncommitted changes in the working copy"))
}
