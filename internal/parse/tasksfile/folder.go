package tasksfile

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/types"
)

// This file has the keys that say which files a task gets and leaves: inputs, outputs and packages.

var (
	// localPathType is a path that must stay inside the task's folder. It is read in its clean form.
	localPathType = document.NewType(document.Text.Schema, readLocalPath)
	inputsType    = document.NewType(patternListType.Schema, readInputs)
	outputsType   = document.NewType(patternListType.Schema, readOutputs)
)

// inputKeys are the ways for a task to choose the files that it gets.
var inputKeys = oneOf(
	document.NewKey("inputs", "The files and folders of the commit that the task gets. The default is all of them. \"**\" matches any number of folders, and \"!\" excludes.",
		inputsType, func(t *taskDraft, inputs spec.Inputs) { t.Inputs = inputs }),
	document.CustomKey("checkout", "Gives the task a real git checkout, with history, in place of inputs.",
		document.AnyOf(document.EnumSchema("git"), placeholderSchema), (*taskDraft).readCheckout),
	document.CustomKey("casSpec", "The name of an entry of casSpecs, in place of inputs.",
		document.Text.Schema, (*taskDraft).readCASSpecName),
)

// outputKeys are the keys for the files that a task leaves.
var outputKeys = document.Keys[taskDraft]{
	document.NewKey("outputs", "The files and folders to keep for the tasks that depend directly on this one. An entry with \"*\" is a pattern, and \"!\" excludes.",
		outputsType, (*taskDraft).setOutputs),
	document.NewKey("caches", "Folders that are kept from one task to the next.",
		cachesType, (*taskDraft).setCaches),
}

func readLocalPath(r *document.Reader, n *document.Node, what string) string {
	text := r.Text(n, what)
	clean := path.Clean(text)
	if n.Kind == document.Scalar && (text == "" || path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../")) {
		r.Strictf(n.Line, "%s must be a relative path inside the task's folder, which %q is not", what, text)
	}
	return clean
}

func readInputs(r *document.Reader, n *document.Node, what string) spec.Inputs {
	paths, omit := glob.SplitList(readPatternList(r, n, what))
	switch {
	case len(paths) > 0:
		return spec.Inputs{Root: ".", Paths: paths, Omit: omit}
	case len(omit) > 0:
		return spec.Inputs{Root: ".", Paths: []string{glob.AnyFolders}, Omit: omit}
	}
	return spec.Inputs{}
}

func readOutputs(r *document.Reader, n *document.Node, what string) []string {
	entries := readPathList(r, n, what, checkOutput)
	if kept, _ := glob.SplitList(entries); len(kept) == 0 && len(entries) > 0 {
		// Unlike inputs, outputs have no default to take anything away from.
		r.Warnf(n.Line, `outputs has only exclusions, so each "!" is taken as part of a file's name; list what to keep`)
		for i := range entries {
			entries[i] = "./" + entries[i]
		}
	}
	return entries
}

// isOutputPattern reports whether an entry of outputs is a pattern. One without a star is a name, such as "[id].js",
// which every executor can keep.
func isOutputPattern(entry string) bool { return strings.Contains(entry, "*") }

func checkOutput(r *document.Reader, n *document.Node, what string) {
	switch {
	case isOutputPattern(n.Text) || isExclusion(n.Text):
		checkPattern(r, n, what)
	case glob.HasAlternatives(n.Text) || rangeInBraces.MatchString(n.Text):
		// This is not an error, because a file may have such a name.
		r.Warnf(n.Line, `only an output with a "*" is a pattern, so the braces in %q are taken as text; list each file or folder`, n.Text)
	}
}

func (t *taskDraft) setOutputs(entries []string) {
	var kept []string
	kept, t.OutputExcludes = glob.SplitList(entries)
	t.Outputs, t.OutputPatterns = nil, nil
	for _, output := range kept {
		if isOutputPattern(output) {
			t.OutputPatterns = append(t.OutputPatterns, output)
		} else {
			t.Outputs = append(t.Outputs, output)
		}
	}
}

func (t *taskDraft) readCheckout(r *document.Reader, n *document.Node) {
	if n.Text != "git" {
		r.Errorf(n.Line, `checkout must be "git"; leave it out for a plain copy of the commit's files`)
	}
	t.GitCheckout = true
	t.Inputs = spec.Inputs{}
}

// casSpecPathType is a path of a casSpec. There, "**" matches within one name, as "*" does.
var casSpecPathType = document.NewType(document.Text.Schema, func(r *document.Reader, n *document.Node, what string) string {
	names := strings.Split(r.Text(n, what), "/")
	for i, name := range names {
		if name == glob.AnyFolders {
			names[i] = "*"
		}
	}
	return strings.Join(names, "/")
})

var casSpecKeys = document.Keys[spec.Inputs]{
	document.NewKey("root", "The folder that becomes the task's own, relative to the checkout.",
		document.Text, func(inputs *spec.Inputs, root string) { inputs.Root = path.Clean(root) }),
	document.NewKey("paths", "The files and folders to include, relative to the root.",
		document.ListOf(casSpecPathType), func(inputs *spec.Inputs, paths []string) { inputs.Paths = paths }),
	document.NewKey("excludes", "Regular expressions for the paths to leave out.",
		document.Texts.Checked(checkRegexps), func(inputs *spec.Inputs, excludes []string) { inputs.Excludes = excludes }),
	document.NewKey("digest", "The digest of a tree in the content store, in place of the other keys.",
		document.NewType(document.StringSchema("", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855/0"), readDigest),
		func(inputs *spec.Inputs, digest types.Digest) { inputs.Digest = digest }),
}

func (f *fileDraft) readCASSpecs(r *document.Reader, n *document.Node) {
	for _, entry := range r.Entries(n, "casSpecs") {
		inputs := spec.Inputs{Root: "."}
		casSpecKeys.Read(r, entry.Value, fmt.Sprintf("casSpec %q", entry.Key), &inputs)
		if inputs.Digest != (types.Digest{}) {
			inputs = spec.Inputs{Digest: inputs.Digest}
		}
		f.casSpecs[entry.Key] = inputs
	}
}

func checkRegexps(r *document.Reader, n *document.Node, what string, _ []string) {
	for _, item := range n.Items {
		if _, err := regexp.Compile(item.Text); err != nil {
			r.Strictf(item.Line, "%s: %v", what, err)
		}
	}
}

// readDigest takes the empty text for no digest.
func readDigest(r *document.Reader, n *document.Node, what string) types.Digest {
	text := r.Text(n, what)
	if text == "" {
		return types.Digest{}
	}
	digest, err := types.ParseDigest(text)
	if err != nil {
		r.Errorf(n.Line, "%v", err)
	}
	return digest
}

func (t *taskDraft) readCASSpecName(r *document.Reader, n *document.Node) {
	name := r.Text(n, "casSpec")
	inputs, known := t.file.casSpecs[name]
	if !known {
		r.Errorf(n.Line, "unknown casSpec %q%s", name, r.Suggest(name, maps.Keys(t.file.casSpecs)))
	}
	t.Inputs = inputs
}

var packageKeys = document.Keys[types.CIPDPackage]{
	document.NewKey("name", "The package's name.",
		document.Text.Called("a package's name"), func(p *types.CIPDPackage, name string) { p.Name = name }).Required(),
	document.NewKey("path", "Where the package is installed in the task's folder.",
		document.Text.Called("a package's path"), func(p *types.CIPDPackage, path string) { p.Path = path }).Required(),
	document.NewKey("version", "The package's version.",
		document.Text.Called("a package's version"), func(p *types.CIPDPackage, version string) { p.Version = version }),
}

var packageType = document.NewType(packageKeys.Schema(), readPackage)

func readPackage(r *document.Reader, n *document.Node, _ string) types.CIPDPackage {
	var p types.CIPDPackage
	packageKeys.Read(r, n, "a CIPD package", &p)
	if p.Name == "" || p.Path == "" {
		r.Errorf(n.Line, "a CIPD package needs a name and a path")
	}
	return p
}
