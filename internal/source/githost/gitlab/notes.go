package gitlab

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	api "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/scheduler/scheduler/internal/source/githost"
)

const (
	// touchInterval is how long after a merge request's time of update a new note leaves that time alone. It is
	// GitLab's minute, and some seconds for the work between the two.
	touchInterval = 70 * time.Second
	// editTolerance is by how much the two times of a note that was never edited may differ.
	editTolerance = time.Second
)

// walkNotes gives a merge request's notes to visit, newest first, until it returns false.
func (h *Host) walkNotes(ctx context.Context, number githost.Number, visit func(*api.Note) bool) error {
	response, err := walk(ctx, func(options ...api.RequestOptionFunc) ([]*api.Note, *api.Response, error) {
		return h.client.Notes.ListMergeRequestNotes(h.project, int64(number), &api.ListMergeRequestNotesOptions{
			ListOptions: fullPages(), OrderBy: new("created_at"), Sort: new("desc"),
		}, options...)
	}, visit)
	if err != nil {
		return h.failed(fmt.Sprintf("list the comments on merge request !%d", number), response, err)
	}
	return nil
}

// Requests reads the new comments of the open merge requests that have changed. GitLab has no list of a project's comments.
func (h *Host) Requests(ctx context.Context, since time.Time) ([]githost.Request, error) {
	changed, response, err := collect(ctx, func(options ...api.RequestOptionFunc) ([]*api.BasicMergeRequest, *api.Response, error) {
		// In the order of creation, an update while we read moves nothing to a page that we have passed.
		return h.client.MergeRequests.ListProjectMergeRequests(h.project, &api.ListProjectMergeRequestsOptions{
			ListOptions: fullPages(), State: new("opened"), UpdatedAfter: new(since.Add(-touchInterval).UTC()), OrderBy: new("created_at"), Sort: new("asc"),
		}, options...)
	})
	if err != nil {
		return nil, h.failed("list the merge requests", response, err)
	}
	var requests []githost.Request
	for _, request := range changed {
		found, err := h.requestsOn(ctx, githost.Number(request.IID), since)
		if err != nil && !githost.Is(err, githost.NotFound) {
			return nil, err
		}
		requests = append(requests, found...)
	}
	slices.SortStableFunc(requests, func(a, b githost.Request) int { return a.Time.Compare(b.Time) })
	// A note that is written while we read pushes another to the next page, where we meet it again.
	return slices.Compact(requests), nil
}

// requestsOn returns the requests on one merge request, oldest first.
func (h *Host) requestsOn(ctx context.Context, number githost.Number, since time.Time) ([]githost.Request, error) {
	var requests []githost.Request
	err := h.walkNotes(ctx, number, func(note *api.Note) bool {
		written := timeOf(note.CreatedAt)
		if written.Before(since) {
			return false
		}
		action, head, found := githost.ParseCommand(note.Body)
		edited := timeOf(note.UpdatedAt).Sub(written) > editTolerance
		if found && !note.System && !edited {
			requests = append(requests, githost.Request{
				ID: githost.RequestID(strconv.FormatInt(note.ID, 10)), Change: number, Action: action,
				Author: githost.User(note.Author.Username), Time: written.UTC(), Head: head,
			})
		}
		return true
	})
	if err != nil || len(requests) == 0 {
		return nil, err
	}
	history, err := h.versions(ctx, number)
	if err != nil {
		return nil, err
	}
	for i, request := range requests {
		if request.Action == githost.Land && request.Head == "" {
			requests[i].Head = githost.CommitPrefix(history.headAt(request.Time))
		}
	}
	slices.Reverse(requests)
	return requests, nil
}

// RetargetedAt reads the note that GitLab writes for a new target. It has other words if GitLab has chosen that target
// itself, because the old one was deleted.
func (h *Host) RetargetedAt(ctx context.Context, number githost.Number) (at time.Time, err error) {
	err = h.walkNotes(ctx, number, func(note *api.Note) bool {
		if note.System && (strings.HasPrefix(note.Body, "changed target branch from ") || strings.Contains(note.Body, "This merge request now targets ")) {
			at = timeOf(note.CreatedAt)
		}
		return at.IsZero()
	})
	return at, err
}

// SetComment creates or edits a note.
func (h *Host) SetComment(ctx context.Context, number githost.Number, comment githost.Comment) error {
	self, err := h.self(ctx)
	if err != nil {
		return err
	}
	var ours *api.Note
	err = h.walkNotes(ctx, number, func(note *api.Note) bool {
		if note.Author.ID == self.ID && !note.System && comment.Key.Marks(note.Body) {
			ours = note
		}
		return ours == nil
	})
	if err != nil {
		return err
	}
	body := comment.Markdown()
	var response *api.Response
	switch {
	case ours == nil:
		_, response, err = h.client.Notes.CreateMergeRequestNote(h.project, int64(number), &api.CreateMergeRequestNoteOptions{Body: &body}, api.WithContext(ctx))
	case ours.Body != body:
		_, response, err = h.client.Notes.UpdateMergeRequestNote(h.project, int64(number), ours.ID, &api.UpdateMergeRequestNoteOptions{Body: &body}, api.WithContext(ctx))
	}
	if err != nil {
		return h.failed(fmt.Sprintf("comment on merge request !%d", number), response, err)
	}
	return nil
}
