package hostbridge

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/source/githost"
)

// maxTestsInComment is how many failed tests a comment shows with their messages.
const maxTestsInComment = 5

func (b *Bridge) queueContext() string { return b.options.Context + githost.QueueSuffix }

// Follow is a notify.EntryFollower. It shows an entry as a status on its commit, and as the comment on its change.
func (b *Bridge) Follow(ctx context.Context, e mergequeue.Entry) error {
	if e.Revert != nil {
		// The host does not have the commit.
		return nil
	}
	host, status := b.options.Host, b.statusOf(ctx, e)
	steps := []func() error{func() error { return host.SetStatus(ctx, status) }}
	number, isChange := host.ChangeAt(e.Ref)
	entries, err := b.entriesOf(ctx, number)
	if err != nil {
		return err
	}
	// The end of a change's earlier entry can be stored after the entry that has replaced it.
	replaced := slices.ContainsFunc(entries, func(other mergequeue.Entry) bool {
		return other.State == mergequeue.Waiting && other.Enqueued.After(e.Enqueued)
	})
	if isChange && !replaced {
		steps = append(steps, func() error { return b.setComment(ctx, number, b.commentOf(e, status)) })
	}
	if isChange && e.State == mergequeue.Landed && e.LandedAs != "" {
		steps = append(steps, func() error {
			return host.MarkLanded(ctx, githost.Landing{Number: number, Head: e.Head, Commit: e.LandedAs})
		})
	}
	// A step that the host refuses for good must not keep the others from being taken.
	var refusals []error
	for _, step := range steps {
		err := step()
		if err != nil && !isFinal(err) {
			return err
		}
		refusals = append(refusals, err)
	}
	return retry.Permanent(errors.Join(refusals...))
}

func (b *Bridge) statusOf(ctx context.Context, e mergequeue.Entry) githost.Status {
	status := githost.Status{
		Commit: e.Head, Context: b.queueContext(), URL: b.options.BaseURL + "/queue/" + url.PathEscape(string(e.ID)), RerunToken: string(e.Ref),
	}
	target := mergequeue.ShortRef(e.Branch)
	switch e.State {
	case mergequeue.Waiting:
		status.State, status.Description = githost.Pending, "In the queue for "+target
	case mergequeue.Landed:
		status.State, status.Description = githost.Success, "Landed on "+target
		if e.LandedAs != "" {
			status.Description += " as " + e.LandedAs.Short()
		}
	case mergequeue.Rejected:
		status.State, status.Description = githost.Failure, "Rejected: "+e.Reason
	case mergequeue.Removed:
		status.State, status.Description = githost.Errored, "Left the queue: "+e.Reason
	}
	if e.Failure != nil {
		status.Failures = b.testsOfAttempt(ctx, e.Failure.Attempt, e.Failure.Tests)
	}
	status.Description = strings.Join(strings.Fields(status.Description), " ")
	return status
}

func (b *Bridge) commentOf(e mergequeue.Entry, status githost.Status) githost.Comment {
	text := githost.Text{Details: e.Reason, Links: []githost.Link{{Label: "Details", URL: status.URL}}}
	switch e.State {
	case mergequeue.Waiting:
		text.Summary = fmt.Sprintf("Commit %s is in the merge queue, and lands once the required jobs have passed.", e.Head.Short())
	case mergequeue.Landed:
		text.Summary = "This change has landed."
		if e.LandedAs != "" {
			text.Summary = fmt.Sprintf("This change has landed as %s.", e.LandedAs)
		}
	case mergequeue.Rejected:
		text.Summary = fmt.Sprintf("The merge queue has rejected commit %s.", e.Head.Short())
	case mergequeue.Removed:
		text.Summary = fmt.Sprintf("Commit %s has left the merge queue without landing.", e.Head.Short())
	}
	if e.Failure != nil {
		text.Details += describeTests(status.Failures)
		text.Links = append(text.Links, githost.Link{Label: "The failed task's log", URL: b.options.BaseURL + "/tasks/" + url.PathEscape(string(e.Failure.Attempt))})
	}
	return githost.Comment{Key: githost.QueueComment, Text: text}
}

// describeTests returns a paragraph for each of the first few tests, each after an empty line.
func describeTests(tests []githost.FailedTest) string {
	const maxMessageRunes = 400
	var text strings.Builder
	for _, test := range tests[:min(len(tests), maxTestsInComment)] {
		text.WriteString("\n\n" + strings.TrimSpace(string(test.Name)+"\n"+githost.Shorten(test.Message, maxMessageRunes)))
	}
	return text.String()
}
