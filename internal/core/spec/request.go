package spec

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec/shell"
	"github.com/scheduler/scheduler/types"
)

// Limits are what a pool says of its tasks. The times and the image hold for those that set none.
type Limits struct {
	Timeout, IOTimeout, Expiration time.Duration
	Image                          string
	Memory                         MemoryRetry
	MaxLogBytes                    int64
}

// Request returns what an executor needs to run one attempt of t, but for the inputs.
func (t *Task) Request(attempt *types.Task, defaults Limits) *types.TaskRequest {
	vars := variablesOf(attempt)
	r := &types.TaskRequest{
		ID:             attempt.ID,
		Name:           t.Name,
		Command:        vars.expandAll(t.Command),
		ExtraArgs:      vars.expandAll(t.ExtraArgs),
		Dimensions:     defaults.Memory.DimensionsFor(t, attempt.Resources.MemoryBytes),
		Image:          cmp.Or(t.Image, defaults.Image),
		Resources:      attempt.Resources,
		Machine:        attempt.Machine,
		Environment:    t.environment(attempt),
		EnvPrefixes:    t.EnvPrefixes,
		Outputs:        t.Outputs,
		Caches:         t.Caches,
		CIPDPackages:   t.CIPDPackages,
		Timeout:        cmp.Or(t.Timeout, defaults.Timeout),
		IOTimeout:      cmp.Or(t.IOTimeout, defaults.IOTimeout, t.FallbackIOTimeout),
		Expiration:     cmp.Or(t.Expiration, defaults.Expiration),
		MaxLogBytes:    defaults.MaxLogBytes,
		Idempotent:     t.Idempotent && attempt.ForcedJob == "",
		ServiceAccount: t.ServiceAccount,
		Tags:           map[string]string{},
	}
	if t.Script != "" {
		r.Command = t.shellCommand(vars)
	}
	if attempt.Patch.Untrusted {
		// A stranger must not leave anything where a trusted task will use it.
		r.Caches = slices.Clone(r.Caches)
		for i := range r.Caches {
			r.Caches[i].Name += untrustedCacheSuffix
		}
	}
	if t.Resources.MemoryBytes > 0 {
		r.OutOfMemoryKeys = defaults.Memory.ErrorKeys
	}
	if t.GitCheckout {
		state := attempt.RepoState
		r.Checkout = &state
	}
	for key, value := range t.Tags {
		r.Tags[key] = vars.expand(value)
	}
	r.Tags["scheduler_id"] = string(attempt.ID)
	r.Tags["scheduler_name"] = string(t.Name)
	r.Tags["scheduler_repo"] = string(attempt.Repo)
	r.Tags["scheduler_revision"] = string(attempt.Commit)
	r.Tags["scheduler_attempt"] = strconv.Itoa(attempt.Attempt)
	return r
}

// shellCommand returns the argv that runs the task's script. If a value cannot be substituted safely,
// none of the script runs: the command only prints the reason and fails.
func (t *Task) shellCommand(vars variables) []string {
	script, err := vars.template(t.Script).Script()
	if err != nil {
		return []string{"sh", "-c", `printf '%s\n' ` + shell.Quote("scheduler: "+err.Error()) + " >&2; exit 1"}
	}
	if len(t.ExtraArgs) == 0 {
		return []string{"sh", "-c", script}
	}
	// The executor appends the extra arguments, which reach the script's last command unparsed through "$@".
	return []string{"sh", "-c", strings.TrimRight(script, " \t\n") + ` "$@"`, "sh"}
}

const untrustedCacheSuffix = "_untrusted"

// memoryVariable does not keep a result from being reused: a success needs no particular size.
const memoryVariable = "SCHEDULER_MEMORY_BYTES"

func (t *Task) environment(attempt *types.Task) map[string]string {
	env := map[string]string{}
	maps.Copy(env, t.Environment)
	env["SCHEDULER_TASK"] = string(t.Name)
	if memory := attempt.Resources.MemoryBytes; memory > 0 {
		env[memoryVariable] = strconv.FormatInt(memory, 10)
	}
	if !t.Idempotent {
		env["SCHEDULER_REPO"] = string(attempt.Repo)
		env["SCHEDULER_REVISION"] = string(attempt.Commit)
		if attempt.Patch.Ref != "" {
			env["SCHEDULER_TRY_REF"] = string(attempt.Patch.Ref)
		}
		env["SCHEDULER_TASK_ID"] = string(attempt.ID)
		env["SCHEDULER_ATTEMPT"] = strconv.Itoa(attempt.Attempt)
	}
	return env
}

// ReuseKey stands for everything in a request that can change its result. It
// is empty for a request that is not idempotent.
func ReuseKey(r *types.TaskRequest) types.Fingerprint {
	if !r.Idempotent {
		return ""
	}
	env := maps.Clone(r.Environment)
	delete(env, memoryVariable)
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
	}{
		slices.Concat(r.Command, r.ExtraArgs), r.Inputs, r.Checkout, r.Outputs, env, r.EnvPrefixes,
		r.Caches, r.CIPDPackages, r.Dimensions.String(), r.ServiceAccount, slices.Sorted(maps.Keys(r.Secrets)), r.Image,
	})
}
