package hostbridge

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// ShowCulprit comments on the change that brought a commit, after the commit was named as a culprit or that was taken
// back. The comment has all that the commit is blamed for at present, so a commit that breaks many tasks gets only one.
func (b *Bridge) ShowCulprit(ctx context.Context, commit types.CommitID, retracted bool) error {
	overview, err := b.options.Loop.Overview(ctx)
	if err != nil {
		return err
	}
	if _, read := overview.Repos[b.options.Repo]; !read {
		return fmt.Errorf("%s has not been read yet", b.options.Repo)
	}
	var findings []string
	for _, c := range overview.Culprits {
		if c.Repo == b.options.Repo && c.Kind == planner.CulpritCommit && c.Last() == commit && !c.Allowed {
			finding := c.Headline()
			if len(findings) == 0 {
				finding += describeTests(b.testsOfAttempt(ctx, c.Evidence, c.Tests))
			}
			findings = append(findings, finding)
		}
	}
	page := b.options.BaseURL + "/commits/" + string(commit) + "?" + url.Values{"repo": {string(b.options.Repo)}}.Encode()
	text := githost.Text{
		Summary: fmt.Sprintf("Commit %s, which came with this change, has broken the branch.", commit.Short()),
		Details: strings.Join(findings, "\n\n"), Links: []githost.Link{{Label: "Details", URL: page}},
	}
	switch {
	case findings == nil && !retracted:
		// The finding is in doubt again, or has aged out while the host was away.
		return nil
	case findings == nil:
		text.Summary = fmt.Sprintf("Commit %s was blamed for a failure, and further runs have shown that to be wrong.", commit.Short())
	}
	number, err := b.changeThatBrought(ctx, commit)
	if err == nil {
		err = b.setComment(ctx, number, githost.Comment{Key: githost.CommentKey("culprit-" + commit.Short()), Text: text})
	}
	// The commit may have been pushed directly, and a token may be meant only for statuses.
	if isFinal(err) {
		b.options.Log.Info("a culprit gets no comment at the git host", "commit", commit.Short(), "reason", err)
		return nil
	}
	return err
}

// changeThatBrought asks the queues first, because a host does not know the commits of a change that it shows as closed.
func (b *Bridge) changeThatBrought(ctx context.Context, commit types.CommitID) (githost.Number, error) {
	views, err := b.views(ctx)
	if err != nil {
		return 0, err
	}
	for _, view := range views {
		// The oldest entry comes first, since a later one may contain it.
		for _, e := range slices.Backward(view.Ended) {
			number, isChange := b.options.Host.ChangeAt(e.Ref)
			if isChange && e.State == mergequeue.Landed && (e.LandedAs == commit || slices.Contains(e.Commits, commit)) {
				return number, nil
			}
		}
	}
	number, notFound := b.options.Host.ChangeThatBrought(ctx, commit)
	if !githost.Is(notFound, githost.NotFound) {
		return number, notFound
	}
	// Some hosts know only the merge itself.
	merge, err := b.options.MergeOf(ctx, commit)
	if err != nil || merge == "" {
		return 0, cmp.Or(err, notFound)
	}
	return b.options.Host.ChangeThatBrought(ctx, merge)
}
