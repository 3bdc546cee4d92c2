package service

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service/stores"
	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/datadir"
	"github.com/scheduler/scheduler/types"
)

// Goal says when a service is done. "scheduler serve" has the goal Forever, and "scheduler run" or "bisect" one of the others.
type Goal string

const (
	// Forever runs until the service is stopped.
	Forever Goal = ""
	// Covered ends when the head has a verdict, and every commit is in the blamelist of a finished task.
	Covered Goal = "covered"
	// Blamed also finds the culprit of every failure.
	Blamed Goal = "blamed"
	// Done runs every task at every commit.
	Done Goal = "done"
	// Bisected runs only what Options.Bisect needs, and ends with its answer.
	Bisected Goal = "bisected"
)

// Options are a configuration, together with what only the command line can say.
type Options struct {
	*config.Config
	// ConfigFile is the path of the configuration, if it came from a file. The default data folder is then named after
	// that file rather than the repository.
	ConfigFile string
	// Data is the data folder, or "" for the default.
	Data string
	// Tasks, if set, is the tasks file of every commit.
	Tasks *repowatch.TasksFile
	// Goal says when to stop. Any goal but Forever also follows HEAD in place of all branches, and uses the working
	// copy's tasks file for the commits that have none.
	Goal Goal
	// Bisect is the question that goes with the goal Bisected, and OnBisection is told how it stands.
	Bisect      *bisect.Settings
	OnBisection func(*bisect.State)
	// Overlay names the files and folders of the working copy that are laid over every commit.
	Overlay []string
	// WorkingCopy asks for TestWorkingCopy, and Only holds the texts for RunOnly. The caller calls those after Open.
	WorkingCopy bool
	Only        []string
	// Fresh ignores the results of earlier runs.
	Fresh bool
	// DryRun logs what would be triggered, and changes neither an executor nor the store.
	DryRun bool
	// Listen, if set, is the address of the API and the pages.
	Listen string
	// Advertise, if set, is the host and port at which a standby reaches this instance.
	Advertise string

	Observer loop.Observer
	Log      *slog.Logger
}

// DataFolder returns the data folder that was given, or else the default one.
func (o Options) DataFolder(ctx context.Context) (string, error) {
	if o.Data != "" {
		return o.Data, nil
	}
	if o.ConfigFile != "" {
		return datadir.Default("config", o.ConfigFile)
	}
	origin, err := repo.Locate(ctx, o.Repos[0].URL)
	if err != nil {
		return "", err
	}
	return datadir.Default(origin.ShortName(), string(origin.Name))
}

// OpenStore opens the store of a service, which may be running. It also says where the store is, for messages.
func OpenStore(ctx context.Context, o Options) (_ db.DB, place string, _ error) {
	if o.HasSharedStore() {
		store, _, err := stores.Open(ctx, o.Config, "")
		return store, o.SharedStoreName(), err
	}
	folder, err := o.DataFolder(ctx)
	if err != nil {
		return nil, "", err
	}
	if !datadir.Is(folder) {
		dir, err := datadir.Open(ctx, folder)
		if err != nil {
			return nil, "", err
		}
		defer dir.Close()
		o.Log.Warn("no service has used this data folder yet; if one is running, give its --data, --config or --repo", "data", folder)
	}
	store, _, err := stores.Open(ctx, o.Config, filepath.Join(folder, datadir.DatabaseName))
	return store, folder, err
}

// Exposure says why callers must prove who they are. It is empty if they need not, because only this machine can
// reach the service and the configuration has no access rules.
func (o Options) Exposure() string {
	switch {
	case !o.listensOnLoopback():
		return "the address " + o.Listen + " is open to other machines"
	case o.PublicURL != "" && !isLoopbackURL(o.PublicURL):
		return "public_url opens the service to other machines"
	case slices.ContainsFunc(o.Pools, func(p config.Pool) bool { return p.Kubernetes != nil && !isLoopbackURL(p.Kubernetes.ServerURL) }):
		return "server_url opens the service to pods"
	case o.Access.Required || o.Access.OIDC != nil || o.Access.Anonymous || o.Access.Tokens != nil:
		return "the configuration has access rules"
	}
	return ""
}

// CheckExposure refuses a service that needs callers to prove who they are, and gives them no way to do so.
func (o Options) CheckExposure(ctx context.Context, storedRoles func(context.Context) ([]types.Role, error)) error {
	if o.Exposure() == "" || o.Access.OIDC != nil || o.Access.Tokens != nil {
		return nil
	}
	if roles, err := storedRoles(ctx); len(roles) > 0 || err != nil {
		return err
	}
	return fmt.Errorf(`%s, so it needs authentication: run "scheduler token create --role editor" with the same --data, --config or --repo, or configure access.tokens or access.oidc`, o.Exposure())
}

// listensOnLoopback is also true of a malformed address, so that the error of listening on it is the one that is reported.
func (o Options) listensOnLoopback() bool {
	host, _, err := net.SplitHostPort(o.Listen)
	return err != nil || access.IsLoopback(host)
}

func (o Options) usesTLS() bool { return o.TLS != config.TLS{} }

// isLoopbackURL takes a URL that the configuration has checked.
func isLoopbackURL(text string) bool {
	parsed, _ := url.Parse(text)
	return access.IsLoopback(parsed.Hostname())
}
