package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

const (
	submodulesFile = ".gitmodules"
	// pinPrefix begins the refs of the commits that checkouts have asked a submodule for. Such a ref shows that the
	// commit is complete, and keeps it from git's garbage collection.
	pinPrefix = "refs/scheduler/pinned/"
)

// submodulesOf returns the submodules of a part, in order of path.
func submodulesOf(ctx context.Context, parent partIndex) (submodules []Part, _ error) {
	entries, err := parent.list(ctx)
	if _, found := entries[submodulesFile]; err != nil || !found {
		return nil, err
	}
	urls, err := submoduleURLs(ctx, parent, parent.Commit)
	if err != nil {
		return nil, err
	}
	var trusted map[string][]types.CommitID
	if !parent.isTrusted() {
		trusted = trustedSubmodules(ctx, parent)
	}
	for _, at := range slices.Sorted(maps.Keys(urls)) {
		if entries[at].mode != submoduleMode {
			continue
		}
		part := Part{
			Path: path.Join(parent.Path, at), URL: urls[at], Commit: types.CommitID(entries[at].id), Trusted: trusted[urls[at]],
			mayBeLocal: parent.mayBeLocal && isOnThisMachine(parent.URL),
		}
		if parent.isTrusted() {
			part.Trusted = []types.CommitID{part.Commit}
		}
		submodules = append(submodules, part)
	}
	return submodules, nil
}

func isOnThisMachine(url string) bool {
	return filepath.IsAbs(url) || strings.HasPrefix(url, "file://")
}

// submoduleURLs returns the full URLs in the .gitmodules of one of a part's commits, by path. It leaves out the
// submodules that have "update = none", as git does.
func submoduleURLs(ctx context.Context, parent partIndex, commit types.CommitID) (map[string]string, error) {
	settings, err := parent.readSettings(ctx, commit, submodulesFile)
	urls := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		section, isPath := strings.CutSuffix(key, ".path")
		if url := settings[section+".url"]; isPath && strings.HasPrefix(section, "submodule.") && url != "" && settings[section+".update"] != "none" {
			urls[settings[key]] = resolveURL(parent.URL, url)
		}
	}
	return urls, err
}

// trustedSubmodules returns, by URL, the commits at which a part's trusted commits have their submodules. What cannot
// be read is left out, and so is not trusted.
func trustedSubmodules(ctx context.Context, parent partIndex) map[string][]types.CommitID {
	trusted := map[string][]types.CommitID{}
	for _, base := range parent.Trusted {
		urls, _ := submoduleURLs(ctx, parent, base)
		for at, url := range urls {
			commit, err := parent.git.run(ctx, "rev-parse", "--verify", "--quiet", string(base)+":"+at)
			if err == nil && len(trusted[url]) < maxTrustedCommits && !slices.Contains(trusted[url], types.CommitID(commit)) {
				trusted[url] = append(trusted[url], types.CommitID(commit))
			}
		}
	}
	return trusted
}

// resolveURL resolves a submodule's URL against that of its repository, as git does. Only one that starts with "./" or
// "../" is relative.
func resolveURL(base, url string) string {
	if !strings.HasPrefix(url, "./") && !strings.HasPrefix(url, "../") {
		return url
	}
	base, separator := strings.TrimRight(filepath.ToSlash(base), "/"), "/"
	for {
		step, rest, _ := strings.Cut(url, "/")
		if step != "." && step != ".." {
			return base + separator + strings.TrimSuffix(url, "/")
		}
		url = rest
		// In the form "host:path", the last name of the path ends at the colon.
		end := strings.LastIndex(base, "/")
		if end < 0 {
			end = strings.LastIndex(base, ":")
		}
		if step == ".." && end >= 0 {
			base, separator = base[:end], base[end:end+1]
		}
	}
}

// fetchSubmodule returns a bare repository that has a submodule's commit. It contacts the submodule's host only for a
// commit that no checkout has asked for before.
func (e Externals) fetchSubmodule(ctx context.Context, origin Origin, part Part) (bare string, _ error) {
	if strings.HasPrefix(part.URL, "-") || strings.ContainsFunc(part.URL, unicode.IsControl) || !IsURL(part.URL) && !filepath.IsAbs(part.URL) {
		return "", retry.Permanent(fmt.Errorf(`%q is not a URL; a relative one starts with "./" or "../"`, WithoutCredentials(part.URL)))
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	err := e.use(ctx, part.shelfKind(), part.URL, func(s shelf) error {
		bare = s.bare()
		if _, err := gitOfBare(bare).run(ctx, "rev-parse", "--verify", "--quiet", pinPrefix+string(part.Commit)); err == nil {
			return nil
		}
		if err := errors.Join(initBare(ctx, bare, part.Commit), removeLockFiles(bare)); err != nil {
			return err
		}
		return origin.reach(ctx, part, gitOfBare(bare), func(fetcher git, address string) error {
			return fetchAndPin(ctx, fetcher, address, part.Commit)
		})
	})
	if err != nil && part.isAnonymous() {
		err = fmt.Errorf("only an untrusted change names %s, so it must be public, and reached by HTTP or git://: %w", WithoutCredentials(part.URL), err)
	}
	return bare, err
}

// initBare makes a bare repository for objects with the same kind of hash as a commit. It mends one that is there.
func initBare(ctx context.Context, dir string, commit types.CommitID) error {
	_, err := git{}.run(ctx, "init", "--quiet", "--bare", "--template=", objectFormatOption(commit), "--", dir)
	return err
}

func objectFormatOption(commit types.CommitID) string {
	return "--object-format=" + map[int]string{40: "sha1", 64: "sha256"}[len(commit)]
}

// removeLockFiles removes what a git process that was killed has left in a repository.
func removeLockFiles(bare string) error {
	return filepath.WalkDir(bare, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".lock") {
			return os.Remove(path)
		}
		return err
	})
}

// fetchAndPin fetches a submodule's branches and tags, and its commit if they do not have that.
func fetchAndPin(ctx context.Context, bare git, address string, commit types.CommitID) error {
	fetch := []string{"fetch", "--quiet", "--prune", "--update-shallow", "--no-recurse-submodules", "--no-write-fetch-head", "--", address}
	_, fetchErr := bare.run(ctx, append(fetch, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")...)
	// A host that is down costs nothing but new tags, if an earlier fetch has brought the commit.
	_, err := bare.run(ctx, "rev-list", "--quiet", "--objects", string(commit)+"^{commit}", "--not", "--all", "--")
	if err != nil && fetchErr == nil {
		_, err = bare.run(ctx, append(fetch, string(commit))...)
	}
	if err != nil {
		return cmp.Or(fetchErr, err)
	}
	_, err = bare.run(ctx, "update-ref", pinPrefix+string(commit), string(commit))
	return err
}
