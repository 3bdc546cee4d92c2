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

// plan is the Firestore queries that narrow down a query for attempts or jobs. Each uses one index, and the
// remaining conditions are checked on the results, so that a few indexes serve all queries.
type plan struct {
	queries []firestore.Query
	// enough, if above zero, is the number of matches after which reading can stop. It is set only if there is one
	// query, and that returns the newest first.
	enough int
}

// selection holds the conditions that queries for attempts and for jobs have in common.
type selection struct {
	id     string
	newest int
	before db.Position
}

func (w selection) admits(p db.Position) bool {
	return is(p.ID, w.id) && (w.before.ID == "" || p.Compare(w.before) < 0)
}

// is reports whether a value meets a condition of a query: it equals want, or want is zero and so sets no condition.
func is[T comparable](value, want T) bool { return want == *new(T) || value == want }

func oneQuery(query firestore.Query) plan { return plan{queries: []firestore.Query{query}} }

func (w selection) newestFirst(query firestore.Query) plan {
	query = query.OrderBy("created", firestore.Desc).OrderBy("id", firestore.Desc)
	if w.before.ID != "" {
		query = query.StartAfter(w.before.Created.Truncate(time.Microsecond), w.before.ID)
	}
	return plan{queries: []firestore.Query{query}, enough: max(0, w.newest)}
}

// newestInShards reads the index by time, in the shards that have one of the signs.
func (w selection) newestInShards(query firestore.Query, signs ...int) plan {
	return w.newestFirst(query.Where("shard", "in", shardValues(signs...)))
}

func (s *store) withID(in collectionID, id string) plan {
	return oneQuery(s.collection(in).Where(firestore.DocumentID, "==", s.collection(in).Doc(hashKey(in, id))))
}

// atCommits returns several queries if there are more commits than one "in" filter takes.
func (s *store) atCommits(in collectionID, repo types.Repo, commits []types.CommitID) (p plan) {
	var places []string
	for _, commit := range commits {
		places = append(places, hashKey(repo, commit))
	}
	slices.Sort(places)
	for some := range slices.Chunk(slices.Compact(places), maxInValues) {
		p.queries = append(p.queries, s.collection(in).Where("place", "in", some))
	}
	return p
}

func (s *store) planTasks(q db.TaskQuery, w selection) plan {
	all := s.collection(tasksCollection).Query
	switch {
	case q.Commits != nil:
		return s.atCommits(tasksCollection, q.Repo, q.Commits)
	case q.ID != "":
		return s.withID(tasksCollection, w.id)
	case q.ReuseKey != "":
		return w.newestFirst(all.Where("reuse_key", "==", string(q.ReuseKey)))
	case q.Unfinished:
		return oneQuery(all.Where("open", "==", true))
	case q.Name != "":
		return w.newestFirst(all.Where("series", "==", hashKey(q.Repo, q.Name)))
	default:
		return w.newestInShards(all, 1)
	}
}

func (s *store) planJobs(q db.JobQuery, w selection) plan {
	all := s.collection(jobsCollection).Query
	switch {
	case q.Commits != nil:
		return s.atCommits(jobsCollection, q.Repo, q.Commits)
	case q.ID != "":
		return s.withID(jobsCollection, w.id)
	case q.OpenRequests:
		return oneQuery(all.Where("open", "==", true))
	case q.Requests:
		return w.newestInShards(all, -1)
	default:
		return w.newestInShards(all, -1, 1)
	}
}

func (s *store) Tasks(ctx context.Context, q db.TaskQuery) ([]*types.Task, error) {
	w := selection{string(q.ID), q.Newest, q.Before}
	found, err := taskTable.find(ctx, s, s.planTasks(q, w), w, func(t *types.Task) bool {
		return is(t.Repo, q.Repo) && is(t.Name, q.Name) && is(t.ReuseKey, q.ReuseKey) && is(t.Status, q.Status) &&
			is(!t.Status.Done(), q.Unfinished) && (q.WithDiscarded || !t.Discarded)
	})
	return found, s.wrapError("read tasks from", err)
}

func (s *store) Jobs(ctx context.Context, q db.JobQuery) ([]*types.Job, error) {
	w := selection{string(q.ID), q.Newest, q.Before}
	found, err := jobTable.find(ctx, s, s.planJobs(q, w), w, func(j *types.Job) bool {
		return is(j.Repo, q.Repo) && is(j.Kind != types.JobRegular, q.Requests) && is(contract.IsOpenRequest(j), q.OpenRequests)
	})
	return found, s.wrapError("read jobs from", err)
}

func (s *store) CountTasks(ctx context.Context, before time.Time) (int64, error) {
	const name = "count"
	var result firestore.AggregationResult
	_, err := s.finishJournal(ctx)
	if err == nil {
		query := selection{before: db.Before(before)}.newestInShards(s.collection(tasksCollection).Query, 1).queries[0]
		result, err = query.NewAggregationQuery().WithCount(name).Get(ctx)
	}
	count, _ := result[name].(*firestorepb.Value)
	return count.GetIntegerValue(), s.wrapError("count tasks in", err)
}
