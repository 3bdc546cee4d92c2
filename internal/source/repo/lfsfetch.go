package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

const lfsSettingsFile = ".lfsconfig"

var lfsPointerFormat = regexp.MustCompile(`^version \S+\r?\noid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*$`)

// lfsPointer is a file of a commit that stands for one in Git LFS.
type lfsPointer struct {
	// blob is git's hash of the pointer itself.
	blob string
	// file is what it stands for.
	file cas.Entry
}

// gatherLFSFiles brings a part's LFS files into the content store, and returns their tree. It contacts the part's host
// only for those that are not there yet.
func (e Externals) gatherLFSFiles(ctx context.Context, origin Origin, index partIndex) (types.Digest, error) {
	pointers, err := listPointers(ctx, index)
	if err != nil || len(pointers) == 0 {
		return types.Digest{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	err = e.use(ctx, index.shelfKind(), index.URL, func(s shelf) error {
		missing := map[string]lfsPointer{}
		for path, pointer := range pointers {
			if _, err := os.Stat(filepath.Join(s.receipts(), pointer.file.Digest.Hash)); err != nil || !e.Store.Has(pointer.file.Digest) {
				missing[path] = pointer
			}
		}
		if len(missing) == 0 {
			return nil
		}
		return e.fetchLFSFiles(ctx, origin, index, s, missing)
	})
	if err != nil {
		return types.Digest{}, err
	}
	files := map[string]cas.Entry{}
	for path, pointer := range pointers {
		files[path] = pointer.file
	}
	return e.Store.NestAll(files)
}

// listPointers returns, by path, the pointers that "git lfs pull" would replace.
func listPointers(ctx context.Context, index partIndex) (map[string]lfsPointer, error) {
	entries, err := index.list(ctx, "--", lfsPaths)
	if err == nil && len(entries) > 0 {
		err = dropUnwanted(ctx, index, entries)
	}
	if err != nil {
		return nil, err
	}
	objects := &catFile{git: gitOfBare(index.bare), mode: "--batch"}
	defer objects.stop()
	pointers := map[string]lfsPointer{}
	for path, entry := range entries {
		kind, isFile := map[string]cas.Kind{fileMode: cas.File, executableMode: cas.Executable}[entry.mode]
		if !isFile {
			continue
		}
		content, err := objects.content(entry.id, maxLFSPointerBytes+1)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if len(content) > maxLFSPointerBytes || !strings.HasPrefix(string(content), lfsPointerPrefix) {
			continue
		}
		digest, err := types.ParseDigest(lfsPointerFormat.ReplaceAllString(string(content), "$1/$2"))
		if err != nil {
			return nil, retry.Permanent(fmt.Errorf("%q is a pointer of Git LFS that is malformed, or that needs an extension", path))
		}
		pointers[path] = lfsPointer{blob: entry.id, file: cas.Entry{Kind: kind, Digest: digest}}
	}
	return pointers, nil
}

// lfsSettings returns the settings of Git LFS at one of a part's commits. This machine's own settings come first.
func lfsSettings(ctx context.Context, index partIndex, commit types.CommitID) map[string]string {
	settings, _ := index.readSettings(ctx, commit, lfsSettingsFile) // Most commits do not have the file.
	if index.isAnonymous() {
		return settings
	}
	own, _ := index.git.run(ctx, "config", "--null", "--get-regexp", `^lfs\.`) // This fails if nothing is set.
	maps.Copy(settings, parseSettings(own))
	return settings
}

// dropUnwanted applies the settings lfs.fetchinclude and lfs.fetchexclude, which list patterns like those of .gitignore.
func dropUnwanted(ctx context.Context, index partIndex, entries map[string]indexEntry) error {
	settings := lfsSettings(ctx, index, index.Commit)
	for key, keepsMatches := range map[string]bool{"lfs.fetchinclude": true, "lfs.fetchexclude": false} {
		if settings[key] == "" {
			continue
		}
		args := []string{"--ignored"}
		for pattern := range strings.SplitSeq(settings[key], ",") {
			args = append(args, "--exclude="+strings.TrimSpace(pattern))
		}
		matches, err := index.list(ctx, args...)
		if err != nil {
			return err
		}
		maps.DeleteFunc(entries, func(path string, _ indexEntry) bool {
			_, matched := matches[path]
			return matched != keepsMatches
		})
	}
	return nil
}

// lfsServer returns the URL of a part's LFS server, or "" if that follows from the part's own URL. An untrusted change
// cannot choose a server that gets credentials.
func lfsServer(ctx context.Context, index partIndex) (string, error) {
	serverAt := func(commit types.CommitID) string {
		settings := lfsSettings(ctx, index, commit)
		return cmp.Or(settings["lfs.url"], settings["remote.origin.lfsurl"])
	}
	server := serverAt(index.Commit)
	switch {
	case index.isAnonymous() && server != "" && !strings.HasPrefix(server, "http://") && !strings.HasPrefix(server, "https://"):
		return "", retry.Permanent(errors.New("only an untrusted change names the submodule, so its LFS server must be reached by HTTP"))
	case index.isAnonymous(), slices.ContainsFunc(index.Trusted, func(base types.CommitID) bool { return serverAt(base) == server }):
		return server, nil
	case len(index.Trusted) > 0:
		return serverAt(index.Trusted[0]), nil
	}
	return "", nil
}

// fetchLFSFiles downloads what some pointers stand for into the content store. It fails if it cannot, because a task
// that got a pointer in place of its data might pass without testing anything.
func (e Externals) fetchLFSFiles(ctx context.Context, origin Origin, index partIndex, s shelf, pointers map[string]lfsPointer) error {
	dir := filepath.Join(index.scratch, "pointers.git")
	advice := "install git-lfs on this machine"
	_, err := index.git.run(ctx, "lfs", "version")
	if err == nil {
		advice = `make "git lfs pull" work on this machine without a prompt`
		err = downloadLFSFiles(ctx, origin, index, pointers, dir)
	}
	// The files that have arrived are kept even after a failure, so that the next attempt need not fetch them.
	for _, pointer := range pointers {
		err = cmp.Or(err, e.keepLFSFile(s, filepath.Join(dir, "lfs"), pointer.file.Digest))
	}
	if err != nil {
		example := slices.Min(slices.Collect(maps.Keys(pointers)))
		return fmt.Errorf("files such as %q are kept in Git LFS; %s, or set %s=1 there to give tasks the pointers: %w", example, advice, skipLFSVariable, err)
	}
	return nil
}

// downloadLFSFiles has Git LFS download some files into a new bare repository in dir, where it reads no setting of the
// part's commit. It fetches by commit, so the pointers get a commit of their own.
func downloadLFSFiles(ctx context.Context, origin Origin, index partIndex, pointers map[string]lfsPointer, dir string) error {
	server, err := lfsServer(ctx, index)
	if err != nil {
		return err
	}
	commit, err := commitPointers(ctx, dir, index.Part, pointers)
	if err != nil {
		return err
	}
	scratch := gitOfBare(dir).with("lfs.storage=lfs", "lfs.fetchinclude=", "lfs.fetchexclude=", "lfs.fetchrecentalways=false")
	if server != "" {
		scratch = scratch.with("lfs.url=" + origin.addressesOf(server)[0])
	}
	return origin.reach(ctx, index.Part, scratch, func(fetcher git, address string) error {
		if filepath.IsAbs(address) {
			address = "file://" + address
		}
		_, err := fetcher.with("remote.origin.url="+address).run(ctx, "lfs", "fetch", "origin", commit)
		return err
	})
}

// commitPointers makes a bare repository with one commit, which has just some pointers of a part.
func commitPointers(ctx context.Context, dir string, part Part, pointers map[string]lfsPointer) (commit string, _ error) {
	if err := initBare(ctx, dir, part.Commit); err != nil {
		return "", err
	}
	if err := os.WriteFile(alternatesFile(dir), []byte(filepath.Join(part.bare, "objects")+"\n"), 0o600); err != nil {
		return "", err
	}
	entries := map[string]bool{}
	for _, pointer := range pointers {
		entries[fmt.Sprintf("%s blob %s\t%[2]s\n", fileMode, pointer.blob)] = true
	}
	tree, err := gitOfBare(dir).runWithInput(ctx, strings.NewReader(strings.Join(slices.Collect(maps.Keys(entries)), "")), "mktree")
	if err != nil {
		return "", err
	}
	return gitOfBare(dir).with("user.name=scheduler", "user.email=scheduler@invalid").run(ctx, "commit-tree", "--no-gpg-sign", "-m", "Pointers", tree)
}

// keepLFSFile copies a file from the storage of Git LFS to the content store, and leaves a receipt for it.
func (e Externals) keepLFSFile(s shelf, storage string, want types.Digest) error {
	if want.IsEmpty() {
		return nil
	}
	file, err := os.Open(filepath.Join(storage, "objects", want.Hash[:2], want.Hash[2:4], want.Hash))
	if err != nil {
		return err
	}
	defer file.Close()
	got, err := e.Store.Put(file, want.Size)
	if err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("the file %s does not have the size that its pointer gives", want.Hash)
	}
	return errors.Join(os.MkdirAll(s.receipts(), 0o700), os.WriteFile(filepath.Join(s.receipts(), want.Hash), nil, 0o600))
}
