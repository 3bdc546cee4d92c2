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
	jsonIOTimeout = 20 * time.Minute
	maxAttempts   = 100
)

// task names a variant in its problems as it is written, so that one which all share is listed once.
func (p *parser) task(entry document.Entry, name types.TaskName, variant combination) *spec.Task {
	t := &spec.Task{Name: name, Inputs: spec.WholeTree()}
	what := fmt.Sprintf("task %q", entry.Key)
	// Some things can be said in more than one way, and only one may be used.
	given := map[string]string{}
	only := func(thing, key string, read func(*document.Node)) func(*document.Node) {
		return func(n *document.Node) {
			if other := given[thing]; other != "" && other != key {
				p.Errorf(n.Line, "%s has both %s and %s; keep one", what, other, key)
			}
			given[thing] = key
			read(n)
		}
	}
	fields := document.Fields{
		"command":         only("command", "command", func(n *document.Node) { p.command(n, t) }),
		"matrix":          func(*document.Node) {}, // its family has read it
		"extra_args":      func(n *document.Node) { t.ExtraArgs = p.Texts(n, "extra_args") },
		"dependencies":    func(n *document.Node) { t.Dependencies = p.taskNames(n, "the dependencies of "+what, variant) },
		"dimensions":      func(n *document.Node) { t.Dimensions = p.dimensions(n) },
		"resources":       func(n *document.Node) { t.Resources = p.resources(n) },
		"inputs":          only("inputs", "inputs", func(n *document.Node) { t.Inputs = p.inputs(n) }),
		"casSpec":         only("inputs", "casSpec", func(n *document.Node) { t.Inputs = p.namedCASSpec(n) }),
		"checkout":        only("inputs", "checkout", func(n *document.Node) { p.checkout(n, t) }),
		"outputs":         func(n *document.Node) { t.Outputs = p.outputs(n) },
		"caches":          func(n *document.Node) { t.Caches = p.caches(n) },
		"cipd_packages":   func(n *document.Node) { t.CIPDPackages = p.packages(n) },
		"environment":     func(n *document.Node) { t.Environment = p.environment(n) },
		"env_prefixes":    func(n *document.Node) { t.EnvPrefixes = p.envPrefixes(n) },
		"extra_tags":      func(n *document.Node) { t.Tags = p.tags(n) },
		"secrets":         func(n *document.Node) { t.Secrets = p.secrets(n) },
		"service_account": func(n *document.Node) { t.ServiceAccount = p.Text(n, "service_account") },
		"image":           func(n *document.Node) { t.Image = p.Image(n) },
		"max_attempts":    func(n *document.Node) { t.MaxAttempts = p.maxAttempts(n) },
		"skip_exit_codes": func(n *document.Node) { t.SkipExitCodes = p.exitCodes(n) },
		"idempotent":      func(n *document.Node) { t.Idempotent = p.Bool(n, "idempotent") },
		"head_only":       func(n *document.Node) { t.HeadOnly = p.Bool(n, "head_only") },
		"priority":        func(n *document.Node) { p.Warnf(n.Line, "priority has no effect on a task; set it on a job") },
		"task_executor": func(n *document.Node) {
			p.Warnf(n.Line, "task_executor has no effect; a task's pool decides its executor")
		},
	}
	for _, limit := range []struct {
		key, nanosecondsKey string
		value               *time.Duration
	}{
		{"timeout", "execution_timeout_ns", &t.Timeout},
		{"io_timeout", "io_timeout_ns", &t.IOTimeout},
		{"expiration", "expiration_ns", &t.Expiration},
	} {
		fields[limit.key] = only(limit.key, limit.key, func(n *document.Node) { *limit.value = p.Duration(n, limit.key) })
		fields[limit.nanosecondsKey] = only(limit.key, limit.nanosecondsKey, func(n *document.Node) {
			nanoseconds := p.Int(n, limit.nanosecondsKey, math.MinInt64, math.MaxInt64)
			*limit.value = max(0, time.Duration(nanoseconds).Truncate(time.Second))
		})
	}
	if entry.Value.Kind == document.Scalar {
		p.Errorf(entry.Line, `%s must be a map; put its command under it, after "command:"`, what)
		return t
	}
	p.Fields(entry.Value, what, fields)

	if given["command"] == "" && (entry.Value.Kind == document.Map || entry.Value.Kind == document.Null) {
		p.Strictf(entry.Line, "%s has no command", what)
	}
	if p.Format() == document.JSON && t.IOTimeout == 0 {
		t.FallbackIOTimeout = jsonIOTimeout
	}
	if t.Dimensions.Pool() == "" && p.defaultPool != "" {
		t.Dimensions = append(t.Dimensions, types.Dimension("pool:"+p.defaultPool))
	}
	return t
}

func (p *parser) command(n *document.Node, t *spec.Task) {
	if n.Kind == document.List {
		t.Command = p.Texts(n, "command")
		if len(t.Command) == 0 || t.Command[0] == "" && n.Items[0].Kind == document.Scalar {
			p.Strictf(n.Line, "command is empty")
		} else if program := t.Command[0]; strings.Contains(program, " ") && !strings.Contains(program, "/") {
			p.Warnf(n.Line, "a list is one program and its arguments, and %q is hardly a program; write several commands as one string", program)
		}
		return
	}
	if t.Script = p.Text(n, "command"); strings.TrimSpace(t.Script) == "" && n.Kind == document.Scalar {
		p.Errorf(n.Line, "command is empty")
	}
}

func (p *parser) checkout(n *document.Node, t *spec.Task) {
	if n.Text != "git" {
		p.Errorf(n.Line, `checkout must be "git"; leave it out for a plain copy of the commit's files`)
	}
	t.GitCheckout, t.Inputs = true, spec.Inputs{}
}

func (p *parser) dimensions(n *document.Node) types.Dimensions {
	var all types.Dimensions
	for _, item := range p.Items(n, "dimensions") {
		d := types.Dimension(item.Text)
		switch {
		case !strings.Contains(item.Text, ":"):
			p.Errorf(item.Line, `a dimension must read key:value, with no space after the colon, such as "os:Linux"`)
		case !spec.WellFormed(d):
			p.Strictf(item.Line, "the dimension %q needs a key and a value, with no space around them", d)
		case d.Key() == "pool" && (strings.Contains(item.Text, "|") || all.Pool() != "" && !slices.Contains(all, d)):
			p.Errorf(item.Line, "a task runs in one pool only")
		}
		if !slices.Contains(all, d) {
			all = append(all, d)
		}
	}
	return all
}

func (p *parser) resources(n *document.Node) types.Resources {
	var r types.Resources
	p.Fields(n, "resources", document.Fields{
		"cpu":    func(n *document.Node) { r.MilliCPU = p.MilliCPU(n, "cpu") },
		"memory": func(n *document.Node) { r.MemoryBytes = p.Memory(n, "memory") },
	})
	return r
}

func (p *parser) maxAttempts(n *document.Node) int {
	if p.Format() == document.YAML {
		return int(p.Int(n, "max_attempts", 1, maxAttempts))
	}
	attempts := p.Int(n, "max_attempts", math.MinInt64, math.MaxInt64)
	if attempts < 0 {
		return 1
	}
	return int(min(attempts, maxAttempts))
}

func (p *parser) exitCodes(n *document.Node) []int {
	var codes []int
	for _, item := range p.Items(n, "skip_exit_codes") {
		codes = append(codes, int(p.Int(item, "each of skip_exit_codes", 1, 255)))
	}
	return codes
}

func (p *parser) tags(n *document.Node) map[string]string {
	tags := map[string]string{}
	for _, entry := range p.Entries(n, "extra_tags") {
		tags[entry.Key] = p.textOrEmpty(entry)
	}
	return tags
}

func (p *parser) textOrEmpty(entry document.Entry) string {
	if entry.Value.Kind == document.Null {
		return ""
	}
	return p.Text(entry.Value, "the value of "+entry.Key)
}
