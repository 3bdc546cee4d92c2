package gerrit

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	gerritpb "go.chromium.org/luci/common/proto/gerrit"

	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

const (
	// pageSize is how many changes a query asks for. Gerrit may give fewer.
	pageSize = 100
	// maxPages bounds the calls that one query can cost.
	maxPages = 100
)

var patchSetRefPattern = regexp.MustCompile(`^refs/changes/[0-9]{2}/([1-9][0-9]{0,17})/[1-9][0-9]*$`)

// ChangeAt reads the ref of any patch set, such as "refs/changes/07/107/2".
func (*Host) ChangeAt(ref types.Ref) (githost.Number, bool) {
	parts := patchSetRefPattern.FindStringSubmatch(string(ref))
	if parts == nil {
		return 0, false
	}
	number, err := strconv.ParseInt(parts[1], 10, 64)
	return githost.Number(number), err == nil
}

// read returns a change with its current patch set, and with the further parts that are asked for.
func (h *Host) read(ctx context.Context, number githost.Number, parts ...gerritpb.QueryOption) (change *gerritpb.ChangeInfo, err error) {
	if number <= 0 {
		return nil, &githost.Error{Kind: githost.NotFound, Err: fmt.Errorf("there is no change %d", number)}
	}
	parts = append(parts, gerritpb.QueryOption_CURRENT_REVISION, gerritpb.QueryOption_DETAILED_ACCOUNTS)
	err = h.attempt(ctx, fmt.Sprintf("read change %d", number), func(ctx context.Context) error {
		change, err = h.changes.GetChange(ctx, &gerritpb.GetChangeRequest{Project: h.options.Repository, Number: int64(number), Options: parts})
		return err
	})
	return change, err
}

// query returns the project's changes that match, each once.
func (h *Host) query(ctx context.Context, query string, parts ...gerritpb.QueryOption) ([]*gerritpb.ChangeInfo, error) {
	request := &gerritpb.ListChangesRequest{Query: h.inProject(query), Options: parts, Limit: pageSize}
	var changes []*gerritpb.ChangeInfo
	err := h.attempt(ctx, "search the changes", func(ctx context.Context) error {
		seen := map[int64]bool{}
		for range maxPages {
			page, err := h.changes.ListChanges(ctx, request)
			if err != nil {
				return err
			}
			// A change that is updated while we read moves to the front, and pushes another to the next page.
			for _, change := range page.GetChanges() {
				if !seen[change.GetNumber()] {
					seen[change.GetNumber()] = true
					changes = append(changes, change)
				}
			}
			if !page.GetMoreChanges() {
				return nil
			}
			request.Offset += int64(len(page.GetChanges()))
		}
		return fmt.Errorf("the answer has more than %d pages", maxPages)
	})
	return changes, err
}

func (h *Host) inProject(query string) string {
	return fmt.Sprintf("project:%q %s", h.options.Repository, query)
}

func currentPatchSet(change *gerritpb.ChangeInfo) *gerritpb.RevisionInfo {
	return change.GetRevisions()[change.GetCurrentRevision()]
}

// Change reads a change. It is a stranger's unless its owner and the uploaders of all its patch sets are writers.
// Gerrit lets others add patch sets, and a rebase gives their code a new uploader.
func (h *Host) Change(ctx context.Context, number githost.Number) (githost.Change, error) {
	info, err := h.read(ctx, number, gerritpb.QueryOption_ALL_REVISIONS)
	if err != nil {
		return githost.Change{}, err
	}
	// LUCI's client does not read the field work_in_progress.
	drafts, err := h.query(ctx, fmt.Sprintf("change:%d is:wip", number))
	if err != nil {
		return githost.Change{}, err
	}
	change := githost.Change{
		Number: number, Head: types.CommitID(info.GetCurrentRevision()), Ref: types.Ref(currentPatchSet(info).GetRef()), Target: info.GetBranch(),
		Title: info.GetSubject(), Author: userOf(info.GetOwner()), URL: fmt.Sprintf("%s/c/%s/+/%d", h.options.URL, h.options.Repository, number),
		State: stateOf(info), Draft: len(drafts) > 0,
	}
	authors := []int64{info.GetOwner().GetAccountId()}
	for _, patchSet := range info.GetRevisions() {
		authors = append(authors, patchSet.GetUploader().GetAccountId())
	}
	slices.Sort(authors)
	for _, id := range slices.Compact(authors) {
		writes, err := h.isWriter(ctx, id)
		if err != nil {
			return githost.Change{}, err
		}
		change.Stranger = change.Stranger || !writes
	}
	return change, nil
}

func stateOf(change *gerritpb.ChangeInfo) githost.State {
	switch change.GetStatus() {
	case gerritpb.ChangeStatus_NEW:
		return githost.Open
	case gerritpb.ChangeStatus_MERGED:
		return githost.Merged
	default:
		return githost.Closed
	}
}

// commitInfo is Gerrit's CommitInfo.
type commitInfo struct {
	Message string `json:"message"`
	Parents []struct {
		Commit types.CommitID `json:"commit"`
	} `json:"parents"`
}

func (h *Host) commit(ctx context.Context, id types.CommitID) (commit commitInfo, err error) {
	err = h.get(ctx, "read commit "+string(id), h.projectPath()+"/commits/"+string(id), &commit)
	return commit, err
}

// branchesWith returns the branches that contain a commit, without "refs/heads/".
func (h *Host) branchesWith(ctx context.Context, id types.CommitID) ([]string, error) {
	var included struct {
		Branches []string `json:"branches"`
	}
	err := h.get(ctx, "find the branches with commit "+string(id), h.projectPath()+"/commits/"+string(id)+"/in", &included)
	if githost.Is(err, githost.NotFound) {
		return nil, nil
	}
	return included.Branches, err
}

// ChangeThatBrought returns the merged change that is the commit, or that the commit has merged into its branch.
func (h *Host) ChangeThatBrought(ctx context.Context, id types.CommitID) (githost.Number, error) {
	branches, err := h.branchesWith(ctx, id)
	if err != nil {
		return 0, err
	}
	commit, err := h.commit(ctx, id)
	if err != nil {
		return 0, err
	}
	candidates := []types.CommitID{id}
	if len(commit.Parents) == 2 {
		candidates = append(candidates, commit.Parents[1].Commit)
	}
	for _, candidate := range candidates {
		changes, err := h.query(ctx, "status:merged commit:"+string(candidate), gerritpb.QueryOption_CURRENT_REVISION)
		if err != nil {
			return 0, err
		}
		// The query also finds earlier patch sets. And the merge of a whole branch is not the work of that branch's
		// last change, whose own branch does not have the merge.
		for _, change := range changes {
			if change.GetCurrentRevision() == string(candidate) && slices.Contains(branches, change.GetBranch()) {
				return githost.Number(change.GetNumber()), nil
			}
		}
	}
	return 0, &githost.Error{Kind: githost.NotFound, Err: fmt.Errorf("no merged change of %s has brought commit %s", h.options.Repository, id)}
}

// Propose has Gerrit cherry-pick the proposal's one commit, because its API cannot make a change of a commit as it is.
// The change's head is therefore a new commit. Its Change-Id is made from the proposal's head, and finds it again.
func (h *Host) Propose(ctx context.Context, proposal githost.Proposal) (githost.Change, error) {
	changeID := fmt.Sprintf("I%.40s", proposal.Head)
	open, err := h.query(ctx, "status:open change:"+changeID)
	if err != nil {
		return githost.Change{}, err
	}
	var number githost.Number
	if i := slices.IndexFunc(open, func(change *gerritpb.ChangeInfo) bool { return change.GetBranch() == proposal.Target }); i >= 0 {
		number, err = h.ownNumber(ctx, open[i])
	} else {
		number, err = h.cherryPick(ctx, proposal, changeID)
	}
	if err != nil {
		return githost.Change{}, err
	}
	if err := h.SetComment(ctx, number, githost.Comment{Key: "proposal", Text: proposal.Description}); err != nil {
		return githost.Change{}, err
	}
	return h.Change(ctx, number)
}

// ownNumber returns the number of a change that we have opened. Anybody who sees a commit can use its Change-Id.
func (h *Host) ownNumber(ctx context.Context, change *gerritpb.ChangeInfo) (githost.Number, error) {
	self, err := h.self(ctx)
	if err == nil && change.GetOwner().GetAccountId() != self {
		err = &githost.Error{Kind: githost.Invalid, Err: fmt.Errorf("change %d, which is somebody else's, has the Change-Id of the proposal", change.GetNumber())}
	}
	return githost.Number(change.GetNumber()), err
}

func (h *Host) cherryPick(ctx context.Context, proposal githost.Proposal, changeID string) (githost.Number, error) {
	commit, err := h.commit(ctx, proposal.Head)
	if err != nil {
		return 0, err
	}
	input, err := json.Marshal(map[string]string{
		"destination": proposal.Target, "message": strings.TrimSpace(commit.Message) + "\n\nChange-Id: " + changeID + "\n",
	})
	if err != nil {
		return 0, err
	}
	var created struct {
		Number githost.Number `json:"_number"`
	}
	path := h.projectPath() + "/commits/" + string(proposal.Head) + "/cherrypick"
	err = h.call(ctx, "open a change for commit "+string(proposal.Head), http.MethodPost, path, input, &created)
	return created.Number, err
}

// MarkLanded abandons a change that is still open. That is rare: while it takes a push, Gerrit marks each change as
// merged whose commit or Change-Id the push brings.
func (h *Host) MarkLanded(ctx context.Context, landing githost.Landing) error {
	change, err := h.read(ctx, landing.Number)
	if err != nil || stateOf(change) != githost.Open || change.GetCurrentRevision() != string(landing.Head) {
		return err
	}
	link := fmt.Sprintf("%s/plugins/gitiles/%s/+/%s", h.options.URL, h.options.Repository, landing.Commit)
	return h.attempt(ctx, fmt.Sprintf("abandon change %d", landing.Number), func(ctx context.Context) error {
		_, err := h.changes.AbandonChange(ctx, &gerritpb.AbandonChangeRequest{
			Project: h.options.Repository, Number: int64(landing.Number), Message: githost.LandedComment(link).Text.Markdown(),
		})
		return err
	})
}
