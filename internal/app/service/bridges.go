package service

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/engine/hostbridge"
	"github.com/scheduler/scheduler/internal/engine/notify"
	"github.com/scheduler/scheduler/internal/frontend/rpc"
	"github.com/scheduler/scheduler/internal/frontend/server"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/types"
)

// bridges holds the bridge of each repository that has a git host.
type bridges map[types.Repo]*hostbridge.Bridge

func (b *setupBuilder) newBridges(u *setup, api *rpc.API) bridges {
	o, all := u.options, bridges{}
	for i, host := range u.hosts {
		if host == nil {
			continue
		}
		r, w := o.Repos[i], u.watchers[i]
		options := hostbridge.Options{
			Repo: w.Name, Host: host, Kind: string(r.Host.Kind), Context: r.Host.Context, PollInterval: r.Host.PollInterval,
			BaseURL: cmp.Or(o.PublicURL, b.port.URL()), Loop: b.requests, DB: b.db, Log: o.Log.With("repo", w.Name),
			HasFile: func(ctx context.Context, commit types.CommitID, path string) bool {
				id, err := w.FindFile(ctx, commit, path)
				return err == nil && id != ""
			},
			MergeOf: func(ctx context.Context, commit types.CommitID) (types.CommitID, error) {
				snapshot := b.requests.Snapshot(w.Name)
				if snapshot == nil || len(snapshot.Branches) == 0 {
					return "", nil
				}
				return w.MergeOf(ctx, snapshot.Branches[0].Head, commit)
			},
			RunAgain: func(ctx context.Context, by types.Actor, commit types.CommitID, ref types.Ref) error {
				return b.runAgain(access.WithCaller(ctx, access.Caller{Actor: by, Role: types.RoleEditor}), api, w.Name, commit, ref)
			},
		}
		if r.Queue != nil && o.Goal == Forever {
			options.Targets = r.Queue.Branches
		}
		all[w.Name] = hostbridge.New(options)
	}
	return all
}

// runAgain goes through the API, whose checks keep a stranger's commit to the limits of a try job.
func (b *setupBuilder) runAgain(ctx context.Context, api *rpc.API, repo types.Repo, commit types.CommitID, ref types.Ref) error {
	if ref != "" {
		request := &pb.TryJobsRequest{Repo: string(repo), Ref: string(ref), Commit: string(commit)}
		if strings.HasPrefix(string(ref), "refs/pull/") && strings.HasSuffix(string(ref), "/merge") {
			// The status of a merge ref stands on the head of its pull request, which is another commit.
			request.Commit = ""
		}
		_, err := api.Scheduler.TryJobs(ctx, request)
		return err
	}
	jobs, err := b.requests.JobsAt(ctx, repo, commit)
	if err != nil {
		return err
	}
	request := &pb.TriggerJobsRequest{Repo: string(repo), Commit: string(commit)}
	for _, job := range jobs {
		if job.Status == types.JobFailure || job.Status == types.JobMishap {
			request.Jobs = append(request.Jobs, string(job.Name))
		}
	}
	if request.Jobs == nil {
		return errors.New("no job has failed at that commit, or the commit is outside the window")
	}
	_, err = api.Scheduler.TriggerJobs(ctx, request)
	return err
}

// hooks reads the secrets of the hosts' webhooks.
func (all bridges) hooks(u *setup) (hooks []server.HostHook, _ error) {
	for i, host := range u.hosts {
		settings, w := u.options.Repos[i].Host, u.watchers[i]
		if host == nil || !settings.HasWebhook() {
			continue
		}
		secret, err := settings.WebhookSecret.Read()
		if err != nil {
			return nil, err
		}
		hooks = append(hooks, server.HostHook{Kind: string(settings.Kind), Take: func(header http.Header, body []byte) error {
			hint, err := host.ParseHook(secret, header, body)
			if err != nil {
				return err
			}
			if hint.Refs {
				w.FetchSoon()
			}
			all[w.Name].Hint(hint)
			return nil
		}})
	}
	return hooks, nil
}

// addTo has an outbox deliver to the hosts, and tells it where the repositories are now.
func (all bridges) addTo(options *notify.Options, u *setup) {
	options.Hosts, options.EntryFollowers = map[types.Repo]notify.Host{}, map[types.Repo]notify.EntryFollower{}
	options.MovedTo = u.movedTo()
	for i, host := range u.hosts {
		if host == nil {
			continue
		}
		settings, name := u.options.Repos[i].Host, u.watchers[i].Name
		to := notify.Host{Host: host, Context: settings.Context, FailedTests: all[name].FailedTests}
		if settings.CommentOnCulprits {
			to.ShowCulprit = all[name].ShowCulprit
		}
		options.Hosts[name], options.EntryFollowers[name] = to, all[name].Follow
	}
}

func (all bridges) runners() (runners []func(context.Context)) {
	for _, bridge := range all {
		runners = append(runners, bridge.Run)
	}
	return runners
}
