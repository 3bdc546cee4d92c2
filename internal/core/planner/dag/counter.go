package dag

// Counter counts the ancestors that a commit has within a group of commits. It
// is working space that can be reused for any graph. The zero value is ready.
type Counter struct {
	// counts holds the results so far, by position.
	counts []int
	// stamps marks the commits that countMerged has visited. Each call uses two
	// values above all earlier ones, so the slice never has to be cleared.
	stamps    []int
	lastStamp int
}

// Count returns how many commits a commit reaches through parents of its own
// group, itself included. Commits with the same number in groups, which is
// indexed by position, are one group.
//
// The commits of a group must be counted in order of position, because each count
// builds on a parent's count. This makes a commit with one parent cost constant time.
func (c *Counter) Count(g *Graph, groups []int, position int) int {
	if len(c.counts) < g.Len() {
		// Allocate twice the size, so that a window that grows one commit at a time seldom reallocates.
		*c = Counter{counts: make([]int, 2*g.Len()), stamps: make([]int, 2*g.Len())}
	}
	count, parents := 1, g.parents[position]
	for i, parent := range parents {
		if groups[parent] != groups[position] {
			continue
		}
		count += c.counts[parent]
		if i+1 < len(parents) {
			count += c.countMerged(g, groups, position, parent)
		}
		break
	}
	c.counts[position] = count
	return count
}

// countMerged counts the commits of the group that a merge reaches and that
// base, one of its parents, does not. The counts of the parents cannot simply
// be added, because they share ancestors.
//
// It walks down the positions and hands one of two stamps from each commit to
// its parents: "shared" from base, and "added" from the other parents. Shared
// overrides added. All children of a commit come before it in this walk, so its
// stamp is final when the walk reaches it. The walk stops when no added commit
// is left, which is at about the place where the merged branch forked.
func (c *Counter) countMerged(g *Graph, groups []int, merge, base int) (count int) {
	c.lastStamp += 2
	added, shared := c.lastStamp-1, c.lastStamp
	waiting := 0 // added commits that the walk has yet to reach
	stampParents := func(child, stamp int) {
		for _, parent := range g.parents[child] {
			old := c.stamps[parent]
			if old >= stamp || groups[parent] != groups[merge] {
				continue
			}
			c.stamps[parent] = stamp
			if stamp == added {
				waiting++
			} else if old == added {
				waiting--
			}
		}
	}
	c.stamps[base] = shared
	stampParents(merge, added)
	for i := merge - 1; waiting > 0; i-- {
		if c.stamps[i] == added {
			count++
			waiting--
		}
		if c.stamps[i] >= added {
			stampParents(i, c.stamps[i])
		}
	}
	return count
}
