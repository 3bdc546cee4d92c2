package main

import (
	"cmp"
	"context"
	"regexp"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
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
	status, _ := r.GetStatus(ctx, &pb.GetStatusRequest{}) // The command's own call reports an error.
	repos := status.GetRepos()
	if len(repos) < 2 {
		return
	}
	// A clone may still have the URL from which its repository has moved.
	r.repo = cmp.Or(repo.Choose(mapToStrings(repos, presentURL), addresses), repo.Choose(mapToStrings(repos, (*pb.Repo).GetName), addresses))
}

// presentURL returns the URL or the path at which a repository is now.
func presentURL(r *pb.Repo) string { return cmp.Or(r.GetUrl(), r.GetName()) }
