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
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/types"
)

// This file has the keys that say which files a task gets and leaves: inputs, outputs, caches and packages.

var (
	// localPathType is a path that must stay inside the task's folder. It is read in its clean form.
	localPathType  = document.NewType(document.Text.Schema, readLocalPath)
	inputPathsType = document.ListOf(localPathType.Checked(checkInputPattern))
	inputsType     = document.NewType(inputPathsType.Schema, readInputs)
	outputPathType = localPathType.Checked(checkOutputHasNoPattern)
)

// inputKeys are the ways for a task to choose the files that it gets.
var inputKeys = oneOf(
	document.NewKey("inputs", "The files and folders of the commit that the task gets. The default is all of them.",
		inputsType, func(t *taskDraft, inputs spec.Inputs) { t.Inputs = inputs }),
	document.CustomKey("checkout", "Gives the task a real git checkout, with history, in place of inputs.",
		document.AnyOf(document.EnumSchema("git"), placeholderSchema), (*taskDraft).readCheckout),
	document.CustomKey("casSpec", "The name of an entry of casSpecs, in place of inputs.",
		document.Text.Schema, (*taskDraft).readCASSpecName),
)

// outputKeys are the keys for the files that a task leaves.
var outputKeys = document.Keys[taskDraft]{
	document.NewKey("outputs", "The files and folders to keep for the tasks that depend directly on this one.",
		document.ListOf(outputPathType), func(t *taskDraft, paths []string) { t.Outputs = paths }),
	document.NewKey("caches", "Folders that are kept from one task to the next.",
		cachesType, func(t *taskDraft, caches []types.Cache) { t.Caches = caches }),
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
	paths := inputPathsType.Read(r, n, what)
	if len(paths) == 0 {
		return spec.Inputs{}
	}
	return spec.Inputs{Root: ".", Paths: paths}
}

func checkInputPattern(r *document.Reader, n *document.Node, _, _ string) {
	warnOfReferenceInPath(r, n, "inputs")
	if strings.Contains(n.Text, "**") {
		r.Errorf(n.Line, "inputs has no ** pattern; name a folder to get all that is in it")
	}
	if glob.HasAlternatives(n.Text) && !slices.ContainsFunc(strings.Split(n.Text, "/"), glob.HasAlternatives) {
		r.Warnf(n.Line, `a pattern in inputs matches within one name, so braces around a "/" are taken as text; list each path`)
	}
	// These are not errors, because a file may have such a name. But a path that matches nothing is silently left out.
	switch {
	case strings.HasPrefix(n.Text, "!"):
		r.Warnf(n.Line, `inputs cannot exclude, so the "!" in %q is taken as text; list what the task needs`, n.Text)
	case spaceInBraces.MatchString(n.Text):
		r.Warnf(n.Line, "a space beside a comma in %q is part of the file's name; remove it", n.Text)
	case rangeInBraces.MatchString(n.Text):
		r.Warnf(n.Line, "inputs has no ranges in braces, so %q is taken as text; write {1,2,3} or [1-3]", n.Text)
	}
}

var (
	spaceInBraces = regexp.MustCompile(`\{[^{}]*(, | ,)[^{}]*\}`)
	rangeInBraces = regexp.MustCompile(`\{\w+\.\.\w+\}`)
)

func checkOutputHasNoPattern(r *document.Reader, n *document.Node, _, _ string) {
	warnOfReferenceInPath(r, n, "outputs")
	switch {
	case strings.Contains(n.Text, "*"):
		r.Strictf(n.Line, "outputs takes no patterns; name a file or a folder")
	case glob.HasAlternatives(n.Text) || rangeInBraces.MatchString(n.Text):
		// This is not an error, because a file may have such a name.
		r.Warnf(n.Line, "outputs takes no patterns, so the braces in %q are taken as text; list each file or folder", n.Text)
	}
}

func (t *taskDraft) readCheckout(r *document.Reader, n *document.Node) {
	if n.Text != "git" {
		r.Errorf(n.Line, `checkout must be "git"; leave it out for a plain copy of the commit's files`)
	}
	t.GitCheckout = true
	t.Inputs = spec.Inputs{}
}

var casSpecKeys = document.Keys[spec.Inputs]{
	document.NewKey("root", "The folder that becomes the task's own, relative to the checkout.",
		document.Text, func(inputs *spec.Inputs, root string) { inputs.Root = path.Clean(root) }),
	document.NewKey("paths", "The files and folders to include, relative to the root.",
		document.Texts, func(inputs *spec.Inputs, paths []string) { inputs.Paths = paths }),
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

var cacheKeys = document.Keys[types.Cache]{
	document.NewKey("name", "The cache's name. Tasks that give the same name share the cache.",
		document.Text.Called("a cache's name"), func(c *types.Cache, name string) { c.Name = name }).Required(),
	document.NewKey("path", "Where the cache appears in the task's folder.",
		localPathType.Checked(checkCachePathIsLiteral).Called("a cache's path"), func(c *types.Cache, path string) { c.Path = path }),
	document.NewKey("env", "An environment variable that is set to the cache's absolute path.",
		variableNameType.Called("a cache's env"), func(c *types.Cache, name string) { c.Env = name }),
}

// expandedStart matches the start of a path that a shell would replace, such as "~", "$HOME" or "%USERPROFILE%".
var expandedStart = regexp.MustCompile(`^(~[\w-]*|\$\w+|\$\{\w+\}|%\w+%)([/\\]|$)`)

// checkCachePathIsLiteral warns of a path that looks as if it were outside the task's folder. A cache cannot be put
// there, because all the tasks on a machine share that place, trusted or not.
func checkCachePathIsLiteral(r *document.Reader, n *document.Node, _, _ string) {
	if match := expandedStart.FindStringSubmatch(n.Text); match != nil {
		r.Warnf(n.Line, "%s in a cache's path is not expanded, so nothing outside the task's folder is kept; use env to tell the tool where its cache is", match[1])
	}
}

var cachesType = document.NewType(document.ListSchema(cacheKeys.Schema()), readCaches)

// A cache's name becomes the name of a folder.
var cacheNamePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

const maxCacheNameBytes = 128

func readCaches(r *document.Reader, n *document.Node, what string) []types.Cache {
	var caches []types.Cache
	for _, item := range r.Items(n, what) {
		var c types.Cache
		cacheKeys.Read(r, item, "a cache", &c)
		switch {
		case item.Kind != document.Map && item.Kind != document.Null:
			// That it is not a map has been reported already.
		case len(c.Name) > maxCacheNameBytes || !cacheNamePattern.MatchString(c.Name):
			r.Strictf(item.Line, `a cache needs a name of up to %d letters, digits, "_", "." and "-"`, maxCacheNameBytes)
		case c.Path == "." || c.Path == "" && c.Env == "":
			r.Strictf(item.Line, "cache %q needs a path below the task's folder, or an env, so that the task can find it", c.Name)
		case slices.ContainsFunc(caches, func(other types.Cache) bool { return other.Name == c.Name }):
			r.Strictf(item.Line, "cache %q is listed twice", c.Name)
		}
		caches = append(caches, c)
	}
	return caches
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
