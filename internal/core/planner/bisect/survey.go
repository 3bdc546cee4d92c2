package bisect

import (
	"math/bits"
	"slices"
)

// The models look for one change, and the two ends of a range tell the most about whether there is one. But ends that
// behave alike may hide a change that was made and undone. So the commits between them are surveyed before "nothing changed" is said.

const (
	// surveyParts is the number of equal parts of a range, each of which must have a result.
	surveyParts = 16
	// surveyFrom is the weight of "nothing changed" from which the survey is made. Its runs count toward that answer too.
	surveyFrom = 0.8
	// knownEnd is how many results an end of the range needs for its behaviour to count as known.
	knownEnd = 4
	// oddRuns is how many runs in a row show that a commit behaves unlike the ends. Chance hardly ever gives that many.
	oddRuns = 16
)

// survey returns the run that the survey needs next, if it needs one. If it has found a commit that behaves unlike the ends, it
// returns its position instead, and otherwise -1.
// Unless it seems that nothing changed, it only goes on with a commit that is already suspicious.
func (e *Evidence) survey(belief Belief, seemsUnchanged bool) (_ Check, odd int) {
	hasResults := func(c Commit) bool { return len(c.Results) > 0 }
	oldest, newest := slices.IndexFunc(e.Commits, hasResults), len(e.Commits)-1
	for newest > oldest && !hasResults(e.Commits[newest]) {
		newest--
	}
	leastResults := 1
	if !seemsUnchanged {
		if oldest < 0 || min(len(e.Commits[oldest].Results), len(e.Commits[newest].Results)) < knownEnd {
			return Check{}, -1
		}
		leastResults = 2
	}
	for position := newest - 1; position > oldest; position-- {
		c := e.Commits[position]
		switch {
		case len(c.Results) < leastResults || !belief.IsOdd(position, oldest, newest):
		case len(c.Results) >= oddRuns:
			return Check{}, position
		case c.Cost == 0:
		case lastBegan(c) > lastBegan(e.Commits[newest]) && e.Commits[newest].Cost > 0 && bits.OnesCount(uint(len(c.Results)))%2 == 1:
			// The two take turns, so that a change of the machine affects both. The turns follow no period, since the command's failures might.
			return Check{RunAt: []int{newest}}, -1
		default:
			return Check{RunAt: []int{position}}, -1
		}
	}
	for part := 0; seemsUnchanged && part < surveyParts; part++ {
		if position := e.toSurvey(part*len(e.Commits)/surveyParts, (part+1)*len(e.Commits)/surveyParts); position >= 0 {
			return Check{RunAt: []int{position}}, -1
		}
	}
	return Check{}, -1
}

func lastBegan(c Commit) (last int64) {
	for _, r := range c.Results {
		last = max(last, r.Order.Began)
	}
	return last
}

// toSurvey returns the middle one of the commits from start up to end that can run. It returns -1 if none can, or if one has a result.
func (e *Evidence) toSurvey(start, end int) int {
	var choices []int
	for position := start; position < end; position++ {
		c := &e.Commits[position]
		if len(c.Results) > 0 {
			return -1
		}
		if c.Cost > 0 {
			choices = append(choices, position)
		}
	}
	if len(choices) == 0 {
		return -1
	}
	return choices[len(choices)/2]
}
