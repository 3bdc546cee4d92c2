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

// reviewsOf returns a change's reviews, oldest first.
func reviewsOf(change *gerritpb.ChangeInfo) (reviews []review) {
	for _, message := range change.GetMessages() {
		heading, text, _ := strings.Cut(message.GetMessage(), "\n")
		parts := headingPattern.FindStringSubmatch(heading)
		if parts == nil {
			continue
		}
		patchSet, _ := strconv.ParseInt(parts[1], 10, 32) // the pattern lets only a small number through
		reviews = append(reviews, review{message, int32(patchSet), strings.Fields(parts[2]), strings.TrimSpace(text)})
	}
	return reviews
}

func (r review) gives(label string, value int32) bool {
	return slices.Contains(r.votes, fmt.Sprintf("%s%+d", label, value))
}

// Requests finds the highest votes on the queue's label. A lower one, which some projects use for a dry run, asks for
// nothing. A request is canceled once no such vote is left.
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
	label := change.GetLabels()[h.options.QueueLabel]
	highest := slices.Max(slices.AppendSeq([]int32{1}, maps.Keys(label.GetValues())))
	heads := map[int32]githost.CommitPrefix{}
	for commit, patchSet := range change.GetRevisions() {
		heads[patchSet.GetNumber()] = githost.CommitPrefix(commit)
	}
	for _, review := range reviewsOf(change) {
		if review.gives(h.options.QueueLabel, highest) {
			requests = append(requests, githost.Request{
				ID: githost.RequestID(review.GetId()), Change: githost.Number(change.GetNumber()), Action: githost.Land,
				Author: userOf(review.GetAuthor()), Time: review.GetDate().AsTime(), Head: heads[review.patchSet],
			})
		}
	}
	// A vote can go in many ways, each with a message of its own, so it is the label that shows whether it has gone.
	// After a new patch set there is nothing to cancel, because the change has left the queue already.
	stands := slices.ContainsFunc(label.GetAll(), func(vote *gerritpb.ApprovalInfo) bool { return vote.GetValue() == highest })
	for _, request := range slices.Backward(requests) {
		if !stands && string(request.Head) == change.GetCurrentRevision() {
			return append(requests, githost.Request{
				ID: "withdrawn-" + request.ID, Change: request.Change, Action: githost.Cancel, Author: request.Author, Time: change.GetUpdated().AsTime(),
			})
		}
	}
	return requests
}
