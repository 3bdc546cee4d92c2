package github

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// headMemory is for how long a request's head is remembered after polling has passed it. Another caller may still list it.
const headMemory = time.Hour

// requestKey is a pull request, and the second in which somebody asked to land it.
type requestKey struct {
	number githost.Number
	second int64
}

// requestedHeads remembers the commit that each request was for. Many polls list the same comment, and anybody can write
// one, so looking its commit up each time would let a few comments use up the rate limit.
type requestedHeads struct {
	mutex sync.Mutex
	known map[requestKey]githost.CommitPrefix
}

func (r *requestedHeads) get(key requestKey) (head githost.CommitPrefix, found bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	head, found = r.known[key]
	return head, found
}

func (r *requestedHeads) put(key requestKey, head githost.CommitPrefix) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.known == nil {
		r.known = map[requestKey]githost.CommitPrefix{}
	}
	r.known[key] = head
}

func (r *requestedHeads) forgetBefore(limit time.Time) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	maps.DeleteFunc(r.known, func(key requestKey, _ githost.CommitPrefix) bool { return key.second < limit.Unix() })
}

// requestedHead is headAt, and asks GitHub only once for each request.
func (h *Host) requestedHead(ctx context.Context, key requestKey) (githost.CommitPrefix, error) {
	if head, found := h.heads.get(key); found {
		return head, nil
	}
	head, err := h.headAt(ctx, key.number, time.Unix(key.second, 0))
	if err == nil {
		h.heads.put(key, head)
	}
	return head, err
}

// headAt returns a pull request's head at a time, or "" if that is not certain. The dates in commits cannot tell,
// because their authors choose them. The activity of the head's repository has the time of each push.
func (h *Host) headAt(ctx context.Context, number githost.Number, at time.Time) (githost.CommitPrefix, error) {
	pull, err := h.pull(ctx, number)
	if err != nil {
		return "", unlessHidden(err)
	}
	owner, name, found := strings.Cut(pull.GetHead().GetRepo().GetFullName(), "/")
	if !found {
		return "", nil
	}
	pushes, err := read(ctx, h, "list the pushes", func(ctx context.Context) ([]*gh.RepositoryActivity, *gh.Response, error) {
		return h.client.Repositories.ListRepositoryActivities(ctx, owner, name, &gh.ListRepositoryActivityOptions{
			Ref: "refs/heads/" + pull.GetHead().GetRef(), Direction: "desc", PerPage: pageSize,
		})
	})
	if err != nil {
		return "", unlessHidden(err)
	}
	last := slices.IndexFunc(pushes, func(push *gh.RepositoryActivity) bool { return !push.GetTimestamp().After(at) })
	// Times are in whole seconds, so a push in the comment's own second may have come after it.
	if last < 0 || pushes[last].GetTimestamp().Time.Equal(at) {
		return "", nil
	}
	return githost.CommitPrefix(pushes[last].After), nil
}

// unlessHidden drops an error that another try would repeat, as for a private fork. One such comment must not hold up
// all other requests.
func unlessHidden(err error) error {
	if githost.Is(err, githost.NotFound) || githost.Is(err, githost.Denied) || githost.Is(err, githost.Invalid) {
		return nil
	}
	return err
}
