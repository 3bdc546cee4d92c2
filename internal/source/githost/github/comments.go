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
	h.heads.forgetBefore(since.Add(-headMemory))
	var requests []githost.Request
	for _, comment := range comments {
		action, head, isCommand := githost.ParseCommand(comment.GetBody())
		number, onPull := pullOf(comment)
		if !isCommand || !onPull || !comment.GetUpdatedAt().Equal(comment.GetCreatedAt()) {
			continue
		}
		made := comment.GetCreatedAt().UTC()
		if action == githost.Land && head == "" {
			head, err = h.requestedHead(ctx, requestKey{number, made.Unix()})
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
