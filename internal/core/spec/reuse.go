package spec

import (
	"maps"
	"slices"

	"github.com/scheduler/scheduler/types"
)

// ReuseKey returns a hash of everything in a request that can change its result. Two requests with the
// same key can share a result. The key is stored, so the encoding below must stay as it is. The key
// is empty for a request that is not idempotent.
func ReuseKey(r *types.TaskRequest) types.Fingerprint {
	if !r.Idempotent {
		return ""
	}
	env := maps.Clone(r.Environment)
	delete(env, memoryVariable)
	// The keys of the first release were made without this variable, and are to stay valid.
	if env[ciVariable] == "true" {
		delete(env, ciVariable)
	}
	return fingerprint(struct {
		Argv        []string            `json:"argv"`
		Inputs      types.Digest        `json:"inputs,omitzero"`
		Checkout    *types.RepoState    `json:"checkout,omitempty"`
		Outputs     []string            `json:"outputs,omitempty"`
		Environment map[string]string   `json:"environment,omitempty"`
		EnvPrefixes map[string][]string `json:"env_prefixes,omitempty"`
		Caches      []types.Cache       `json:"caches,omitempty"`
		Packages    []types.CIPDPackage `json:"packages,omitempty"`
		Dimensions  string              `json:"dimensions"`
		Account     string              `json:"account,omitempty"`
		Secrets     []string            `json:"secrets,omitempty"`
		Image       string              `json:"image,omitempty"`
		Reports     []string            `json:"reports,omitempty"`
		Folder      string              `json:"working_directory,omitempty"`
		Services    []types.Service     `json:"services,omitempty"`
		Patterns    []string            `json:"output_patterns,omitempty"`
		Excludes    []string            `json:"output_excludes,omitempty"`
		NoNetwork   bool                `json:"no_network,omitempty"`
	}{
		slices.Concat(r.Command, r.ExtraArgs), r.Inputs, r.Checkout, r.Outputs, env, r.EnvPrefixes,
		r.Caches, r.CIPDPackages, r.Dimensions.String(), r.ServiceAccount, slices.Sorted(maps.Keys(r.Secrets)), r.Image, r.Reports,
		r.WorkingDirectory, r.Services, r.OutputPatterns, r.OutputExcludes, r.NoNetwork,
	})
}
