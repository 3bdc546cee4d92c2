package tasksfile

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/glob"
)

// These limit each list of patterns in a trigger.
const (
	maxTriggerPatterns     = 100
	maxTriggerPatternBytes = 255
)

var triggerPatternsSchema = document.AnyOf(document.Text.Schema, document.Texts.Schema)

// triggerKeys are the keys of a trigger that is a map.
var triggerKeys = append(document.Keys[jobDraft]{
	document.CustomKey("branches", `The job runs at the commits of the branches that match these patterns. A pattern that starts with "!" excludes.`,
		triggerPatternsSchema, func(j *jobDraft, r *document.Reader, n *document.Node) { j.Branches = readNameFilter(r, n, "branches") }),
	document.CustomKey("tags", `The job runs once for each new tag that matches these patterns. A pattern that starts with "!" excludes.`,
		triggerPatternsSchema, func(j *jobDraft, r *document.Reader, n *document.Node) { j.Tags = readNameFilter(r, n, "tags") }),
	document.CustomKey("pull_requests", "The job is tried for changes: for all if this is true, or for those whose target branch matches these patterns.",
		triggerPatternsSchema, (*jobDraft).readPullRequests),
}, foreignTriggerKeys...)

// readRefsTrigger reads a trigger that is not a text.
func (j *jobDraft) readRefsTrigger(r *document.Reader) {
	j.Trigger = spec.OnRefs
	if j.trigger.Kind == document.List {
		r.Errorf(j.trigger.Line, "trigger cannot be a list; for several branches, write {branches: [a, b]}")
		return
	}
	if i := slices.IndexFunc(j.trigger.Entries, func(e document.Entry) bool { return e.Key == "cron" }); i >= 0 {
		r.Errorf(j.trigger.Entries[i].Line, `a schedule is one text, so put it in quotes: trigger: "cron: 0 2 * * *"`)
		return
	}
	triggerKeys.Read(r, j.trigger, "the trigger of "+j.what, j)
	for _, entry := range j.trigger.Entries {
		if triggerKeys.Has(entry.Key) && entry.Value.Kind == document.Null {
			r.Warnf(entry.Line, `%s has no value, so it selects nothing; write "*" for all`, entry.Key)
		}
	}
	if j.Branches == nil && j.Tags == nil && j.Targets == nil {
		r.Warnf(j.trigger.Line, `the trigger of %s can never fire; give it branches, tags or pull_requests, or write "on demand"`, j.what)
	}
}

func (j *jobDraft) readPullRequests(r *document.Reader, n *document.Node) {
	switch {
	case !isBool(r, n):
		j.Targets = readNameFilter(r, n, "pull_requests")
	case r.Bool(n, "pull_requests"):
		j.Targets = nameFilter(nil)
	}
	j.file.afterLinking = append(j.file.afterLinking, func() {
		if j.Targets != nil && !j.TriedByDefault("") {
			r.Warnf(n.Line, "pull_requests has no effect, since %s needs a head_only task", j.what)
		}
	})
}

func isBool(r *document.Reader, n *document.Node) bool {
	scratch := r.Scratch()
	scratch.Bool(n, "")
	return scratch.Err() == nil
}

// nameFilter holds patterns for the names of branches or tags, as they were written. It selects the names that match
// some pattern and no exclusion, in whatever order they come. If it has only exclusions, it selects all other names.
type nameFilter []string

func (f nameFilter) Patterns() []string { return f }

func (f nameFilter) Matches(name string) bool {
	hasInclusions, included := false, false
	for _, text := range f {
		pattern, excludes := strings.CutPrefix(text, "!")
		switch {
		case !excludes:
			hasInclusions = true
			included = included || glob.MatchBranch(pattern, name)
		case glob.MatchBranch(pattern, name):
			return false
		}
	}
	return included || !hasInclusions
}

// readNameFilter reads one pattern or a list of them. It returns nil for an empty list.
func readNameFilter(r *document.Reader, n *document.Node, key string) spec.NameFilter {
	items := n.Items
	switch {
	case n.Kind == document.Map:
		r.Errorf(n.Line, `%s must be a pattern or a list of patterns, such as [main, "release/*"]`, key)
	case isBool(r, n):
		r.Errorf(n.Line, `%s takes patterns, and not %s; write "*" for all, or leave the key out for none`, key, n.Text)
	case n.Kind == document.Scalar:
		items = []*document.Node{n}
	case len(items) == 0:
		r.Warnf(n.Line, `%s is empty, so it selects nothing; write "*" for all`, key)
	case len(items) > maxTriggerPatterns:
		r.Errorf(n.Line, "%s has more than the limit of %d patterns", key, maxTriggerPatterns)
		return nil
	}
	if len(items) == 0 {
		return nil
	}
	var filter nameFilter
	for _, item := range items {
		filter = append(filter, readNamePattern(r, item, key))
	}
	for i, text := range filter {
		isExcluded := glob.IsLiteral(text) && !strings.HasPrefix(text, "!") && !filter.Matches(text) || slices.Contains(filter, "!"+text)
		if text == "!*" || text == "!**" {
			r.Warnf(items[i].Line, "%q excludes everything, so %s selects nothing", text, key)
		} else if isExcluded {
			r.Warnf(items[i].Line, "%q in %s has no effect, since an exclusion wins wherever it stands", text, key)
		}
	}
	return filter
}

func readNamePattern(r *document.Reader, n *document.Node, key string) string {
	text := r.Text(n, "each of "+key)
	pattern := strings.TrimPrefix(text, "!")
	switch {
	case n.Kind != document.Scalar:
	case pattern == "" || len(pattern) > maxTriggerPatternBytes:
		r.Errorf(n.Line, `a pattern in %s must have from 1 to %d bytes; put it in quotes if it starts with "!"`, key, maxTriggerPatternBytes)
	case !glob.Valid(pattern):
		r.Errorf(n.Line, `%q in %s is not a valid pattern; check its brackets and backslashes`, text, key)
	case strings.HasPrefix(pattern, "refs/heads/") || strings.HasPrefix(pattern, "refs/tags/"):
		r.Warnf(n.Line, "%q in %s is compared with short names, so write it as %q", text, key, text[:len(text)-len(pattern)]+strings.SplitN(pattern, "/", 3)[2])
	case looksLikeAnotherSyntax(pattern):
		r.Warnf(n.Line, `%q in %s is unlikely to match a name; only *, ? and [...] are special, and each pattern is an item of a list`, text, key)
	}
	return text
}

// looksLikeAnotherSyntax recognises regular expressions, alternatives in braces, and the characters that no ref has.
func looksLikeAnotherSyntax(pattern string) bool {
	return strings.ContainsAny(strings.ReplaceAll(pattern, "[^", "["), " ~^:|") || strings.Contains(pattern, "]+") || strings.Contains(pattern, `\d`) ||
		strings.HasPrefix(pattern, "/") || strings.HasSuffix(pattern, "/") || glob.HasAlternatives(pattern)
}
