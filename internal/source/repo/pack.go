package repo

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/scheduler/scheduler/types"
)

var objectName = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// Pack says what a pack of git objects is for.
type Pack struct {
	// Refs has a line "HASH NAME" for each branch and tag, and Shallow the commits at which the history is cut.
	Refs, Shallow []byte
}

// WritePack writes all that a checkout of a commit needs, less what some objects were built on.
func (m *Mirror) WritePack(ctx context.Context, commit types.CommitID, have []string, to io.Writer) (pack Pack, _ error) {
	refs, err := m.git.run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags")
	if err != nil {
		return pack, err
	}
	revisions := []string{string(commit)}
	for line := range strings.Lines(refs) {
		id, _, _ := strings.Cut(line, " ")
		revisions = append(revisions, id)
	}
	for _, id := range have {
		if objectName.MatchString(id) {
			if _, err := m.lookups.ask(id, nil); err == nil {
				revisions = append(revisions, "^"+id)
			}
		}
	}
	pack.Refs = []byte(refs)
	pack.Shallow, _ = os.ReadFile(filepath.Join(m.dir, "shallow")) // mostly there is none
	return pack, m.git.pipe(ctx, strings.NewReader(strings.Join(revisions, "\n")+"\n"), to, "pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout")
}

// Replica is a worker's copy of a mirror, which it gets in packs. It is for one goroutine at a time.
type Replica struct {
	Dir    string
	Origin types.Repo
}

// lastRef keeps the commit of the last checkout, which may be on no branch.
const lastRef = "refs/scheduler/last"

// Checkout is as a mirror's. fetch gets a pack that leaves out what the replica has.
func (r Replica) Checkout(ctx context.Context, commit types.CommitID, dir string, fetch func(have []string, to io.Writer) (Pack, error)) error {
	if !objectName.MatchString(string(commit)) {
		return fmt.Errorf("%q is no commit", commit)
	}
	err := r.update(ctx, commit, fetch)
	if err == nil {
		err = cloneAt(ctx, r.Dir, r.Origin, commit, dir)
	}
	// Running tasks borrow its objects, so only the refs go: the next pack then brings everything.
	if _, isOfGit := errors.AsType[*gitError](err); isOfGit && ctx.Err() == nil {
		_, _ = os.Remove(filepath.Join(r.Dir, "packed-refs")), os.Remove(filepath.Join(r.Dir, "shallow")) // they may be absent
	}
	if err != nil {
		return err
	}
	return addSubmodules(ctx, dir, false)
}

func (r Replica) update(ctx context.Context, commit types.CommitID, fetch func([]string, io.Writer) (Pack, error)) error {
	bare := gitOfBare(r.Dir)
	if _, err := os.Stat(filepath.Join(r.Dir, "HEAD")); err != nil {
		format := map[int]string{40: "sha1", 64: "sha256"}[len(commit)]
		if _, err := (git{}).run(ctx, "init", "--quiet", "--bare", "--template=", "--object-format="+format, "--", r.Dir); err != nil {
			return err
		}
	}
	tips, err := bare.run(ctx, "for-each-ref", "--format=%(objectname)", "--sort=-creatordate", "--count=10000")
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(r.Dir, "incoming.pack"))
	if err != nil {
		return err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }() // the next one is written over it
	pack, err := fetch(strings.Fields(tips), file)
	if err != nil {
		return err
	}
	const emptyPack = 12 + sha256.Size
	if size, _ := file.Seek(0, io.SeekCurrent); size > emptyPack {
		if _, err := bare.feed(ctx, io.NewSectionReader(file, 0, size), "index-pack", "--stdin"); err != nil {
			return err
		}
	}
	if err := r.setRefs(commit, pack); err != nil {
		return err
	}
	_, err = append(bare, "-c", "gc.pruneExpire=never").run(ctx, "gc", "--auto", "--quiet")
	return err
}

func (r Replica) setRefs(commit types.CommitID, pack Pack) error {
	if shallow := filepath.Join(r.Dir, "shallow"); len(pack.Shallow) == 0 {
		_ = os.Remove(shallow) // mostly there is none
	} else if err := os.WriteFile(shallow, pack.Shallow, 0o600); err != nil {
		return err
	}
	refs, path := strings.TrimLeft(fmt.Sprintf("%s\n%s %s\n", pack.Refs, commit, lastRef), "\n"), filepath.Join(r.Dir, "packed-refs")
	if err := os.WriteFile(path+".next", []byte(refs), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".next", path)
}
