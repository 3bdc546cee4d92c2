package tasksfile

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

const (
	// skiaIOTimeout is the io_timeout that Skia's scheduler gives a task without one. JSON files rely on it.
	skiaIOTimeout = 20 * time.Minute
	maxAttempts   = 100
)

// taskDraft is a task while its keys are read.
type taskDraft struct {
	*spec.Task
	file *fileDraft
	// what is the task's name in the text of a problem. It has no matrix values, so that a problem which
	// all the tasks of a matrix share is listed once.
	what        string
	combination combination
	// inherited names the keys that the task takes from defaults.
	inherited []string
	// commandLine is the line of the key "command" or "script", and shellLine that of "shell". Each may be 0.
	commandLine, shellLine int
	// imageLine is the line of the key "image", or 0.
	imageLine int
	// reportsLine, rerunLine and measuresLine are the lines of those keys, or 0.
	reportsLine, rerunLine, measuresLine int
	// chosen maps the first key of each oneOf group to the key of that group that was given.
	chosen map[string]string
}

// taskKeys are all the keys of a task.
var taskKeys = slices.Concat(
	commandKeys,
	document.Keys[taskDraft]{
		document.NewKey("matrix", "Makes one task for each combination of the axes' values. In the other keys, <(matrix.AXIS) is replaced by the value.",
			document.Deferred(matrixSchema), func(*taskDraft, *document.Node) {}), // The expander has read it already.
		document.CustomKey("dependencies", "The tasks that must first succeed at the same commit.",
			document.Texts.Schema, (*taskDraft).readDependencies),
		document.NewKey("environment", "The task's environment variables.",
			environmentType, func(t *taskDraft, env map[string]string) { t.Environment = env }),
		document.NewKey("env_prefixes", "For each environment variable, such as PATH, the folders to put in front of its value.",
			envPrefixesType, func(t *taskDraft, prefixes map[string][]string) { t.EnvPrefixes = prefixes }),
		document.NewKey("secrets", "The secrets that the task gets as environment variables. Its pool must grant them.",
			document.ListOf(variableNameType), func(t *taskDraft, names []string) { t.Secrets = names }),
		document.NewKey("dimensions", "The key:value pairs that the machine must have. os:Linux|Mac takes either value.",
			dimensionsType, func(t *taskDraft, dimensions types.Dimensions) { t.Dimensions = dimensions }),
		document.Section("resources", "How much of a machine the task needs.", document.Keys[taskDraft]{
			document.NewKey("cpu", "The number of cores.",
				document.MilliCPU, func(t *taskDraft, milliCPU int64) { t.Resources.MilliCPU = milliCPU }),
			document.NewKey("memory", "The task's memory limit. It is raised for the next attempt if the task runs out.",
				orPlaceholder(document.Size), func(t *taskDraft, bytes int64) { t.Resources.MemoryBytes = bytes }),
		}),
		document.NewKey("max_attempts", "The number of failures after which the job fails. The default is 2.",
			orPlaceholder(maxAttemptsType), func(t *taskDraft, attempts int) { t.MaxAttempts = attempts }),
		document.NewKey("skip_exit_codes", "The exit codes which mean that the commit cannot be tested.",
			document.ListOf(orPlaceholder(document.Int(1, 255))), func(t *taskDraft, codes []int) { t.SkipExitCodes = codes }),
		document.NewKey("idempotent", "Whether an earlier success with the same command and inputs is reused.",
			orPlaceholder(document.Bool), func(t *taskDraft, on bool) { t.Idempotent = on }),
		document.NewKey("head_only", "Whether the task runs only at the newest commit of a branch, as a deployment should. It is then never backfilled or searched.",
			orPlaceholder(document.Bool), func(t *taskDraft, on bool) { t.HeadOnly = on }),
		document.NewKey("service_account", "The service account that the task runs as on Swarming.",
			document.Text, func(t *taskDraft, account string) { t.ServiceAccount = account }),
		document.NewKey("extra_tags", "More tags for the task on Swarming.",
			document.NewType(textMapSchema, readTextMap), func(t *taskDraft, tags map[string]string) { t.Tags = tags }),
		document.NewKey("cipd_packages", "The packages that a Swarming bot installs for the task.",
			document.ListOf(packageType), func(t *taskDraft, packages []types.CIPDPackage) { t.CIPDPackages = packages }),
		measuresKey,
		ignoredKey("priority", "Has no effect on a task. Set it on a job.", "priority has no effect on a task; set it on a job"),
		ignoredKey("task_executor", "Has no effect. A task's pool decides its executor.", "task_executor has no effect; a task's pool decides its executor"),
	},
	testKeys,
	inputKeys,
	outputKeys,
	containerKeys,
	pathFilterKeys,
	policyKeys,
	timeLimitKeys("timeout", "execution_timeout_ns", "How long the task may run. The default is set by its pool.",
		func(t *taskDraft, limit time.Duration) { t.Timeout = limit }),
	timeLimitKeys("io_timeout", "io_timeout_ns", "How long the task may run without printing anything.",
		func(t *taskDraft, limit time.Duration) { t.IOTimeout = limit }),
	timeLimitKeys("expiration", "expiration_ns", "How long the task may wait for a machine.",
		func(t *taskDraft, limit time.Duration) { t.Expiration = limit }),
	foreignTaskKeys,
)

// readTask reads one task, whose placeholders have been replaced.
func (f *fileDraft) readTask(r *document.Reader, entry document.Entry, v variant) *spec.Task {
	t := &taskDraft{
		Task: &spec.Task{Name: v.name, Inputs: spec.WholeTree()},
		file: f, what: fmt.Sprintf("task %q", entry.Key), combination: v.withoutShard(), inherited: v.inherited,
	}
	if entry.Value.Kind == document.Scalar {
		r.Errorf(entry.Line, `%s must be a map; put its command under it, after "command:"`, t.what)
		return t.Task
	}
	taskKeys.Read(r, entry.Value, t.what, t)
	t.finishCommand(r)
	t.finishTests(r, entry.Line, v)
	t.finishMeasures(r)

	if t.commandLine == 0 && entry.Value.Kind != document.List {
		r.Strictf(entry.Line, "%s has no command", t.what)
	}
	if r.Format() == document.JSON && t.IOTimeout == 0 {
		t.FallbackIOTimeout = skiaIOTimeout
	}
	if t.Dimensions.Pool() == "" && f.defaultPool != "" {
		t.Dimensions = append(t.Dimensions, types.Dimension("pool:"+f.defaultPool))
	}
	if pool := t.Dimensions.Pool(); t.imageLine > 0 && len(t.Services) == 0 && f.imageLines[pool] == 0 {
		f.imageLines[pool] = t.imageLine
	}
	return t.Task
}

func (t *taskDraft) inherits(key string) bool { return slices.Contains(t.inherited, key) }

// oneOf groups keys that set the same thing in different ways. A task may have only one of them.
func oneOf(keys ...document.Key[taskDraft]) document.Keys[taskDraft] {
	group := keys[0].Name()
	return document.Keys[taskDraft](keys).Alternatives().Guarded(func(t *taskDraft, r *document.Reader, key string, n *document.Node) bool {
		if other := t.chosen[group]; other != "" && other != key {
			r.Errorf(n.Line, "%s has both %s and %s; keep one", t.what, other, key)
		}
		if t.chosen == nil {
			t.chosen = map[string]string{}
		}
		t.chosen[group] = key
		return true
	})
}

// timeLimitKeys returns the key of a time limit, and the key by which Skia's files give it in nanoseconds.
func timeLimitKeys(name, nanosecondsName, description string, set func(*taskDraft, time.Duration)) document.Keys[taskDraft] {
	return oneOf(
		document.NewKey(name, description, orPlaceholder(document.Duration), set),
		document.NewKey(nanosecondsName, "The same as "+name+", in nanoseconds.", document.NewType(document.Types("integer"), readNanoseconds), set),
	)
}

// readNanoseconds cuts a time to whole seconds. A negative one counts as not given.
func readNanoseconds(r *document.Reader, n *document.Node, what string) time.Duration {
	nanoseconds := r.Int(n, what, math.MinInt64, math.MaxInt64)
	return max(0, time.Duration(nanoseconds).Truncate(time.Second))
}

// ignoredKey describes a key of Skia's files that may have any value, and only causes a warning.
func ignoredKey(name, description, warning string) document.Key[taskDraft] {
	return document.CustomKey(name, description, &document.Schema{}, func(_ *taskDraft, r *document.Reader, n *document.Node) {
		r.Warnf(n.Line, "%s", warning)
	})
}

func (t *taskDraft) readDependencies(_ *document.Reader, n *document.Node) {
	t.Dependencies = t.file.expander.resolveNames(n, "the dependencies of "+t.what, t.combination)
}

var dimensionsType = document.NewType(document.ListSchema(document.AnyOf(document.DimensionSchema, placeholderSchema)), readDimensions)

// readDimensions drops the dimensions that are repeated.
func readDimensions(r *document.Reader, n *document.Node, what string) types.Dimensions {
	var all types.Dimensions
	for _, item := range r.Items(n, what) {
		d := types.Dimension(item.Text)
		switch {
		case !strings.Contains(item.Text, ":"):
			r.Errorf(item.Line, `a dimension must read key:value, with no space after the colon, such as "os:Linux"`)
		case !spec.IsWellFormedDimension(d):
			r.Strictf(item.Line, "the dimension %q needs a key and a value, with no space around them", d)
		case d.Key() == "pool" && (strings.Contains(item.Text, "|") || all.Pool() != "" && !slices.Contains(all, d)):
			r.Errorf(item.Line, "a task runs in one pool only")
		}
		if !slices.Contains(all, d) {
			all = append(all, d)
		}
	}
	return all
}

var maxAttemptsType = document.NewType(document.Int(1, maxAttempts).Schema, readMaxAttempts)

// readMaxAttempts refuses a number out of range in YAML, and brings it into range in JSON. There, 0 means the default.
func readMaxAttempts(r *document.Reader, n *document.Node, what string) int {
	if r.Format() == document.YAML {
		return int(r.Int(n, what, 1, maxAttempts))
	}
	attempts := r.Int(n, what, math.MinInt64, math.MaxInt64)
	if attempts < 0 {
		return 1
	}
	return int(min(attempts, maxAttempts))
}
