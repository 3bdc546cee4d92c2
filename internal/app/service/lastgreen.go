package service

import (
	"github.com/scheduler/scheduler/internal/engine/loop/lastgreen"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/types"
)

// lastGreenSettings returns the refs that follow the newest green commits. A dry run keeps none, since its passes are made up.
func (u *setup) lastGreenSettings() map[types.Repo]lastgreen.Config {
	configs := map[types.Repo]lastgreen.Config{}
	for i, r := range u.options.Repos {
		if r.LastGreen == "" || u.options.DryRun {
			continue
		}
		config := lastgreen.Config{Ref: r.LastGreen, Remote: u.watchers[i]}
		if len(r.Branches) == 1 && glob.IsLiteral(r.Branches[0]) {
			config.OnlyBranch = r.Branches[0]
		}
		configs[u.watchers[i].Name] = config
	}
	return configs
}
