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

// Limits are a pool's settings for its tasks.
type Limits struct {
	// Timeout, IOTimeout and Expiration apply to the tasks that do not set their own.
	Timeout, IOTimeout, Expiration time.Duration
	// Image applies to the tasks that name none.
	Image string
	// Memory says how a task gets more memory after it has run out.
	Memory MemoryRetry
	// MaxLogBytes is the size at which a task's log is cut. Zero means the executor's default.
	MaxLogBytes int64
}

// Request returns the request that an executor needs to run one attempt of t. The caller adds
// the inputs and the secrets.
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
		KeepMachine:    attempt.Purpose == types.PurposeMeasure && attempt.Machine != "",
		Environment:    t.environment(attempt),
		EnvPrefixes:    t.EnvPrefixes,
		Outputs:        t.Outputs,
		Caches:         t.Caches,
		CIPDPackages:   t.CIPDPackages,
		Timeout:        cmp.Or(t.Timeout, defaults.Timeout),
		IOTimeout:      cmp.Or(t.IOTimeout, defaults.IOTimeout, t.FallbackIOTimeout),
		Expiration:     cmp.Or(t.Expiration, defaults.Expiration),
		MaxLogBytes:    defaults.MaxLogBytes,
		Idempotent:     t.Idempotent && attempt.ForcedJob == "" && !attempt.Rechecks,
		ServiceAccount: t.ServiceAccount,
		Tags:           map[string]string{},
	}
	if t.Script != "" {
		r.Command = t.shellCommand(vars.template(t.Script))
	}
	t.addTests(r, attempt, vars)
	if attempt.IsUntrusted() {
		// Untrusted code gets caches of its own, so that it cannot leave anything for a trusted task to use.
		r.Caches = slices.Clone(r.Caches)
		for i := range r.Caches {
			r.Caches[i].Name += untrustedCacheSuffix
		}
	}
	if t.Resources.MemoryBytes > 0 {
		r.OutOfMemoryKeys = defaults.Memory.ErrorKeys
	}
	if t.GitCheckout {
		state := attempt.Unmerged()
		state.Commit = attempt.TestedCommit()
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

// shellCommand returns the argv that runs one of the task's scripts. If a value cannot be substituted safely,
// none of the script runs: the command only prints the reason and fails.
func (t *Task) shellCommand(template shell.Template) []string {
	script, err := template.Script()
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

// memoryVariable tells a task its memory limit. ReuseKey leaves it out, because a success with one limit
// is as good as with another.
const memoryVariable = "SCHEDULER_MEMORY_BYTES"

// environment returns the task's variables together with the scheduler's own. An idempotent task is not
// told its commit or attempt, since its result must not depend on them.
func (t *Task) environment(attempt *types.Task) map[string]string {
	env := map[string]string{}
	maps.Copy(env, t.Environment)
	env["SCHEDULER_TASK"] = string(t.Name)
	if memory := attempt.Resources.MemoryBytes; memory > 0 {
		env[memoryVariable] = strconv.FormatInt(memory, 10)
	}
	if !t.Idempotent {
		env["SCHEDULER_REPO"] = string(attempt.Repo)
		env["SCHEDULER_REVISION"] = string(attempt.TestedCommit())
		if attempt.Patch.Ref != "" {
			env["SCHEDULER_TRY_REF"] = string(attempt.Patch.Ref)
		}
		env["SCHEDULER_TASK_ID"] = string(attempt.ID)
		env["SCHEDULER_ATTEMPT"] = strconv.Itoa(attempt.Attempt)
	}
	return env
}

// ReuseKey returns a hash of everything in a request that can change its result. Two requests with the
// same key can share a result. The key is stored, so the encoding below must stay as it is. The key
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
		Reports     []string            `json:"reports,omitempty"`
	}{
		slices.Concat(r.Command, r.ExtraArgs), r.Inputs, r.Checkout, r.Outputs, env, r.EnvPrefixes,
		r.Caches, r.CIPDPackages, r.Dimensions.String(), r.ServiceAccount, slices.Sorted(maps.Keys(r.Secrets)), r.Image, r.Reports,
	})
}
