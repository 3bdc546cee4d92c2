package planner

import (
	"fmt"

	"github.com/scheduler/scheduler/internal/core/spec"
)

// explainWithPaths explains a task, and says so if the commit shares its result with others. Such a task waits, if it
// does, at only one of those commits, and is explained as it stands there.
func (e *explainer) explainWithPaths(t *spec.Task) Explanation {
	if e.commit == nil {
		return e.explain(t)
	}
	site, there := e.commit.RegularSite(t)
	atSite := *e
	atSite.commit, atSite.scope = site, &site.Scope
	x := atSite.explain(there)
	x.StandsFrom = e.commit.StandsFrom(t)
	switch {
	case x.StandsFrom != "":
		x.Summary = fmt.Sprintf("Nothing in its paths has changed since commit %s, so the result stands from there. %s", x.StandsFrom.Short(), x.Summary)
	case site != e.commit:
		x.Summary = fmt.Sprintf("It is run at commit %s, which changes none of its paths. %s", site.ID.Short(), x.Summary)
	}
	return x
}
