package repo

import (
	"context"
	"fmt"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// Comparison is two commits whose files are to be compared.
type Comparison struct{ From, To types.CommitID }

// ChangedPath is a path whose content, mode or existence differs between two commits.
type ChangedPath struct {
	Path string
	// IsSubmodule is set if it is a submodule in either commit, so that any file below it may have changed.
	IsSubmodule bool
}

// ChangedPaths returns what differs in each of some comparisons, in the same order. A renamed file is listed under both
// of its names. It runs git once, however many comparisons there are.
func (m *Mirror) ChangedPaths(ctx context.Context, comparisons []Comparison) (changes [][]ChangedPath, err error) {
	var input strings.Builder
	for _, c := range comparisons {
		// Git takes the second commit of a line as the only parent of the first.
		fmt.Fprintln(&input, c.To, c.From)
	}
	err = m.withRepair(ctx, func() error {
		out, err := m.git.runWithInput(ctx, strings.NewReader(input.String()),
			"diff-tree", "--stdin", "--always", "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none")
		changes = parseRawDiffs(out)
		if err == nil && len(changes) != len(comparisons) {
			// Git passes over a commit that it lacks, and that must never read as "nothing has changed".
			err = fmt.Errorf("git diff-tree answered %d of %d comparisons", len(changes), len(comparisons))
		}
		return asDamage(err)
	})
	if err != nil {
		return nil, fmt.Errorf("compare the commits of %s: %w", m.Name, err)
	}
	return changes, nil
}

// parseRawDiffs reads the output of ChangedPaths' command, whose fields end in NUL. Each comparison starts with a
// commit's hash. Each of its files is a field ":OLDMODE NEWMODE ...", followed by a field with the path.
func parseRawDiffs(out string) (changes [][]ChangedPath) {
	const submoduleMode = "160000 "
	modes := ""
	for field := range strings.SplitSeq(strings.TrimSuffix(out, "\x00"), "\x00") {
		switch {
		case modes != "":
			last := &changes[len(changes)-1]
			isSubmodule := strings.HasPrefix(modes, ":"+submoduleMode) || strings.Contains(modes, " "+submoduleMode)
			*last, modes = append(*last, ChangedPath{Path: field, IsSubmodule: isSubmodule}), ""
		case strings.HasPrefix(field, ":") && len(changes) > 0:
			modes = field
		case field != "":
			changes = append(changes, nil)
		}
	}
	return changes
}

// ForkPoint returns the newest commit that two commits both descend from, or "" if there is none or more than one.
func (m *Mirror) ForkPoint(ctx context.Context, a, b types.CommitID) (types.CommitID, error) {
	out, err := m.git.run(ctx, "merge-base", "--all", string(a), string(b))
	if answeredNo(err) || strings.Contains(out, "\n") {
		return "", nil
	}
	return types.CommitID(out), err
}
