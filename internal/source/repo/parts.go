package repo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

// A checkout consists of parts: the repository itself, and each submodule. This file finds a commit's parts, and brings
// what they need into a machine's Externals. It works in bare repositories, so the service can do it for a worker.
//
// The URLs come from files of the commit, .gitmodules and .lfsconfig. In an untrusted change those could name any
// repository that our credentials open, or a path on this machine. So credentials are used only for the URLs that a
// trusted commit has too.

const (
	// maxParts limits the submodules of a checkout, counting those of submodules.
	maxParts = 5000
	// maxTrustedCommits limits the trusted commits that are searched for an untrusted change's URLs.
	maxTrustedCommits = 16
)

// Part is the repository of a checkout, or one of its submodules.
type Part struct {
	// Path is the part's folder in the checkout. It is empty for the repository itself.
	Path   string
	URL    string
	Commit types.CommitID
	// Trusted holds commits of the part whose settings can be trusted. That is Commit itself, unless an untrusted change
	// has made or chosen it. It is empty for a submodule that only such a change names.
	Trusted []types.CommitID
	// LFSFiles is the tree in the content store that has the part's LFS files, at their paths.
	LFSFiles types.Digest
	// Missing says why the service does not have the submodule, and LFSMissing why it does not have the LFS files. A
	// worker then fetches them by itself.
	Missing, LFSMissing string

	// bare is the repository on this machine that has the commit.
	bare string
	// mayBeLocal is set if the URL may be a path on this machine, because that of the enclosing repository is one.
	mayBeLocal bool
}

func (p Part) isTrusted() bool { return slices.Contains(p.Trusted, p.Commit) }

// isAnonymous reports whether the part must be fetched without any credentials.
func (p Part) isAnonymous() bool { return p.Path != "" && len(p.Trusted) == 0 }

func (p Part) shelfKind() shelfKind {
	if p.isAnonymous() {
		return anonymously
	}
	return withCredentials
}

// explain puts the name of a submodule in front of an error.
func (p Part) explain(err error) error {
	if err == nil || p.Path == "" {
		return err
	}
	return fmt.Errorf("submodule %q: %w", p.Path, err)
}

// Parts fetches a commit's submodules and, unless skipLFS is set, its LFS files, for a checkout on a worker. Each part
// comes before its own submodules. What cannot be fetched is marked as missing, since the worker may have the means.
func (m *Mirror) Parts(ctx context.Context, state types.RepoState, skipLFS bool) ([]Part, error) {
	finder := &partFinder{externals: m.Externals(), origin: m.Origin, skipLFS: skipLFS, forWorker: true}
	err := m.obtain(ctx, state.Commit)
	if err == nil {
		err = finder.addRepository(ctx, m.dir, m.URL(), state)
	}
	return finder.parts, err
}

// WriteSubmodulePack is WritePack for one of the submodules that Parts has returned.
func (m *Mirror) WriteSubmodulePack(ctx context.Context, part Part, have []string, to io.Writer) (Pack, error) {
	submodule := NewMirror(Origin{}, part.bare, nil)
	defer submodule.Close()
	pack, err := submodule.writePack(ctx, part.Commit, have, to)
	m.Externals().discardIfDamaged(ctx, part, err)
	return pack, err
}

// partFinder is the state of one search for parts.
type partFinder struct {
	externals Externals
	// origin has the repository's credentials. On a worker it is the zero value.
	origin  Origin
	skipLFS bool
	// forWorker is set if another machine makes the checkout. That machine fetches what is anonymous, so that a stranger
	// cannot direct the service's requests, and whatever cannot be had here.
	forWorker bool
	// noNetwork is set for a task that is kept off the network, and so must not have us fetch for it either.
	noNetwork bool

	parts []Part
	size  treeSize
}

// addRepository adds the repository itself, from a bare copy that has its branches and tags, and then its submodules.
func (f *partFinder) addRepository(ctx context.Context, bare, url string, state types.RepoState) (err error) {
	part := Part{URL: url, Commit: state.Commit, Trusted: []types.CommitID{state.Commit}, mayBeLocal: isOnThisMachine(f.origin.address)}
	part.bare, err = filepath.Abs(bare)
	if err == nil && state.Patch.Untrusted {
		part.Trusted, err = trustedBases(ctx, gitOfBare(bare), state.Commit)
	}
	if err != nil {
		return err
	}
	return f.add(ctx, part)
}

// trustedBases returns the commits of branches and tags that a change is built on. For a merged change, the target's
// commit is among them.
func trustedBases(ctx context.Context, bare git, commit types.CommitID) (bases []types.CommitID, _ error) {
	listing, err := bare.run(ctx, "rev-list", "--boundary", string(commit), "--not", "--branches", "--tags", "--")
	if err != nil {
		return nil, err
	}
	if listing == "" {
		return []types.CommitID{commit}, nil
	}
	for line := range strings.SplitSeq(listing, "\n") {
		if base, isBoundary := strings.CutPrefix(line, "-"); isBoundary && len(bases) < maxTrustedCommits {
			bases = append(bases, types.CommitID(base))
		}
	}
	return bases, nil
}

// addSubmodule fetches a submodule and adds it, and then its own submodules.
func (f *partFinder) addSubmodule(ctx context.Context, part Part) (err error) {
	switch {
	case len(f.parts) > maxParts:
		return retry.Permanent(fmt.Errorf("the commit has more than the limit of %d submodules", maxParts))
	case part.isAnonymous() && f.forWorker:
		err = errors.New("only an untrusted change names it")
	case part.isAnonymous() && f.noNetwork:
		err = retry.Permanent(errors.New("only an untrusted change names it, and the task may not use the network"))
	default:
		part.bare, err = f.externals.fetchSubmodule(ctx, f.origin, part)
	}
	switch {
	case err == nil:
		return f.add(ctx, part)
	case f.forWorker && ctx.Err() == nil:
		part.Missing = err.Error()
		f.parts = append(f.parts, part)
		return nil
	}
	return part.explain(err)
}

// add adds a part whose commit is on this machine, and then its submodules.
func (f *partFinder) add(ctx context.Context, part Part) error {
	index, err := f.readIndex(ctx, part)
	if err != nil {
		f.externals.discardIfUnreadable(ctx, part, err)
		return part.explain(err)
	}
	defer index.remove()
	if !f.skipLFS {
		part.LFSFiles, err = f.externals.gatherLFSFiles(ctx, f.origin, index)
	}
	if err != nil && (!f.forWorker || ctx.Err() != nil) {
		return part.explain(err)
	}
	if err != nil {
		part.LFSMissing = err.Error()
	}
	f.parts = append(f.parts, part)
	submodules, err := submodulesOf(ctx, index)
	if err != nil {
		return part.explain(err)
	}
	for _, submodule := range submodules {
		if err := f.addSubmodule(ctx, submodule); err != nil {
			return err
		}
	}
	return nil
}

// partIndex is a temporary git index of a part's commit. With it, git applies the commit's attributes without a checkout.
type partIndex struct {
	Part
	git git
	// scratch is a folder that is deleted with the index.
	scratch string
}

// readIndex makes the index of a part, unless the parts so far are over the limits.
func (f *partFinder) readIndex(ctx context.Context, part Part) (partIndex, error) {
	size, err := measureCommit(ctx, gitOfBare(part.bare), part.Commit)
	if err != nil {
		return partIndex{}, err
	}
	f.size.add(size)
	if err := f.size.check(); err != nil {
		return partIndex{}, err
	}
	scratch, err := filepath.Abs(f.externals.Store.Scratch("part-" + rand.Text()))
	if err != nil {
		return partIndex{}, err
	}
	// The working tree stays empty, but git wants one.
	workTree := filepath.Join(scratch, "empty")
	index := partIndex{Part: part, scratch: scratch, git: git{
		options:   []string{"-C", workTree, "--git-dir", part.bare, "--work-tree", workTree, "-c", "core.fsmonitor=", "-c", "core.splitIndex=false"},
		variables: []string{"GIT_INDEX_FILE=" + filepath.Join(scratch, "index")},
	}}
	err = os.MkdirAll(workTree, 0o700)
	if err == nil {
		_, err = index.git.run(ctx, "read-tree", string(part.Commit))
	}
	if err != nil {
		index.remove()
	}
	return index, err
}

func (x partIndex) remove() { _ = os.RemoveAll(x.scratch) } // If this fails, the next start clears it.

// The modes of git's entries.
const (
	fileMode       = "100644"
	executableMode = "100755"
	submoduleMode  = "160000"
)

type indexEntry struct{ mode, id string }

// list returns the entries that some arguments of "git ls-files" select, by path.
func (x partIndex) list(ctx context.Context, args ...string) (map[string]indexEntry, error) {
	listing, err := x.git.run(ctx, append([]string{"ls-files", "--cached", "--stage", "-z"}, args...)...)
	entries := map[string]indexEntry{}
	// Each entry is "MODE HASH STAGE", a tab, and the path.
	for entry := range strings.SplitSeq(listing, "\x00") {
		head, path, _ := strings.Cut(entry, "\t")
		if fields := strings.Fields(head); len(fields) == 3 {
			entries[path] = indexEntry{mode: fields[0], id: fields[1]}
		}
	}
	return entries, err
}

// readSettings reads a file of a commit that has git's format for settings.
func (x partIndex) readSettings(ctx context.Context, commit types.CommitID, file string) (map[string]string, error) {
	listing, err := x.git.run(ctx, "config", "--no-includes", "--null", "--list", "--blob", string(commit)+":"+file)
	return parseSettings(listing), err
}

// parseSettings takes the output of "git config --null". The last value of a key counts.
func parseSettings(listing string) map[string]string {
	settings := map[string]string{}
	for setting := range strings.SplitSeq(listing, "\x00") {
		key, value, _ := strings.Cut(setting, "\n")
		settings[key] = value
	}
	return settings
}
