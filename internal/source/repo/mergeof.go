package repo

import (
	"context"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// MergeOf returns the merge that brought a commit to the line of first parents of a head. It returns "" if the commit is
// on that line itself, or the head does not contain it.
func (m *Mirror) MergeOf(ctx context.Context, head, commit types.CommitID) (types.CommitID, error) {
	// Together with --first-parent, --ancestry-path would not look into any merge, so it takes two calls.
	listed, err := m.git.run(ctx, "rev-list", "--ancestry-path", string(head), "^"+string(commit))
	if err != nil {
		return "", err
	}
	descendants := map[string]bool{}
	for id := range strings.FieldsSeq(listed) {
		descendants[id] = true
	}
	line, err := m.git.run(ctx, "rev-list", "--first-parent", "--parents", string(head), "^"+string(commit))
	for _, entry := range slices.Backward(strings.Split(line, "\n")) {
		id, parents, _ := strings.Cut(entry, " ")
		if !descendants[id] {
			continue
		}
		if strings.HasPrefix(parents, string(commit)) {
			return "", err
		}
		return types.CommitID(id), err
	}
	return "", err
}
