package tasksfile

import (
	"regexp"
	"slices"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/types"
)

// cacheDraft is an entry of a task's caches.
type cacheDraft struct {
	types.Cache
	key []string
}

var cacheKeys = document.Keys[cacheDraft]{
	document.NewKey("name", "The cache's name. Tasks that give the same name share the cache.",
		document.Text.Called("a cache's name"), func(c *cacheDraft, name string) { c.Name = name }).Required(),
	document.NewKey("path", "Where the cache appears in the task's folder.",
		localPathType.Checked(checkCachePathIsLiteral).Called("a cache's path"), func(c *cacheDraft, path string) { c.Path = path }),
	document.NewKey("env", "An environment variable that is set to the cache's absolute path.",
		variableNameType.Called("a cache's env"), func(c *cacheDraft, name string) { c.Env = name }),
	document.NewKey("key", "Files of the commit, such as a lock file. Each content of them gets a cache of its own.",
		patternListType.Checked(checkCacheKey).Called("a cache's key"), func(c *cacheDraft, key []string) { c.key = key }),
}

func checkCacheKey(r *document.Reader, n *document.Node, what string, key []string) {
	if patterns, _ := glob.SplitList(key); len(patterns) == 0 && n.Kind == document.List {
		r.Errorf(n.Line, "%s names no file; list the files that decide what the cache holds, as in [package-lock.json]", what)
	}
}

func (t *taskDraft) setCaches(caches []cacheDraft) {
	t.Caches, t.CacheKeys = nil, nil
	for _, c := range caches {
		t.Caches = append(t.Caches, c.Cache)
		if len(c.key) == 0 {
			continue
		}
		if t.CacheKeys == nil {
			t.CacheKeys = map[string][]string{}
		}
		t.CacheKeys[c.Name] = c.key
	}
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

func readCaches(r *document.Reader, n *document.Node, what string) []cacheDraft {
	var caches []cacheDraft
	for _, item := range r.Items(n, what) {
		var c cacheDraft
		cacheKeys.Read(r, item, "a cache", &c)
		switch {
		case item.Kind != document.Map && item.Kind != document.Null:
			// That it is not a map has been reported already.
		case len(c.Name) > maxCacheNameBytes || !cacheNamePattern.MatchString(c.Name):
			r.Strictf(item.Line, `a cache needs a name of up to %d letters, digits, "_", "." and "-"`, maxCacheNameBytes)
		case c.Path == "." || c.Path == "" && c.Env == "":
			r.Strictf(item.Line, "cache %q needs a path below the task's folder, or an env, so that the task can find it", c.Name)
		case slices.ContainsFunc(caches, func(other cacheDraft) bool { return other.Name == c.Name }):
			r.Strictf(item.Line, "cache %q is listed twice", c.Name)
		}
		caches = append(caches, c)
	}
	return caches
}
