package changepoint

import "slices"

// Trim returns a question that has the same answer and fewer commits, with the number of those that it leaves out
// at the start. It shares no commits with the original. Some commit must have a prior.
//
// A search in a long window is about a short stretch of it, and the cost of Weigh grows with the number of commits.
func (q *Question) Trim() (trimmed *Question, offset int) {
	// A commit before the first with a prior cannot contain the change, so its results lie before all of them.
	start := slices.IndexFunc(q.Commits, func(c Commit) bool { return c.Prior > 0 || c.Cost > 0 || c.UnderWay > 0 })
	end := len(q.Commits)
	for q.Commits[end-1] == (Commit{}) {
		end--
	}
	short := *q
	short.Graph, short.Commits = q.Graph.slice(start, end), slices.Clone(q.Commits[start:end])
	for _, c := range q.Commits[:start] {
		short.Before = short.Before.Plus(c.Counts)
	}
	return &short, start
}

// slice returns the graph of the commits from start up to end. No path between two of them leads through another commit.
func (g *Graph) slice(start, end int) *Graph {
	short := &Graph{firstParent: make([]int32, end-start), merged: make([][]int32, end-start)}
	for i := range short.firstParent {
		short.firstParent[i] = max(-1, g.firstParent[start+i]-int32(start))
		for _, other := range g.merged[start+i] {
			if int(other) >= start {
				short.merged[i] = append(short.merged[i], other-int32(start))
			}
		}
	}
	return short
}
