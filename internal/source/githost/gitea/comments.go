package gitea

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strconv"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// Requests implements githost.Host.
func (h *Host) Requests(ctx context.Context, since time.Time) ([]githost.Request, error) {
	comments, err := list(ctx, h, "list the comments", func(c *sdk.Client, page sdk.ListOptions) ([]*sdk.Comment, *sdk.Response, error) {
		return c.ListRepoIssueComments(h.owner, h.name, sdk.ListIssueCommentOptions{ListOptions: page, Since: since.UTC()})
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(comments, func(a, b *sdk.Comment) int { return cmp.Compare(a.ID, b.ID) })
	var requests []githost.Request
	for _, comment := range comments {
		action, head, isCommand := githost.ParseCommand(comment.Body)
		// A comment on an issue has no pull request's URL.
		number, err := strconv.ParseInt(path.Base(comment.PRURL), 10, 64)
		// A comment that was imported from another host stands under the name of whoever imported it.
		if !isCommand || err != nil || !comment.Updated.Equal(comment.Created) || comment.OriginalAuthor != "" {
			continue
		}
		if action == githost.Land && head == "" {
			head, err = h.headBefore(ctx, number, comment.ID)
			if err != nil {
				return nil, err
			}
		}
		requests = append(requests, githost.Request{
			ID: githost.RequestID(strconv.FormatInt(comment.ID, 10)), Change: githost.Number(number), Action: action,
			Author: nameOf(comment.Poster), Time: comment.Created.UTC(), Head: head,
		})
	}
	return requests, nil
}

// headBefore returns the commit of the last push that a pull request's timeline shows before a comment. Gitea adds a
// push to the timeline a moment after it has happened. So the answer may be too old, which is safe, but never too new.
func (h *Host) headBefore(ctx context.Context, number, commentID int64) (head githost.CommitPrefix, err error) {
	var pushed githost.CommitPrefix
	err = h.walkTimeline(ctx, number, func(event *sdk.TimelineComment) bool {
		if event.ID == commentID {
			head = pushed
		} else if event.Type == "pull_push" {
			pushed = pushedCommit(event.Body)
		}
		return event.ID != commentID
	})
	return head, err
}

// RetargetedAt implements githost.Host.
func (h *Host) RetargetedAt(ctx context.Context, number githost.Number) (at time.Time, err error) {
	err = h.walkTimeline(ctx, int64(number), func(event *sdk.TimelineComment) bool {
		if event.Type == "change_target_branch" {
			at = event.Created
		}
		return true
	})
	return at, err
}

// walkTimeline gives a pull request's events to visit, oldest first, until it returns false.
func (h *Host) walkTimeline(ctx context.Context, number int64, visit func(*sdk.TimelineComment) bool) error {
	// Gitea drops the comments on code from a page after it has cut the page, so even an empty page is not the last.
	const maxEmptyPages = 5
	for page, empty := 1, 0; page <= maxPages && empty < maxEmptyPages; page++ {
		events, err := h.timeline(ctx, number, page)
		if err != nil {
			return err
		}
		if len(events) == 0 {
			empty++
		}
		for _, event := range events {
			if more := visit(event); !more {
				return nil
			}
		}
	}
	return nil
}

func (h *Host) timeline(ctx context.Context, number int64, page int) ([]*sdk.TimelineComment, error) {
	return call(ctx, h, "read the pull request's timeline", func(c *sdk.Client) ([]*sdk.TimelineComment, *sdk.Response, error) {
		events, response, err := c.ListIssueTimeline(h.owner, h.name, number, sdk.ListIssueCommentOptions{ListOptions: sdk.ListOptions{Page: page, PageSize: pageSize}})
		// The library expects a list of labels where Gitea sends one label. Everything else is decoded all the same.
		if mismatch, found := errors.AsType[*json.UnmarshalTypeError](err); found && mismatch.Field == "label" {
			err = nil
		}
		return events, response, err
	})
}

// pushedCommit reads the body of a push event. Its last commit is the new head, after a forced push too.
func pushedCommit(body string) githost.CommitPrefix {
	var push struct {
		Commits []githost.CommitPrefix `json:"commit_ids"`
	}
	if json.Unmarshal([]byte(body), &push) != nil || len(push.Commits) == 0 {
		return ""
	}
	return push.Commits[len(push.Commits)-1]
}

func (h *Host) self(ctx context.Context) (*sdk.User, error) {
	return call(ctx, h, "read the token's account", (*sdk.Client).GetMyUserInfo)
}

// SetComment implements githost.Host.
func (h *Host) SetComment(ctx context.Context, number githost.Number, comment githost.Comment) error {
	self, err := h.self(ctx)
	if err != nil {
		return err
	}
	// This list has no pages.
	comments, err := call(ctx, h, "list the comments", func(c *sdk.Client) ([]*sdk.Comment, *sdk.Response, error) {
		return c.ListIssueComments(h.owner, h.name, int64(number), sdk.ListIssueCommentOptions{})
	})
	if err != nil {
		return err
	}
	body := comment.Markdown()
	ours := slices.IndexFunc(comments, func(c *sdk.Comment) bool { return nameOf(c.Poster) == nameOf(self) && comment.Key.Marks(c.Body) })
	if ours >= 0 && comments[ours].Body == body {
		return nil
	}
	_, err = call(ctx, h, "write a comment", func(c *sdk.Client) (*sdk.Comment, *sdk.Response, error) {
		if ours >= 0 {
			return c.EditIssueComment(h.owner, h.name, comments[ours].ID, sdk.EditIssueCommentOption{Body: body})
		}
		return c.CreateIssueComment(h.owner, h.name, int64(number), sdk.CreateIssueCommentOption{Body: body})
	})
	return err
}
