package worker

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/types"
)

// Swarming's placeholders, which Skia's tasks use in commands and environments.
const (
	outDirPlaceholder = "${ISOLATED_OUTDIR}"
	suffixPlaceholder = "${EXECUTABLE_SUFFIX}"
)

// alwaysPassed names the worker's variables that every task gets.
var alwaysPassed = []string{"PATH", "HOME", "LANG", "LANGUAGE", "LC_*", "TZ"}

// passedOnWindows names more of them, without which few Windows programs start.
var passedOnWindows = []string{"SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA"}

// SetEnvironment replaces PassEnv for the tasks to come. The withheld variables are never passed on, whatever matches them.
func (w *Worker) SetEnvironment(passEnv map[types.Pool][]string, withheld []string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.PassEnv, w.withheld = passEnv, withheld
}

func (r *run) command() process.Command {
	c := process.Command{Dir: r.workingDir(), Timeout: r.request.Timeout, IOTimeout: r.request.IOTimeout, Grace: r.Grace}
	c.MaxLogBytes = cmp.Or(r.request.MaxLogBytes, process.DefaultMaxLogBytes)
	c.TailFile = filepath.Join(r.slot.dir, "log-tail")
	c.MemoryBytes = r.request.Resources.MemoryBytes
	c.Memory = r.Memory
	c.OutOfMemoryKeys = r.request.OutOfMemoryKeys
	for _, arg := range slices.Concat(r.request.Command, r.request.ExtraArgs) {
		c.Argv = append(c.Argv, r.expand(arg))
	}
	env := r.environment()
	maps.Copy(env, r.request.Secrets)
	r.connectToRelay(env)
	c.Secrets = slices.Collect(maps.Values(r.request.Secrets))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		c.Env = append(c.Env, name+"="+env[name])
	}
	return c
}

func (r *run) workingDir() string { return filepath.Join(r.slot.taskDir(), r.request.WorkingDirectory) }

// expand replaces the placeholders in a text, and notes whether the task uses the output folder.
func (r *run) expand(text string) string {
	r.usesOutDir = r.usesOutDir || strings.Contains(text, outDirPlaceholder)
	return strings.ReplaceAll(strings.ReplaceAll(text, suffixPlaceholder, executable.Suffix()), outDirPlaceholder, r.slot.outDir())
}

// inheritedEnvironment returns the variables that a task gets from this process and from its image.
func (r *run) inheritedEnvironment() map[string]string {
	env := map[string]string{}
	r.mutex.Lock()
	passed := r.PassEnv[r.request.Dimensions.Pool()]
	withheld := r.withheld
	r.mutex.Unlock()
	switch {
	case r.contained != nil:
		env = r.contained.images.task.Variables()
		env["HOME"] = r.slot.homeDir()
		// These two name folders of this machine, which a container does not have.
		withheld = slices.Concat(withheld, []string{"PATH", "HOME"})
	case runtime.GOOS == "windows":
		passed = slices.Concat(alwaysPassed, passedOnWindows, passed)
	default:
		passed = slices.Concat(alwaysPassed, passed)
	}
	for _, variable := range PassedEnv(passed) {
		if name, value, _ := strings.Cut(variable, "="); !slices.Contains(withheld, name) {
			env[name] = value
		}
	}
	return env
}

// environment returns the task's variables, without its secrets and the relay's variables.
func (r *run) environment() map[string]string {
	env := r.inheritedEnvironment()
	env["PWD"] = r.workingDir()
	// The data folder may lie in a repository, which git in the task must not find.
	env["GIT_CEILING_DIRECTORIES"] = r.slot.dir
	for name, value := range r.request.Environment {
		env[name] = r.expand(value)
	}
	for i, cache := range r.request.Caches {
		if cache.Env != "" {
			env[cache.Env] = r.caches[i].location
		}
	}
	for name, prefixes := range r.request.EnvPrefixes {
		var folders []string
		for _, prefix := range prefixes {
			if !filepath.IsAbs(prefix) {
				prefix = filepath.Join(r.slot.taskDir(), prefix)
			}
			folders = append(folders, prefix)
		}
		if env[name] != "" {
			folders = append(folders, env[name])
		}
		env[name] = strings.Join(folders, string(filepath.ListSeparator))
	}
	return env
}

// PassedEnv returns, sorted, this process's variables that have one of the names. A name may end in "*".
func PassedEnv(names []string) []string {
	return slices.Sorted(slices.Values(slices.DeleteFunc(environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.ContainsFunc(names, func(pattern string) bool {
			prefix, isWildcard := strings.CutSuffix(pattern, "*")
			return name == pattern || isWildcard && strings.HasPrefix(name, prefix)
		})
	})))
}

// environ is os.Environ, with the names in upper case on Windows, where their case does not matter.
func environ() []string {
	all := os.Environ()
	if runtime.GOOS != "windows" {
		return all
	}
	for i := range all {
		name, value, _ := strings.Cut(all[i], "=")
		all[i] = strings.ToUpper(name) + "=" + value
	}
	return all
}
