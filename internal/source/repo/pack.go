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

// Pack holds the metadata that a replica needs in addition to a pack of git objects.
type Pack struct {
	// Refs has a line "HASH NAME" for each branch and tag.
	Refs []byte
	// Shallow is git's file "shallow", which lists the commits at which the history is cut off. It is usually empty.
	Shallow []byte
}

// WritePack writes a git pack with every object that a checkout of the commit needs, including the branches and tags. It
// leaves out what can be reached from the objects in have, which the receiver already has.
func (m *Mirror) WritePack(ctx context.Context, commit types.CommitID, have []string, to io.Writer) (pack Pack, _ error) {
	// The mirror may have been cloned again since the commit was fetched.
	if !m.Has(commit) {
		if err := m.fetchAgain(ctx, commit); err != nil {
			return pack, err
		}
	}
	return m.writePack(ctx, commit, have, to)
}

func (m *Mirror) writePack(ctx context.Context, commit types.CommitID, have []string, to io.Writer) (pack Pack, _ error) {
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
			if _, err := m.lookups.query(id, nil); err == nil {
				revisions = append(revisions, "^"+id)
			}
		}
	}
	pack.Refs = []byte(refs)
	pack.Shallow, _ = os.ReadFile(filepath.Join(m.dir, "shallow")) // the file usually does not exist
	return pack, m.git.pipe(ctx, strings.NewReader(strings.Join(revisions, "\n")+"\n"), to, "pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout")
}

// Replica is a worker's copy of a mirror. It is updated by packs from the service, so the worker needs no access to
// the origin. It is not safe for concurrent use.
type Replica struct {
	// Dir is the folder of the bare repository.
	Dir string
	// Origin becomes the URL of each checkout's remote.
	Origin types.Repo
	// Externals is the worker's cache of submodules and LFS files.
	Externals Externals
}

// lastRef points to the commit of the last checkout, which may be on no branch, so that the next pack can leave it
// out.
const lastRef = "refs/scheduler/last"

// receive updates the replica from a pack, and then calls clone, which reads it. fetch must write the result of the
// mirror's WritePack for the commit and for have.
func (r Replica) receive(ctx context.Context, commit types.CommitID, fetch func(have []string, to io.Writer) (Pack, error), clone func() error) error {
	if !objectName.MatchString(string(commit)) {
		return fmt.Errorf("%q is no commit", commit)
	}
	if err := r.create(ctx, commit); err != nil {
		return err
	}
	err := r.update(ctx, commit, fetch)
	if err == nil {
		err = clone()
	}
	if mayBeDamage(ctx, err) {
		// The replica may be damaged, but cannot be deleted, because running tasks borrow its objects. Without its
		// refs it claims to have nothing, so the next pack brings everything. Either file may be absent.
		_ = os.Remove(filepath.Join(r.Dir, "packed-refs"))
		_ = os.Remove(filepath.Join(r.Dir, "shallow"))
	}
	return err
}

// create makes the bare repository if there is none, for objects with the same kind of hash as the commit.
func (r Replica) create(ctx context.Context, commit types.CommitID) error {
	args := []string{"init", "--quiet", "--bare", "--template=", objectFormatOption(commit)}
	if _, err := os.Stat(filepath.Join(r.Dir, "HEAD")); err != nil {
		if _, err := CheckGit(ctx); err != nil {
			return err
		}
		if _, err := (git{}).run(ctx, append(args, "--", r.Dir)...); err != nil {
			return err
		}
	}
	if _, err := os.Stat(filepath.Join(r.Dir, "reftable")); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	// The user's git prefers the ref format "reftable", which ignores the file that setRefs writes. So everything but
	// the objects is made again. Only such a git is asked for the format "files", since older ones lack the option.
	for _, name := range []string{"config", "refs", "HEAD", "reftable"} {
		if err := os.RemoveAll(filepath.Join(r.Dir, name)); err != nil {
			return err
		}
	}
	_, err := git{}.run(ctx, append(args, "--ref-format=files", "--", r.Dir)...)
	return err
}

func (r Replica) update(ctx context.Context, commit types.CommitID, fetch func([]string, io.Writer) (Pack, error)) error {
	bare := gitOfBare(r.Dir)
	tips, err := bare.run(ctx, "for-each-ref", "--format=%(objectname)", "--sort=-creatordate", "--count=10000")
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(r.Dir, "incoming.pack"))
	if err != nil {
		return err
	}
	defer func() {
		// A file that is left behind does no harm, since the next update overwrites it.
		_ = file.Close()
		_ = os.Remove(file.Name())
	}()
	pack, err := fetch(strings.Fields(tips), file)
	if err != nil {
		return err
	}
	// A pack without objects has only its header and its checksum.
	const emptyPack = 12 + sha256.Size
	if size, _ := file.Seek(0, io.SeekCurrent); size > emptyPack {
		if _, err := bare.runWithInput(ctx, io.NewSectionReader(file, 0, size), "index-pack", "--stdin"); err != nil {
			return err
		}
	}
	if err := r.setRefs(commit, pack); err != nil {
		return err
	}
	// Objects are never pruned, because a running task's checkout may still use one that no ref reaches.
	_, err = bare.with("gc.pruneExpire=never").run(ctx, "gc", "--auto", "--quiet")
	return err
}

// setRefs replaces all refs at once, by writing git's file "packed-refs".
func (r Replica) setRefs(commit types.CommitID, pack Pack) error {
	shallow := filepath.Join(r.Dir, "shallow")
	if len(pack.Shallow) == 0 {
		_ = os.Remove(shallow) // the file usually does not exist
	} else if err := os.WriteFile(shallow, pack.Shallow, 0o600); err != nil {
		return err
	}
	refs := strings.TrimLeft(fmt.Sprintf("%s\n%s %s\n", pack.Refs, commit, lastRef), "\n")
	path := filepath.Join(r.Dir, "packed-refs")
	if err := os.WriteFile(path+".next", []byte(refs), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".next", path)
}
