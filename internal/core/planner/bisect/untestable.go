package bisect

// Untestable commits come in stretches, such as the commits between a broken build and its repair. A commit next to one
// is therefore likely to be untestable too. Nearness is measured by position, which follows the commits' times.

const (
	// likelyUntestable is the chance that a commit between two untestable ones is untestable.
	likelyUntestable = 0.8
	// maxProbes is how many commits of a stretch must turn out to be untestable, with no result between them, before
	// the rest of it is taken to be untestable without a run.
	maxProbes = 16
)

// avoidUntestable raises the cost of the commits that are likely to give no result, and rules out long stretches of them.
func (e *Evidence) avoidUntestable() {
	// The ends of the window count as testable. stretch holds the untestable commits since the last that had a result.
	lastTested, stretch := -1, []int(nil)
	for i := 0; i <= len(e.Commits); i++ {
		switch {
		case i == len(e.Commits) || len(e.Commits[i].Results) > 0:
			if len(stretch) > 0 {
				e.raiseCosts(lastTested, stretch[0], stretch[len(stretch)-1], i, len(stretch) >= maxProbes)
			}
			lastTested, stretch = i, stretch[:0]
		case e.Commits[i].Cost == 0:
			stretch = append(stretch, i)
		}
	}
}

// raiseCosts handles the commits between two tested ones, among which first and last are the outermost untestable ones.
func (e *Evidence) raiseCosts(before, first, last, after int, ruleOut bool) {
	for i := before + 1; i < after; i++ {
		chance := likelyUntestable
		switch {
		case i < first:
			chance *= float64(i-before) / float64(first-before)
		case i > last:
			chance *= float64(after-i) / float64(after-last)
		case ruleOut:
			e.Commits[i].Cost = 0
		}
		e.Commits[i].Cost /= 1 - chance
	}
}
