package history

import (
	"cmp"
	"container/heap"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/scheduler/scheduler/types"
)

// MaxCommits bounds the size of a window, and so of a blamelist. Beyond it the oldest commits are left out.
const MaxCommits = 20_000

const (
	// maxMisdated is how many commits in a row may seem too old without ending the
	// window, if a young one comes before them. A commit's time can be wrong.
	maxMisdated = 5
	// minPast is the fewest first-parent commits that are kept as Past.
	minPast = 10
)

// Role says what may happen at a commit.
type Role int

const (
	// Scheduled commits are inside the window: they get jobs and join blamelists.
	Scheduled Role = iota
	// Boundary is a commit from which a range, or a side branch of the window,
	// starts. Only the culprit search runs there, to see a parent pass.
	Boundary
	// Past commits have left the window. Nothing runs there, but their results
	// tell an old failure from a new one.
	Past
)

// Commit is a commit of a window.
type Commit struct {
	ID      types.CommitID
	Parents []types.CommitID
	// Time is when the commit joined its branch, and never before a parent's.
	Time time.Time
	Role Role
	// Head is set for a scheduled commit that is the head of one of the branches.
	Head bool
	// OnMain is set for the head of the main branch and its ancestors.
	OnMain bool
	// Branches names the branches that the commit belongs to, and HeadOf those among them whose head it is.
	// AssignBranches sets both. Commits share the slices, so they must not be changed.
	Branches, HeadOf []string
}

// HasSameBranches reports whether two versions of a commit belong to the same branches.
func (c *Commit) HasSameBranches(other *Commit) bool {
	return c.OnMain == other.OnMain && slices.Equal(c.Branches, other.Branches)
}

// Equal reports whether two windows of one graph hold the same commits, in the same state.
func Equal(a, b []Commit) bool {
	return slices.EqualFunc(a, b, func(x, y Commit) bool {
		return x.ID == y.ID && x.Time.Equal(y.Time) && x.Role == y.Role && x.Head == y.Head && x.HasSameBranches(&y)
	})
}

// Branch is a head to schedule from.
type Branch struct {
	Head types.CommitID
	// MinCommits is how many first-parent commits are scheduled whatever their age.
	MinCommits int
}

// Query describes a window.
type Query struct {
	// Branches come in order of precedence. A commit that several have gets its age and role from the first.
	Branches []Branch
	// Since, unless zero, schedules the first-parent commits from that time on.
	Since time.Time
	// After, if set, leaves out that commit and its ancestors.
	After types.CommitID
	// Main is the head of the main branch. If it is not set, every commit counts as on main.
	Main types.CommitID
	// KeepPast extends the window backwards by as many first-parent commits as are scheduled, and by at
	// least minPast. These older commits, and the commits that they merged, get the role Past.
	KeepPast bool
	// MinPast, with KeepPast, is the fewest first-parent commits to keep from before the window.
	MinPast int
}

// Window is the commits that a Query selects: the recent first-parent commits of each branch, and every
// commit that they merged.
type Window struct {
	// Commits has parents before their children, and is the same for equal graphs.
	Commits []Commit
	// Truncated is set if MaxCommits left scheduled commits out.
	Truncated bool
}

// line is the first-parent history of a branch, newest first, as far as it is kept.
type line struct {
	commits []*node
	// scheduled counts the commits at the front that are scheduled. The rest are Past.
	scheduled int
	// guaranteed counts the commits at the front that are scheduled whatever their age.
	guaranteed int
}

// origin says through which first-parent commit of which branch a commit is reached.
type origin struct {
	// line is an index into walk.lines, and depth one into that line's commits. It may be past their end.
	line, depth int
	// firstParent is set if the commit is that first-parent commit itself rather than one that it merged.
	firstParent bool
}

// precedes reports whether an origin wins over another. The earlier branch wins and,
// on one branch, the older merge, because that is when the commit joined it.
func (o origin) precedes(other origin) bool {
	return o.line < other.line || o.line == other.line && o.depth > other.depth
}

// Window selects commits. Heads that the graph lacks are ignored.
func (g *Graph) Window(q Query) Window {
	w := walk{origins: map[*node]origin{}}
	// An empty line with the highest precedence claims all its ancestors, and keeps none of them.
	if after := g.nodes[q.After]; after != nil {
		w.addLine(after, line{})
	}
	heads := map[*node]bool{}
	for i, b := range q.Branches {
		head := g.nodes[b.Head]
		if head == nil {
			continue
		}
		// The first branch is added even if it is idle, so that its old commits stay old on the others.
		if l := lineOf(head, b, q); l.scheduled > 0 || i == 0 {
			heads[head] = true
			w.addLine(head, l)
		}
	}
	selected := w.run()
	if q.After == "" {
		w.addGuaranteed(selected)
	}
	w.addBoundaries(selected)
	return assemble(selected, heads, g.nodes[q.Main])
}

// assemble completes the selected commits, which have only a time and a role, and puts them in order. main may be nil.
func assemble(selected map[*node]*Commit, heads map[*node]bool, main *node) Window {
	// Parents come first, so that a parent's time is final before it raises a child's.
	nodes := slices.SortedFunc(maps.Keys(selected), func(a, b *node) int { return cmp.Compare(a.generation, b.generation) })
	var onMain map[*node]bool
	if main != nil && len(nodes) > 0 {
		onMain = reach([]*node{main}, nodes[0].generation)
	}
	for _, n := range nodes {
		c := selected[n]
		c.ID = n.id
		c.Head = heads[n] && c.Role == Scheduled
		c.OnMain = onMain == nil || onMain[n]
		for _, parent := range n.parents {
			c.Parents = append(c.Parents, parent.id)
			if p := selected[parent]; p != nil && p.Time.After(c.Time) {
				c.Time = p.Time
			}
		}
	}
	slices.SortFunc(nodes, func(a, b *node) int {
		return cmp.Or(selected[a].Time.Compare(selected[b].Time), cmp.Compare(a.generation, b.generation), cmp.Compare(a.id, b.id))
	})
	var window Window
	for i, n := range nodes {
		if i >= len(nodes)-MaxCommits {
			window.Commits = append(window.Commits, *selected[n])
		} else if selected[n].Role == Scheduled {
			window.Truncated = true
		}
	}
	return window
}

// lineOf follows first parents from a head, as far as a query keeps them.
func lineOf(head *node, b Branch, q Query) line {
	since := int64(math.MaxInt64)
	if !q.Since.IsZero() {
		since = q.Since.Add(time.Second - 1).Unix() // rounded up
	}
	var l line
	past := 0
	for n := head; n != nil && len(l.commits) <= MaxCommits; n = firstParent(n) {
		l.commits = append(l.commits, n)
		// This counts the commits since the last that was scheduled, n included.
		behind := len(l.commits) - l.scheduled
		if len(l.commits) <= b.MinCommits || n.seconds >= since && behind <= maxMisdated+1 {
			l.scheduled, behind = len(l.commits), 0
		}
		if q.KeepPast {
			past = max(l.scheduled, minPast, q.MinPast)
		}
		if behind > max(past, maxMisdated) {
			break
		}
	}
	l.commits = l.commits[:min(len(l.commits), l.scheduled+past)]
	l.guaranteed = min(b.MinCommits, l.scheduled)
	return l
}

func firstParent(n *node) *node {
	if len(n.parents) == 0 {
		return nil
	}
	return n.parents[0]
}

// walk finds the origin of each commit. It hands origins from children to their
// parents, in order of falling generation, so a commit's origin is final when it
// leaves the queue. Origins beyond the end of their line are handed on too, because
// they can take a commit from a later line. The walk ends when only such are left.
type walk struct {
	lines   []line
	origins map[*node]origin
	queue   byGeneration
	// kept counts the queued commits whose origin is within its line.
	kept int
}

func (w *walk) addLine(head *node, l line) {
	w.lines = append(w.lines, l)
	w.offer(head, origin{line: len(w.lines) - 1, firstParent: true})
}

// keeps reports whether commits with an origin belong in the window.
func (w *walk) keeps(o origin) bool { return o.depth < len(w.lines[o.line].commits) }

// offer queues a commit with an origin, unless it already has one that wins.
func (w *walk) offer(n *node, o origin) {
	old, queued := w.origins[n]
	switch {
	case !queued:
		heap.Push(&w.queue, n)
	case !o.precedes(old):
		return
	case w.keeps(old):
		w.kept--
	}
	w.origins[n] = o
	if w.keeps(o) {
		w.kept++
	}
}

// run returns the commits that are kept, each with the time and role of the first-parent commit that brought it.
func (w *walk) run() map[*node]*Commit {
	selected := map[*node]*Commit{}
	for w.kept > 0 {
		n := heap.Pop(&w.queue).(*node)
		o := w.origins[n]
		if w.keeps(o) {
			w.kept--
			l := w.lines[o.line]
			selected[n] = &Commit{Time: time.Unix(l.commits[o.depth].seconds, 0).UTC()}
			if o.depth >= l.scheduled {
				selected[n].Role = Past
			}
		}
		for i, parent := range n.parents {
			if i == 0 && o.firstParent {
				w.offer(parent, origin{line: o.line, depth: o.depth + 1, firstParent: true})
			} else {
				w.offer(parent, origin{line: o.line, depth: o.depth})
			}
		}
	}
	return selected
}

// addGuaranteed schedules the guaranteed commits of each line, even if they are too old on an earlier branch.
func (w *walk) addGuaranteed(selected map[*node]*Commit) {
	for _, l := range w.lines {
		for _, n := range l.commits[:l.guaranteed] {
			if c := selected[n]; c == nil || c.Role != Scheduled {
				selected[n] = &Commit{Time: time.Unix(n.seconds, 0).UTC()}
			}
		}
	}
}

// addBoundaries makes a Boundary of each unscheduled parent of a scheduled commit.
// The exception is where the first line simply reaches the end of the window. A query
// with After has no such place, because its first line is the one that is left out.
func (w *walk) addBoundaries(selected map[*node]*Commit) {
	var boundaries []*node
	for n, c := range selected {
		if c.Role != Scheduled {
			continue
		}
		for i, parent := range n.parents {
			o := w.origins[n]
			runsOut := i == 0 && o.firstParent && o.line == 0
			if p := selected[parent]; (p == nil || p.Role != Scheduled) && !runsOut {
				boundaries = append(boundaries, parent)
			}
		}
	}
	for _, n := range boundaries {
		if selected[n] == nil {
			selected[n] = &Commit{Time: time.Unix(n.seconds, 0).UTC()}
		}
		selected[n].Role = Boundary
	}
}

// byGeneration is a heap with the highest generation on top.
type byGeneration []*node

func (h byGeneration) Len() int           { return len(h) }
func (h byGeneration) Less(i, j int) bool { return h[i].generation > h[j].generation }
func (h byGeneration) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byGeneration) Push(n any)        { *h = append(*h, n.(*node)) }

func (h *byGeneration) Pop() any {
	n := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return n
}
