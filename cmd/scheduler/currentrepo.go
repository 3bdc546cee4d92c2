package main

import (
	"context"
	"regexp"

	"github.com/scheduler/scheduler/internal/source/repo"
)

var hashPrefix = regexp.MustCompile(`^[0-9a-f]{7,64}$`)

// chooseRepo stands in for a missing --repo. If the service has several repositories, and the current folder is in a
// clone of one of them, it chooses that one. Otherwise it leaves the choice to the service.
func (r *remoteCommand) chooseRepo(ctx context.Context) {
	if !r.repoFromFolder || r.cmd.Flags().Changed("repo") {
		return
	}
	addresses := repo.Addresses(ctx, ".")
	// The service finds a commit of another repository by its hash.
	if len(addresses) == 0 || hashPrefix.MatchString(r.commit) && !repo.HasCommit(ctx, ".", r.commit) {
		return
	}
	names := repoNames(ctx, r)
	if len(names) < 2 {
		return
	}
	r.repo = repo.Choose(names, addresses)
}
