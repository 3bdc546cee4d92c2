package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// Tags says where a repository's tags point. It is never changed, so an equal pointer means equal tags.
type Tags struct {
	// Commits holds the commit of each tag, by its full name. Tags of trees and files are left out.
	Commits map[types.Ref]types.CommitID
}

type tagCache struct {
	tags *Tags
	// isCurrent is cleared by each fetch.
	isCurrent bool
}

// Tags returns the tags that the mirror has. Sync does not read them, because most repositories have no use for them.
func (m *Mirror) Tags(ctx context.Context) (*Tags, error) {
	if err := m.updating.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("wait for another update of the mirror of %s: %w", m.URL(), err)
	}
	defer m.updating.Release(1)
	if m.tags.isCurrent {
		return m.tags.tags, nil
	}
	commits, err := m.readTags(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the tags of %s: %w", m.URL(), err)
	}
	if m.tags.tags == nil || !maps.Equal(commits, m.tags.tags.Commits) {
		m.tags.tags = &Tags{commits}
	}
	m.tags.isCurrent = true
	return m.tags.tags, nil
}

func (m *Mirror) readTags(ctx context.Context) (map[types.Ref]types.CommitID, error) {
	// The fields with a "*" describe the object that an annotated tag points to, and are empty for any other tag.
	out, err := m.git.run(ctx, "for-each-ref", "--format=%(refname) %(objecttype) %(objectname) %(*objecttype) %(*objectname)", "refs/tags")
	if err != nil {
		return nil, err
	}
	commits := map[types.Ref]types.CommitID{}
	for line := range strings.Lines(out) {
		fields := strings.Split(strings.TrimRight(line, " \r\n"), " ")
		if len(fields) < 3 || !ValidRef(fields[0]) {
			continue
		}
		ref, kind, id := types.Ref(fields[0]), fields[len(fields)-2], fields[len(fields)-1]
		switch kind {
		case "commit":
			commits[ref] = types.CommitID(id)
		case "tag":
			// Before version 2.45, git follows a tag of a tag for only one step.
			commit, err := m.lookups.query(id+"^{commit}", nil)
			if err == nil {
				commits[ref] = types.CommitID(commit.id)
			} else if !errors.Is(err, errNoObject) {
				return nil, err
			}
		}
	}
	return commits, nil
}

// CheckedOutBranch returns the name of the branch that a local repository's working tree is on, or "" if there is none.
func (o Origin) CheckedOutBranch(ctx context.Context) string {
	if o.WorkTree == "" {
		return ""
	}
	ref, _ := gitIn(o.WorkTree).run(ctx, "symbolic-ref", "--quiet", "HEAD") // this fails if HEAD is detached
	return strings.TrimPrefix(ref, "refs/heads/")
}
