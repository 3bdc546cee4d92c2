package repo

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/types"
)

// ReadCommits adds the tips and their ancestors to a graph. known lists commits that the graph already has with all
// their ancestors, which are not read again. A commit's time that is after now comes from a wrong clock, and is
// replaced by now.
func (m *Mirror) ReadCommits(ctx context.Context, graph *history.Graph, tips, known []types.CommitID, now time.Time) error {
	var input strings.Builder
	for _, id := range tips {
		if !graph.Has(id) {
			fmt.Fprintln(&input, id)
		}
	}
	if input.Len() == 0 {
		return nil
	}
	var out string
	err := m.withRepair(ctx, func() (err error) {
		request := input.String()
		for _, id := range known {
			// A mirror that was cloned again lacks the commits that a force push has removed, and git would fail on them.
			if _, err := m.lookups.query(string(id), nil); err == nil {
				request += "^" + string(id) + "\n"
			}
		}
		out, err = m.git.runWithInput(ctx, strings.NewReader(request), "rev-list", "--topo-order", "--reverse", "--parents", "--timestamp", "--stdin")
		return asDamage(err)
	})
	if err != nil {
		return fmt.Errorf("read the commits of %s: %w", m.URL(), err)
	}
	for line := range strings.Lines(out) {
		fields := strings.Fields(line)
		seconds, _ := strconv.ParseInt(fields[0], 10, 64) // an overflow gives the greatest value, which is replaced by now below
		var ids []types.CommitID
		for _, field := range fields[1:] {
			ids = append(ids, types.CommitID(field))
		}
		graph.Add(ids[0], ids[1:], time.Unix(min(seconds, now.Unix()), 0))
	}
	return nil
}

// asDamage marks an error as one that a new clone may cure. It returns nil for nil.
func asDamage(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errDamaged, err)
}

// Resolve finds the commit that a revision names, and makes sure that the mirror has it. For a local origin it asks
// that repository, so the revision means what it does in the user's own git. Call Sync first.
func (m *Mirror) Resolve(ctx context.Context, revision string) (types.CommitID, error) {
	where := m.git
	if m.Local {
		where = gitIn(m.address)
	}
	id, err := where.run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if err != nil || strings.HasPrefix(id, "^") {
		return "", notFound("%q is not a commit of %s", revision, m.URL())
	}
	return types.CommitID(id), m.fetchIfAbsent(ctx, id)
}

// CompleteHash returns the mirror's one commit that starts with some hexadecimal digits, or "" if it has none or several.
// Unlike Resolve, it finds the commits that were made in the mirror of a local origin.
func (m *Mirror) CompleteHash(ctx context.Context, prefix string) types.CommitID {
	id, err := m.git.run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", prefix+"^{commit}")
	if err != nil || !strings.HasPrefix(id, prefix) {
		return ""
	}
	return types.CommitID(id)
}

// Has reports whether the mirror has a commit. Ask it before reading a commit that may be absent, because a read
// that fails counts as damage and causes a new clone.
func (m *Mirror) Has(commit types.CommitID) bool {
	found, err := m.lookups.query(string(commit), nil)
	return err == nil && found.kind == "commit"
}

// fetchIfAbsent fetches an object unless the mirror has it. No ref points to the object, so git deletes it some
// weeks later.
func (m *Mirror) fetchIfAbsent(ctx context.Context, id string) error {
	if _, err := m.lookups.query(id, nil); err == nil {
		return nil
	}
	if err := m.updating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.updating.Release(1)
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	_, err := m.login.in(m.git).run(ctx, "fetch", "--quiet", "--update-shallow", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--", m.address, id)
	return err
}

// readCommit is withRepair for a read of one commit. A clone brings only the branches, the tags and the try refs,
// so a mirror that was cloned again may lack a commit that a job still needs, such as that of a pull request which
// somebody asked to try. Such a commit is fetched by its hash.
func (m *Mirror) readCommit(ctx context.Context, commit types.CommitID, read func() error) error {
	return m.withRepair(ctx, func() error {
		err := read()
		if errors.Is(err, errDamaged) && !m.Has(commit) && m.fetchAgain(ctx, commit) == nil {
			return read()
		}
		return err
	})
}

// fetchAgain fetches a commit that the mirror has lost, or makes it again if it was made here. It lists the branches
// first, because a listing gives up on a hung origin after a minute, whereas a fetch may take an hour.
func (m *Mirror) fetchAgain(ctx context.Context, commit types.CommitID) error {
	if from := m.recipes.of(commit); from != nil {
		return m.makeAgain(ctx, commit, from)
	}
	if _, err := m.listBranchRefs(ctx); err != nil {
		return err
	}
	return m.fetchIfAbsent(ctx, string(commit))
}

// IsAncestor reports whether ancestor is descendant itself or one of its ancestors. It returns an error if the mirror
// cannot tell, as when it lacks one of the commits.
func (m *Mirror) IsAncestor(ctx context.Context, ancestor, descendant types.CommitID) (bool, error) {
	_, err := m.git.run(ctx, "merge-base", "--is-ancestor", string(ancestor), string(descendant))
	if answeredNo(err) {
		return false, nil
	}
	return err == nil, err
}

// Contains is IsAncestor for a commit that the mirror need not have. It fetches head if the mirror lacks that.
func (m *Mirror) Contains(ctx context.Context, head, commit types.CommitID) (bool, error) {
	if err := m.obtain(ctx, head); err != nil {
		return false, err
	}
	_, err := m.lookups.query(string(commit), nil)
	if errors.Is(err, errNoObject) {
		return false, nil
	}
	return m.IsAncestor(ctx, commit, head)
}

// Description is the subject and the author of a commit.
type Description struct {
	Subject string
	Author  string
	Email   string
}

// Describe reads the descriptions of commits.
func (m *Mirror) Describe(ctx context.Context, ids []types.CommitID) (map[types.CommitID]Description, error) {
	descriptions := map[types.CommitID]Description{}
	if len(ids) == 0 {
		return descriptions, nil
	}
	var input strings.Builder
	for _, id := range ids {
		fmt.Fprintln(&input, id)
	}
	var out string
	err := m.withRepair(ctx, func() (err error) {
		out, err = m.git.runWithInput(ctx, strings.NewReader(input.String()),
			"log", "--no-walk=unsorted", "--stdin", "--no-show-signature", "--encoding=UTF-8", "--format=%H%x00%an%x00%ae%x00%s")
		return asDamage(err)
	})
	for line := range strings.SplitSeq(out, "\n") {
		if fields := strings.SplitN(line, "\x00", 4); len(fields) == 4 {
			descriptions[types.CommitID(fields[0])] = Description{Author: fields[1], Email: fields[2], Subject: fields[3]}
		}
	}
	return descriptions, err
}

// FindFile returns the ID of the file at a path in a commit, or "" if there is none. It follows symlinks that stay
// inside the tree.
func (m *Mirror) FindFile(ctx context.Context, commit types.CommitID, path string) (id ObjectID, err error) {
	err = m.readCommit(ctx, commit, func() error {
		found, err := m.lookups.query(string(commit)+":"+path, nil)
		if errors.Is(err, errNoObject) {
			// Git gives the same answer if the whole commit is missing, which is damage.
			_, err = m.lookups.queryExisting(string(commit)+"^{tree}", nil)
		} else if found.kind == "blob" {
			id = found.id
		}
		return err
	})
	return id, err
}

// ReadFile returns up to limit bytes of a file.
func (m *Mirror) ReadFile(ctx context.Context, id ObjectID, limit int64) (data []byte, err error) {
	err = m.withRepair(ctx, func() error {
		data, err = m.objects.content(string(id), limit)
		return err
	})
	return data, err
}

// IsRevert reports whether a commit undoes another, as far as its message says. A merge also counts as a revert if one of
// the commits that it brings in does.
func (m *Mirror) IsRevert(ctx context.Context, commit types.CommitID) (bool, error) {
	found, err := m.git.run(ctx, "rev-list", "--max-count=1", "--extended-regexp", "--regexp-ignore-case",
		`--grep=^(\* )?(revert|reapply|reland)[ :("]`, "--grep=^This reverts commit ", "--ignore-missing", string(commit), "^"+string(commit)+"^", "--")
	return found != "", err
}
