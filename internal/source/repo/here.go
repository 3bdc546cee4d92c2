package repo

import (
	"context"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Addresses returns the paths and URLs under which a service may know the repository that a folder is in, the most
// telling first: its own path, and then its remotes, starting with origin. It returns none outside a repository.
func Addresses(ctx context.Context, folder string) (addresses []string) {
	g := gitIn(folder)
	common, err := g.run(ctx, "rev-parse", "--git-common-dir")
	if err != nil {
		return nil
	}
	// A bare repository has no working tree, and a linked one has a different path than the one that it belongs to.
	workTree, _ := g.run(ctx, "rev-parse", "--show-toplevel")
	if workTree != "" {
		addresses = append(addresses, workTree)
	}
	addresses = append(addresses, strings.TrimSuffix(realPath(absoluteFrom(realPath(folder), common)), string(filepath.Separator)+".git"))

	// Git fails if no setting matches. The listing has the URLs as they are after "insteadOf", and the settings before.
	listing, _ := g.run(ctx, "remote", "--verbose")
	settings, _ := g.run(ctx, "config", "--get-regexp", `^remote\..*\.url$`)
	var ofOrigin, ofOthers []string
	for line := range strings.Lines(listing + "\n" + settings) {
		end := strings.IndexAny(line, "\t ")
		if end < 0 {
			continue
		}
		address := strings.TrimSpace(line[end:])
		if line[end] == '\t' {
			address, _, _ = strings.Cut(address, " (fetch)")
			address = strings.TrimSuffix(address, " (push)")
		}
		if !IsURL(address) {
			address = realPath(absoluteFrom(addresses[0], address))
		}
		if name := line[:end]; name == "origin" || name == "remote.origin.url" {
			ofOrigin = append(ofOrigin, address)
		} else {
			ofOthers = append(ofOthers, address)
		}
	}
	return slices.Concat(addresses, ofOrigin, ofOthers)
}

// realPath returns a path as an absolute one without symlinks, as far as that can be done.
func realPath(file string) string {
	if absolute, err := filepath.Abs(file); err == nil {
		file = absolute
	}
	if resolved, err := filepath.EvalSymlinks(file); err == nil {
		return resolved
	}
	return file
}

// HasCommit reports whether the repository that a folder is in has a commit, given by the start of its hash.
func HasCommit(ctx context.Context, folder, hash string) bool {
	_, err := gitIn(folder).run(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", hash+"^{commit}")
	return err == nil
}

// Choose returns the name of the repository that the earliest of some addresses leads to, or "" if none leads to
// exactly one. An address with another scheme, user or port leads to the same repository, so its forms for SSH and
// HTTPS are alike.
func Choose(names, addresses []string) string {
	for _, address := range addresses {
		if exact := WithoutCredentials(address); slices.Contains(names, exact) {
			return exact
		}
		wanted := hostAndPath(address)
		alike := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return hostAndPath(name) != wanted })
		if len(alike) == 1 {
			return alike[0]
		}
	}
	return ""
}

// hostAndPath returns what the addresses of one repository have in common. Git hosts ignore case, and disks may not.
func hostAndPath(address string) string {
	var host string
	file := filepath.ToSlash(address)
	parsed, err := url.Parse(address)
	switch {
	case err == nil && strings.Contains(address, "://"):
		host, file = parsed.Hostname(), parsed.Path
	case IsURL(address):
		host, file, _ = strings.Cut(address, ":")
		host = host[strings.LastIndex(host, "@")+1:]
	}
	file = path.Clean("/" + file)
	if host == "" {
		return strings.TrimSuffix(file, "/.git")
	}
	return strings.ToLower(host + strings.TrimSuffix(file, ".git"))
}
