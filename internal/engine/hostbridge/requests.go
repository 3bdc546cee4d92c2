package hostbridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/githost"
)

// maxFetchTries is how often a request is tried while git does not have the head that the host's API names. A host
// updates the ref of a change in the background.
const maxFetchTries = 5

// requestTaker carries out the requests that people make at the host. It is for the polling goroutine only.
type requestTaker struct {
	bridge *Bridge
	// cursor is nil until it has been loaded, and saved is its Since as it was last stored.
	cursor *cursor
	saved  time.Time
	// fetchTries counts the tries of each request that waits for its head.
	fetchTries map[githost.RequestID]int
}

func newRequestTaker(b *Bridge) *requestTaker {
	return &requestTaker{bridge: b, fetchTries: map[githost.RequestID]int{}}
}

// take polls once. A request that fails for now holds up only the later ones on the same change, unless it has
// met a rate limit.
func (t *requestTaker) take(ctx context.Context) error {
	o, began := t.bridge.options, time.Now()
	store, err := db.Collections(o.DB)
	if err == nil && t.cursor == nil {
		t.cursor, err = loadCursor(ctx, store, o.Repo)
	}
	if err != nil {
		return err
	}
	t.cursor.skipTo(began.Add(-maxRequestAge))
	listed, err := o.Host.Requests(ctx, t.cursor.Since)
	if err != nil {
		return err
	}
	fresh := slices.DeleteFunc(slices.Clone(listed), t.cursor.isDone)
	var errs []error
	heldUp := map[githost.Number]bool{}
	for i, request := range fresh {
		if heldUp[request.Change] {
			continue
		}
		err := t.handle(ctx, request, fresh[i+1:])
		if githost.Is(err, githost.RateLimited) {
			return err
		}
		if err != nil {
			heldUp[request.Change] = true
			errs = append(errs, fmt.Errorf("change %d: %w", request.Change, err))
			continue
		}
		delete(t.fetchTries, request.ID)
		t.cursor.Handled[request.ID] = request.Time
		errs = append(errs, t.cursor.save(ctx, store, o.Repo))
	}
	t.cursor.advance(began, listed)
	if t.cursor.Since.Sub(t.saved) > maxClockLag {
		t.saved = t.cursor.Since
		errs = append(errs, t.cursor.save(ctx, store, o.Repo))
	}
	return errors.Join(errs...)
}

// handle returns nil once a request has been carried out or refused.
func (t *requestTaker) handle(ctx context.Context, request githost.Request, following []githost.Request) error {
	b := t.bridge
	entries, err := b.entriesOf(ctx, request.Change)
	if err != nil {
		return err
	}
	writes, err := b.options.Host.CanWrite(ctx, request.Author)
	switch {
	case err != nil:
	case !writes && len(entries) > 0:
		// A stranger must not be able to overwrite the comment that says what became of the change.
		b.options.Log.Info("a request from somebody who may not write is ignored", "change", request.Change, "by", request.Author)
	case !writes:
		err = objection("only somebody who may write to the repository can ask for that")
	case request.Action == githost.Cancel:
		err = b.cancel(ctx, request.Author, entries)
	default:
		err = t.land(ctx, request, following, entries)
	}
	if isObjection(err) || isFinal(err) {
		return b.refuse(ctx, request, err)
	}
	return err
}

func (b *Bridge) cancel(ctx context.Context, by githost.User, entries []mergequeue.Entry) error {
	for _, e := range entries {
		if e.State != mergequeue.Waiting {
			continue
		}
		if err := b.remove(ctx, b.actor(by), e, ""); err != nil {
			return err
		}
	}
	return nil
}

func (t *requestTaker) land(ctx context.Context, request githost.Request, following []githost.Request, entries []mergequeue.Entry) error {
	b := t.bridge
	// The entry is stored before the cursor. After a crash between the two, it may even have ended already.
	if slices.ContainsFunc(entries, func(e mergequeue.Entry) bool { return e.HostRequest == string(request.ID) }) {
		return nil
	}
	// After an outage a request can arrive together with its cancellation, and the change must not land between the two.
	if by, err := b.canceledBy(ctx, request.Change, following); by != "" || err != nil {
		return err
	}
	change, err := b.options.Host.Change(ctx, request.Change)
	switch {
	case err != nil:
		return err
	case change.State == githost.Merged || waitsOrHasLanded(entries, change):
		return nil
	case !slices.Contains(b.options.Targets, change.Target):
		return objection(fmt.Sprintf("%s has no merge queue; these branches have one: %s", change.Target, strings.Join(b.options.Targets, ", ")))
	case len(request.Head) < githost.MinPrefixLength:
		return objection(fmt.Sprintf("it is not certain which commit was meant; to land the present one, write: /land %s", change.Head))
	case !request.Head.Matches(change.Head):
		return objection(fmt.Sprintf("the request was for commit %.12s, and the change is at %.12s; review that, and ask again", request.Head, change.Head))
	}
	// This is asked after the change was read, so it also covers a target that has changed just now.
	retargeted, err := b.options.Host.RetargetedAt(ctx, request.Change)
	if err != nil {
		return err
	}
	if !retargeted.Before(request.Time) {
		return objection(fmt.Sprintf("its target has been changed to %s since the request; ask again if it is to land there", change.Target))
	}
	// The loop calls Admit, which makes the checks that hold for every way of queueing.
	_, err = b.options.Loop.Land(ctx, loop.LandRequest{
		Repo: b.options.Repo, Into: change.Target, Ref: string(change.Ref), Head: change.Head, By: b.actor(request.Author), HostRequest: string(request.ID),
	})
	if isObjection(err) {
		return err
	}
	if errors.Is(err, loop.ErrNotNow) || errors.Is(err, loop.ErrNotFound) {
		t.fetchTries[request.ID]++
	}
	if errors.Is(err, loop.ErrLimit) || t.fetchTries[request.ID] >= maxFetchTries {
		return objection(err.Error())
	}
	return err
}

func waitsOrHasLanded(entries []mergequeue.Entry, change githost.Change) bool {
	return slices.ContainsFunc(entries, func(e mergequeue.Entry) bool {
		same := e.Head == change.Head && mergequeue.ShortRef(e.Branch) == change.Target
		return same && (e.State == mergequeue.Waiting || e.State == mergequeue.Landed)
	})
}

// canceledBy returns the first writer who cancels a change in some requests, or "".
func (b *Bridge) canceledBy(ctx context.Context, change githost.Number, requests []githost.Request) (githost.User, error) {
	for _, request := range requests {
		if request.Change != change || request.Action != githost.Cancel {
			continue
		}
		writes, err := b.options.Host.CanWrite(ctx, request.Author)
		if err != nil {
			return "", err
		}
		if writes {
			return request.Author, nil
		}
	}
	return "", nil
}

// refuse says on the change why a request to land had no effect.
func (b *Bridge) refuse(ctx context.Context, request githost.Request, why error) error {
	b.options.Log.Info("a request at the git host is refused", "change", request.Change, "by", request.Author, "reason", why)
	if request.Action == githost.Cancel {
		return nil
	}
	change, err := b.options.Host.Change(ctx, request.Change)
	if err == nil && change.State != githost.Open {
		// Its comment may be all that says that it has landed, and where.
		return nil
	}
	if err == nil || isFinal(err) {
		err = b.setComment(ctx, request.Change, githost.Comment{
			Key: githost.QueueComment, Text: githost.Text{Summary: "This change was not queued.", Details: why.Error()},
		})
	}
	if isFinal(err) {
		b.options.Log.Warn("cannot comment on a change; see scheduler doctor", "change", request.Change, "error", err)
		return nil
	}
	return err
}

// entriesOf returns a change's waiting entries, and those that have ended lately.
func (b *Bridge) entriesOf(ctx context.Context, change githost.Number) (entries []mergequeue.Entry, _ error) {
	views, err := b.views(ctx)
	for _, view := range views {
		for _, waiting := range view.Waiting {
			entries = append(entries, waiting.Entry)
		}
		entries = append(entries, view.Ended...)
	}
	return slices.DeleteFunc(entries, func(e mergequeue.Entry) bool {
		number, found := b.options.Host.ChangeAt(e.Ref)
		return !found || number != change
	}), err
}
