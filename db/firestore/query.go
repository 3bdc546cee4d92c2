package firestore

import (
	"context"
	"slices"
	"time"

	"cloud.google.com/go/firestore"
	"cloud.google.com/go/firestore/apiv1/firestorepb"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
	"github.com/scheduler/scheduler/types"
)

// plan is how an index narrows a query down. The rest is checked here, so that a few indexes serve all queries.
type plan struct {
	queries []firestore.Query
	// enough, if set, is how many matches will do, since the one query has the newest first.
	enough int
}

// wanted is what the queries of tasks and of jobs have in common.
type wanted struct {
	id     string
	newest int
	before db.Position
}

func (w wanted) admits(p db.Position) bool {
	return is(p.ID, w.id) && (w.before.ID == "" || p.Compare(w.before) < 0)
}

// is reports whether a value is the wanted one, if any is.
func is[T comparable](value, wanted T) bool { return wanted == *new(T) || value == wanted }

func oneQuery(query firestore.Query) plan { return plan{queries: []firestore.Query{query}} }

func (w wanted) newestOf(query firestore.Query) plan {
	query = query.OrderBy("created", firestore.Desc).OrderBy("id", firestore.Desc)
	if w.before.ID != "" {
		query = query.StartAfter(w.before.Created.Truncate(time.Microsecond), w.before.ID)
	}
	return plan{queries: []firestore.Query{query}, enough: max(0, w.newest)}
}

// newestInShards takes the shards with each of the signs.
func (w wanted) newestInShards(query firestore.Query, signs ...int) plan {
	var all []int
	for _, sign := range signs {
		for shard := range shards {
			all = append(all, sign*(shard+1))
		}
	}
	return w.newestOf(query.Where("shard", "in", all))
}

func (s *store) withID(in collection, id string) plan {
	return oneQuery(s.collection(in).Where(firestore.DocumentID, "==", s.collection(in).Doc(scatter(in, id))))
}

func (s *store) atCommits(in collection, repo types.Repo, commits []types.CommitID) (p plan) {
	var places []string
	for _, commit := range commits {
		places = append(places, scatter(repo, commit))
	}
	slices.Sort(places)
	for some := range slices.Chunk(slices.Compact(places), maxInValues) {
		p.queries = append(p.queries, s.collection(in).Where("place", "in", some))
	}
	return p
}

func (s *store) planTasks(q db.TaskQuery, w wanted) plan {
	switch all := s.collection(tasks).Query; {
	case q.Commits != nil:
		return s.atCommits(tasks, q.Repo, q.Commits)
	case q.ID != "":
		return s.withID(tasks, w.id)
	case q.ReuseKey != "":
		return w.newestOf(all.Where("reuse_key", "==", string(q.ReuseKey)))
	case q.Unfinished:
		return oneQuery(all.Where("open", "==", true))
	case q.Name != "":
		return w.newestOf(all.Where("series", "==", scatter(q.Repo, q.Name)))
	default:
		return w.newestInShards(all, 1)
	}
}

func (s *store) planJobs(q db.JobQuery, w wanted) plan {
	switch all := s.collection(jobs).Query; {
	case q.Commits != nil:
		return s.atCommits(jobs, q.Repo, q.Commits)
	case q.ID != "":
		return s.withID(jobs, w.id)
	case q.OpenRequests:
		return oneQuery(all.Where("open", "==", true))
	case q.Requests:
		return w.newestInShards(all, -1)
	default:
		return w.newestInShards(all, -1, 1)
	}
}

func (s *store) Tasks(ctx context.Context, q db.TaskQuery) ([]*types.Task, error) {
	w := wanted{string(q.ID), q.Newest, q.Before}
	found, err := taskTable.find(ctx, s, s.planTasks(q, w), w, func(t *types.Task) bool {
		return is(t.Repo, q.Repo) && is(t.Name, q.Name) && is(t.ReuseKey, q.ReuseKey) && is(t.Status, q.Status) &&
			is(!t.Status.Done(), q.Unfinished) && (q.WithDiscarded || !t.Discarded)
	})
	return found, s.errorf("read tasks from", err)
}

func (s *store) Jobs(ctx context.Context, q db.JobQuery) ([]*types.Job, error) {
	w := wanted{string(q.ID), q.Newest, q.Before}
	found, err := jobTable.find(ctx, s, s.planJobs(q, w), w, func(j *types.Job) bool {
		return is(j.Repo, q.Repo) && is(j.Kind != types.JobRegular, q.Requests) && is(contract.IsOpenRequest(j), q.OpenRequests)
	})
	return found, s.errorf("read jobs from", err)
}

func (s *store) CountTasks(ctx context.Context, before time.Time) (int64, error) {
	const name = "count"
	var result firestore.AggregationResult
	_, err := s.settle(ctx)
	if err == nil {
		query := wanted{before: db.Before(before)}.newestInShards(s.collection(tasks).Query, 1).queries[0]
		result, err = query.NewAggregationQuery().WithCount(name).Get(ctx)
	}
	count, _ := result[name].(*firestorepb.Value)
	return count.GetIntegerValue(), s.errorf("count tasks in", err)
}
