package planner

import (
	"cmp"
	"container/heap"
	"math"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// class groups the candidates whose order among each other is kept in one queue.
type class int

const (
	regularClass class = iota
	searchClass
	requestClass
	classes
)

// candidate is a task that could start now.
type candidate struct {
	scope *scope
	task  *spec.Task
	// request is set for a forced or try task.
	request *request
	// behalf is the task that the run is for: task itself, or one that depends on it.
	behalf  types.TaskName
	purpose types.Purpose
	class   class

	// score is before decay. A request's grows by hourly for each hour since time.
	score, hourly float64
	base          float64
	// rank orders a class: the logarithm of the decayed score for regular candidates, else the score.
	rank float64
	// time is that of the commit, or of the oldest job that waits for a request's task.
	time     time.Time
	position int

	queue *queue
	index int
}

// before orders candidates of one class, best first. No two are equal.
func (c *candidate) before(other *candidate) bool {
	if c.rank != other.rank {
		return c.rank > other.rank
	}
	a, b := c.scope.state, other.scope.state
	return cmp.Or(
		other.time.Compare(c.time),
		cmp.Compare(a.Repo, b.Repo),
		cmp.Compare(other.position, c.position),
		cmp.Compare(c.task.Name, other.task.Name),
		cmp.Compare(c.behalf, other.behalf),
		cmp.Compare(a.Commit, b.Commit),
		cmp.Compare(a.Patch.Ref, b.Patch.Ref),
		cmp.Compare(a.Patch.Issue, b.Patch.Issue),
		cmp.Compare(a.Patch.Patchset, b.Patch.Patchset),
		cmp.Compare(a.Patch.Server, b.Patch.Server),
		cmp.Compare(a.Patch.Repo, b.Patch.Repo),
		cmp.Compare(c.scope.forcedJob, other.scope.forcedJob),
	) < 0
}

// better returns the candidate that should start first. Either may be nil.
func (p *Planner) better(a, b *candidate) *candidate {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	if a.class == b.class {
		if a.before(b) {
			return a
		}
		return b
	}
	rank := func(c *candidate) float64 {
		if c.class == regularClass {
			return c.rank
		}
		return math.Log(c.score) + p.youth(p.now)
	}
	if cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.class, b.class)) > 0 {
		return a
	}
	return b
}

// replace takes a list's candidates out of their queues, and puts in new ones.
func replace(list *[]*candidate, with []*candidate) {
	for _, c := range *list {
		heap.Remove(c.queue, c.index)
	}
	for _, c := range with {
		c.queue = &c.shape().queues[c.class]
		heap.Push(c.queue, c)
	}
	*list = with
}

func (c *candidate) shape() *shape { return c.scope.shapeFor(c.task) }

// queue is a heap with the best candidate on top.
type queue []*candidate

func (q queue) top() *candidate {
	if len(q) == 0 {
		return nil
	}
	return q[0]
}

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].before(q[j]) }

func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *queue) Push(item any) {
	c := item.(*candidate)
	c.index = len(*q)
	*q = append(*q, c)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	c := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return c
}
