package github

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	gh "github.com/google/go-github/v88/github"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// comments lists the comments of one pull request, or with the number 0 those of all issues and pull requests. They
// come oldest first.
func (h *Host) comments(ctx context.Context, number githost.Number, since *time.Time) ([]*gh.IssueComment, error) {
	return list(ctx, h, "list the comments", func(ctx context.Context, page gh.ListOptions) ([]*gh.IssueComment, *gh.Response, error) {
		return h.client.Issues.ListComments(ctx, h.owner, h.name, int(number), &gh.IssueListCommentsOptions{Since: since, ListOptions: page})
	})
}

// Requests implements githost.Host.
func (h *Host) Requests(ctx context.Context, since time.Time) ([]githost.Request, error) {
	comments, err := h.comments(ctx, 0, new(since.Add(-time.Second).UTC()))
	if err != nil {
		return nil, err
	}
	var requests []githost.Request
	for _, comment := range comments {
		action, head, isCommand := githost.ParseCommand(comment.GetBody())
		number, onPull := pullOf(comment)
		if !isCommand || !onPull || !comment.GetUpdatedAt().Equal(comment.GetCreatedAt()) {
			continue
		}
		made := comment.GetCreatedAt().UTC()
		if action == githost.Land && head == "" {
			head, err = h.headAt(ctx, number, made)
			if err != nil {
				return nil, err
			}
		}
		requests = append(requests, githost.Request{
			ID: githost.RequestID(strconv.FormatInt(comment.GetID(), 10)), Change: number, Action: action,
			Author: githost.User(comment.GetUser().GetLogin()), Time: made, Head: head,
		})
	}
	return requests, nil
}

// pullOf reads a comment's address, which ends in "/pull/7#issuecomment-1" unless the comment is on an issue.
func pullOf(comment *gh.IssueComment) (_ githost.Number, found bool) {
	page, _, _ := strings.Cut(comment.GetHTMLURL(), "#")
	number, err := strconv.ParseInt(path.Base(page), 10, 64)
	return githost.Number(number), err == nil && path.Base(path.Dir(page)) == "pull"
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

// SetComment implements githost.Host.
func (h *Host) SetComment(ctx context.Context, number githost.Number, comment githost.Comment) error {
	self, err := h.self(ctx)
	if err != nil {
		return err
	}
	comments, err := h.comments(ctx, number, nil)
	if err != nil {
		return err
	}
	body := comment.Markdown()
	ours := slices.IndexFunc(comments, func(c *gh.IssueComment) bool { return c.GetUser().GetLogin() == self && comment.Key.Marks(c.GetBody()) })
	if ours >= 0 && comments[ours].GetBody() == body {
		return nil
	}
	_, err = write(ctx, h, "write a comment", func(ctx context.Context) (*gh.IssueComment, *gh.Response, error) {
		if ours >= 0 {
			return h.client.Issues.EditComment(ctx, h.owner, h.name, comments[ours].GetID(), &gh.IssueComment{Body: &body})
		}
		return h.client.Issues.CreateComment(ctx, h.owner, h.name, int(number), &gh.IssueComment{Body: &body})
	})
	return err
}
