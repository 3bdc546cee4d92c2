package swarming

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bazelbuild/remote-apis-sdks/go/pkg/digest"
	api "go.chromium.org/luci/swarming/proto/api_v2"

	"github.com/scheduler/scheduler/types"
)

// Swarming's range for time limits.
const (
	minTimeLimit  = 30 * time.Second
	maxRunTime    = 601140 * time.Second
	maxExpiration = 7 * 24 * time.Hour
)

const (
	gracePeriod = 30 * time.Second
	// cacheFolder holds the caches that have no path of their own. Most tools skip a folder whose name
	// starts with a dot.
	cacheFolder = ".caches"
	// outDirPlaceholder is replaced by the bot with a folder, all of whose content it uploads.
	outDirPlaceholder = "${ISOLATED_OUTDIR}"
)

// convertRequest returns the request for Swarming. It refuses only what cannot be expressed, and leaves
// all other checks to Swarming.
func (e *Executor) convertRequest(r *types.TaskRequest) (*api.NewTaskRequest, error) {
	properties, err := e.properties(r)
	if err != nil {
		return nil, err
	}
	converted := &api.NewTaskRequest{
		Name:           string(r.Name),
		RequestUuid:    string(r.ID),
		Priority:       int32(e.options.Priority),
		Realm:          e.options.Realm,
		ServiceAccount: r.ServiceAccount,
		Tags:           tagsOf(r),
		TaskSlices:     []*api.TaskSlice{{Properties: properties, ExpirationSecs: seconds(expirationOf(r))}},
	}
	if e.options.Topic != "" {
		converted.PubsubTopic, converted.PubsubUserdata = e.options.Topic, string(r.ID)
	}
	if e.options.SkipPoolTemplate {
		converted.PoolTaskTemplate = api.NewTaskRequest_SKIP
	}
	return converted, nil
}

func (e *Executor) properties(r *types.TaskRequest) (*api.TaskProperties, error) {
	if err := checkSupport(r); err != nil {
		return nil, err
	}
	p := &api.TaskProperties{
		Idempotent:           r.Idempotent,
		ExecutionTimeoutSecs: seconds(clampLimit(r.Timeout, maxRunTime)),
		GracePeriodSecs:      seconds(gracePeriod),
	}
	if err := addCommand(p, r); err != nil {
		return nil, err
	}
	if r.IOTimeout > 0 {
		p.IoTimeoutSecs = seconds(clampLimit(r.IOTimeout, maxRunTime))
	}
	for _, d := range r.Dimensions {
		p.Dimensions = append(p.Dimensions, &api.StringPair{Key: d.Key(), Value: d.Value()})
	}
	if r.KeepMachine && !slices.ContainsFunc(r.Dimensions, func(d types.Dimension) bool { return d.Key() == "id" }) {
		p.Dimensions = append(p.Dimensions, &api.StringPair{Key: "id", Value: string(r.Machine)})
	}
	if len(r.CIPDPackages) > 0 {
		p.CipdInput = &api.CipdInput{}
	}
	for _, c := range r.CIPDPackages {
		p.CipdInput.Packages = append(p.CipdInput.Packages, &api.CipdPackage{PackageName: c.Name, Path: path.Clean(c.Path), Version: c.Version})
	}
	addEnvironment(p, r)
	if !r.Inputs.IsEmpty() || hasOutputs(p) {
		if e.options.CASInstance == "" {
			return nil, errNoInstance
		}
		p.CasInputRoot = &api.CASReference{CasInstance: e.options.CASInstance, Digest: inputRoot(r.Inputs)}
	}
	return p, checkCaches(p)
}

// checkSupport refuses a task that asks for something which a bot does not have.
func checkSupport(r *types.TaskRequest) error {
	const otherPool = "use a pool of workers that have containers"
	switch {
	case r.Checkout != nil:
		return errors.New(`a Swarming bot cannot be given "checkout: git"; use inputs, or a pool of the service's own workers`)
	case len(r.Services) > 0:
		return fmt.Errorf("a Swarming bot cannot run the service %q; %s, or a Kubernetes pool", r.Services[0].Name, otherPool)
	case r.NoNetwork:
		return errors.New("a Swarming bot cannot run a task without a network; " + otherPool)
	case r.NeedsContainer:
		return errors.New("a Swarming bot cannot run a task in a container; " + otherPool + ", or a Kubernetes pool")
	case r.WorkingDirectory != "" && !filepath.IsLocal(r.WorkingDirectory):
		return fmt.Errorf("the working directory %q is not below the task's folder", r.WorkingDirectory)
	}
	return nil
}

// hasOutputs reports whether the bot will have to upload anything.
func hasOutputs(p *api.TaskProperties) bool {
	texts := slices.Clone(p.GetCommand())
	for _, variable := range p.GetEnv() {
		texts = append(texts, variable.GetValue())
	}
	return len(p.GetOutputs()) > 0 || slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, outDirPlaceholder) })
}

// inputRoot returns the digest of a task's inputs, or that of an empty folder. The bot learns of the content
// store only from the input root. Without one, it would drop the task's outputs and still report a success.
func inputRoot(inputs types.Digest) *api.Digest {
	if inputs.IsEmpty() {
		return &api.Digest{Hash: digest.Empty.Hash}
	}
	return &api.Digest{Hash: inputs.Hash, SizeBytes: inputs.Size}
}

// checkCaches refuses a working directory or an output that lies in a cache. The bot makes the working directory first,
// and then cannot put the cache there. It moves the caches out of the task's folder before it collects the outputs, and
// so would silently lose such an output.
func checkCaches(p *api.TaskProperties) error {
	for _, cache := range p.GetCaches() {
		if strings.HasPrefix(p.GetRelativeCwd()+"/", cache.GetPath()+"/") {
			return fmt.Errorf("the working directory %q lies in the cache %q, where a Swarming bot cannot start; have the command change to it", p.GetRelativeCwd(), cache.GetName())
		}
		for _, output := range p.GetOutputs() {
			if strings.HasPrefix(output+"/", cache.GetPath()+"/") {
				return fmt.Errorf("the output %q lies in the cache %q, from which a Swarming bot collects nothing; have the command copy it out of the cache", output, cache.GetName())
			}
		}
	}
	return nil
}

// addEnvironment adds a task's variables. It also adds the caches, since a variable may point to one.
func addEnvironment(p *api.TaskProperties, r *types.TaskRequest) {
	env, prefixes := map[string]string{}, map[string][]string{}
	maps.Copy(env, r.Environment)
	maps.Copy(prefixes, r.EnvPrefixes)
	for _, c := range r.Caches {
		at := path.Clean(cmp.Or(c.Path, cacheFolder+"/"+c.Name))
		p.Caches = append(p.Caches, &api.CacheEntry{Name: c.Name, Path: at})
		if c.Env != "" {
			// The bot drops a variable whose value is empty, and makes each prefix absolute.
			// Together, that sets the variable to the cache's absolute path.
			env[c.Env] = ""
			prefixes[c.Env] = append(slices.Clip(prefixes[c.Env]), at)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		p.Env = append(p.Env, &api.StringPair{Key: name, Value: env[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(prefixes)) {
		if len(prefixes[name]) > 0 {
			p.EnvPrefixes = append(p.EnvPrefixes, &api.StringListPair{Key: name, Value: cleanPaths(prefixes[name])})
		}
	}
}

// cleanPaths writes "out/" and "./out" as "out", the only form that Swarming takes.
func cleanPaths(paths []string) (clean []string) {
	for _, p := range paths {
		clean = append(clean, path.Clean(p))
	}
	return clean
}

func expirationOf(r *types.TaskRequest) time.Duration {
	return clampLimit(r.Expiration, maxExpiration)
}

// clampLimit brings a time limit into Swarming's range. Zero, which means no limit, becomes the longest.
func clampLimit(limit, longest time.Duration) time.Duration {
	return min(max(cmp.Or(limit, longest), minTimeLimit), longest)
}

func seconds(d time.Duration) int32 { return int32(math.Ceil(d.Seconds())) }
