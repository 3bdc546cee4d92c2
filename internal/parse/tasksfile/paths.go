package tasksfile

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// A cache's name becomes that of a folder.
var cacheName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`)

// localPath reads a path that must stay inside the task's folder.
func (p *parser) localPath(n *document.Node, what string) string {
	text := p.Text(n, what)
	clean := path.Clean(text)
	if n.Kind == document.Scalar && (text == "" || path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../")) {
		p.Strictf(n.Line, "%s must be a relative path inside the task's folder, which %q is not", what, text)
	}
	return clean
}

func (p *parser) inputs(n *document.Node) spec.Inputs {
	var inputs spec.Inputs
	for _, item := range p.Items(n, "inputs") {
		inputs.Root = "."
		inputs.Paths = append(inputs.Paths, p.localPath(item, "each of inputs"))
		if strings.Contains(item.Text, "**") {
			p.Errorf(item.Line, "inputs has no ** pattern; name a folder to get all that is in it")
		}
	}
	return inputs
}

func (p *parser) outputs(n *document.Node) []string {
	var outputs []string
	for _, item := range p.Items(n, "outputs") {
		outputs = append(outputs, p.localPath(item, "each of outputs"))
		if strings.Contains(item.Text, "*") {
			p.Strictf(item.Line, "outputs takes no patterns; name a file or a folder")
		}
	}
	return outputs
}

func (p *parser) casSpec(entry document.Entry) spec.Inputs {
	inputs := spec.Inputs{Root: "."}
	p.Fields(entry.Value, fmt.Sprintf("casSpec %q", entry.Key), document.Fields{
		"root":  func(n *document.Node) { inputs.Root = path.Clean(p.Text(n, "root")) },
		"paths": func(n *document.Node) { inputs.Paths = p.Texts(n, "paths") },
		"excludes": func(n *document.Node) {
			inputs.Excludes = p.Texts(n, "excludes")
			for _, item := range n.Items {
				if _, err := regexp.Compile(item.Text); err != nil {
					p.Strictf(item.Line, "excludes: %v", err)
				}
			}
		},
		"digest": func(n *document.Node) {
			if text := p.Text(n, "digest"); text != "" {
				var err error
				if inputs.Digest, err = types.ParseDigest(text); err != nil {
					p.Errorf(n.Line, "%v", err)
				}
			}
		},
	})
	if inputs.Digest != (types.Digest{}) {
		return spec.Inputs{Digest: inputs.Digest}
	}
	return inputs
}

func (p *parser) namedCASSpec(n *document.Node) spec.Inputs {
	name := p.Text(n, "casSpec")
	inputs, known := p.casSpecs[name]
	if !known {
		p.Errorf(n.Line, "unknown casSpec %q%s", name, p.Suggest(name, maps.Keys(p.casSpecs)))
	}
	return inputs
}

func (p *parser) caches(n *document.Node) []types.Cache {
	var caches []types.Cache
	for _, item := range p.Items(n, "caches") {
		var c types.Cache
		p.Fields(item, "a cache", document.Fields{
			"name": func(n *document.Node) { c.Name = p.Text(n, "a cache's name") },
			"path": func(n *document.Node) { c.Path = p.localPath(n, "a cache's path") },
			"env":  func(n *document.Node) { c.Env = p.variableName(n.Line, p.Text(n, "a cache's env")) },
		})
		switch {
		case item.Kind != document.Map && item.Kind != document.Null:
		case !cacheName.MatchString(c.Name):
			p.Strictf(item.Line, `a cache needs a name of up to 128 letters, digits, "_", "." and "-"`)
		case c.Path == "." || c.Path == "" && c.Env == "":
			p.Strictf(item.Line, "cache %q needs a path below the task's folder, or an env, so that the task can find it", c.Name)
		case slices.ContainsFunc(caches, func(other types.Cache) bool { return other.Name == c.Name }):
			p.Strictf(item.Line, "cache %q is listed twice", c.Name)
		}
		caches = append(caches, c)
	}
	return caches
}

func (p *parser) packages(n *document.Node) []types.CIPDPackage {
	var packages []types.CIPDPackage
	for _, item := range p.Items(n, "cipd_packages") {
		var c types.CIPDPackage
		p.Fields(item, "a CIPD package", document.Fields{
			"name":    func(n *document.Node) { c.Name = p.Text(n, "a package's name") },
			"path":    func(n *document.Node) { c.Path = p.Text(n, "a package's path") },
			"version": func(n *document.Node) { c.Version = p.Text(n, "a package's version") },
		})
		if c.Name == "" || c.Path == "" {
			p.Errorf(item.Line, "a CIPD package needs a name and a path")
		}
		packages = append(packages, c)
	}
	return packages
}
