package gerrit

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	gerritpb "go.chromium.org/luci/common/proto/gerrit"

	"github.com/scheduler/scheduler/internal/source/githost"
)

// headingPattern matches the first line of a review or an upload, as in "Patch Set 2: Code-Review+2 -Verified". Gerrit
// writes that line, and puts a user's text below it. It is the only record of the patch set that a vote was given on,
// since a change's labels also show the votes that Gerrit has copied from earlier patch sets.
var headingPattern = regexp.MustCompile(`^(?:Patch Set|Uploaded patch set) ([0-9]{1,9}):((?: -?[A-Za-z0-9][A-Za-z0-9-]*(?:\+[0-9]+)?)*)\.?$`)

// review is a message on a change, taken apart.
type review struct {
	*gerritpb.ChangeMessageInfo
	patchSet int32
	// votes are words such as "Code-Review+2", "Verified-1", or "-Verified" for a vote that is taken back.
	votes []string
	text  string
}

// asReview returns the zero review for any other message.
func asReview(message *gerritpb.ChangeMessageInfo) (_ review, isReview bool) {
	heading, text, _ := strings.Cut(message.GetMessage(), "\n")
	parts := headingPattern.FindStringSubmatch(heading)
	if parts == nil {
		return review{}, false
	}
	patchSet, _ := strconv.ParseInt(parts[1], 10, 32) // the pattern lets only a small number through
	return review{message, int32(patchSet), strings.Fields(parts[2]), strings.TrimSpace(text)}, true
}

// reviewsOf returns a change's reviews, oldest first.
func reviewsOf(change *gerritpb.ChangeInfo) (reviews []review) {
	for _, message := range change.GetMessages() {
		if r, isReview := asReview(message); isReview {
			reviews = append(reviews, r)
		}
	}
	return reviews
}

// valuePattern matches the value at the end of a vote.
var valuePattern = regexp.MustCompile(`[+-][0-9]+$`)

// votesOn reports whether the review gives any vote on a label, or takes one back.
func (r review) votesOn(label string) bool {
	return slices.ContainsFunc(r.votes, func(vote string) bool { return vote == "-"+label || valuePattern.ReplaceAllString(vote, "") == label })
}

func (r review) gives(label string, value int32) bool {
	return slices.Contains(r.votes, fmt.Sprintf("%s%+d", label, value))
}

// Requests finds the highest votes on the queue's label. A lower one, which some projects use for a dry run, asks for
// nothing. Lowering or deleting such a vote is a request to cancel.
func (h *Host) Requests(ctx context.Context, since time.Time) ([]githost.Request, error) {
	changes, err := h.query(ctx, fmt.Sprintf("status:open after:%q", since.UTC().Format("2006-01-02 15:04:05 -0700")),
		gerritpb.QueryOption_ALL_REVISIONS, gerritpb.QueryOption_MESSAGES, gerritpb.QueryOption_DETAILED_LABELS, gerritpb.QueryOption_DETAILED_ACCOUNTS)
	if err != nil {
		return nil, err
	}
	var requests []githost.Request
	for _, change := range changes {
		requests = append(requests, h.requestsOn(change)...)
	}
	// Gerrit's times are in whole seconds.
	requests = slices.DeleteFunc(requests, func(request githost.Request) bool { return request.Time.Before(since.Truncate(time.Second)) })
	slices.SortStableFunc(requests, func(a, b githost.Request) int { return a.Time.Compare(b.Time) })
	return requests, nil
}

func (h *Host) requestsOn(change *gerritpb.ChangeInfo) (requests []githost.Request) {
	label := h.options.QueueLabel
	highest := slices.Max(slices.AppendSeq([]int32{1}, maps.Keys(change.GetLabels()[label].GetValues())))
	heads := map[int32]githost.CommitPrefix{}
	for commit, patchSet := range change.GetRevisions() {
		heads[patchSet.GetNumber()] = githost.CommitPrefix(commit)
	}
	// asking holds the accounts whose latest vote on the label is the highest.
	asking := map[int64]bool{}
	for _, message := range change.GetMessages() {
		request := githost.Request{
			ID: githost.RequestID(message.GetId()), Change: githost.Number(change.GetNumber()), Action: githost.Cancel,
			Author: userOf(message.GetAuthor()), Time: message.GetDate().AsTime(),
		}
		author := message.GetAuthor().GetAccountId()
		review, _ := asReview(message)
		switch {
		case review.gives(label, highest):
			request.Action, request.Head, asking[author] = githost.Land, heads[review.patchSet], true
		case asking[author] && review.votesOn(label):
			delete(asking, author)
		case removes(message, label, highest):
		default:
			continue
		}
		requests = append(requests, request)
	}
	return requests
}

// RetargetedAt reads the message that Gerrit writes when a change is moved to another branch.
func (h *Host) RetargetedAt(ctx context.Context, number githost.Number) (at time.Time, _ error) {
	change, err := h.read(ctx, number, gerritpb.QueryOption_MESSAGES)
	for _, message := range change.GetMessages() {
		if strings.HasPrefix(message.GetMessage(), "Change destination moved from ") {
			at = message.GetDate().AsTime()
		}
	}
	return at, err
}

// removes reports whether a message is the one that Gerrit writes when a vote is deleted, or a reviewer who gave it.
// What a user writes always stands below a heading, so it cannot begin like that.
func removes(message *gerritpb.ChangeMessageInfo, label string, value int32) bool {
	text := message.GetMessage()
	return strings.HasPrefix(text, "Removed ") && strings.Contains(text, fmt.Sprintf(" %s%+d by ", label, value))
}
