package spec

import (
	"cmp"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec/shell"
	"github.com/scheduler/scheduler/types"
)

// variables maps each NAME to the value that replaces "<(NAME)" in a task's command and tags.
type variables map[string]string

func variablesOf(t *types.Task) variables {
	patch := t.Patch
	// Gerrit files a change's refs under the last two digits of its number.
	shortIssue := patch.Issue[max(0, len(patch.Issue)-2):]
	v := variables{
		"REPO":                 string(t.Repo),
		"REVISION":             string(t.TestedCommit()),
		"TASK_NAME":            string(t.Name),
		"TASK_ID":              string(t.ID),
		"BUILDBUCKET_BUILD_ID": "0",
		"CODEREVIEW_SERVER":    patch.Server,
		"ISSUE":                patch.Issue,
		"ISSUE_INT":            cmp.Or(patch.Issue, "0"),
		"ISSUE_SHORT":          shortIssue,
		"PATCHSET":             patch.Patchset,
		"PATCHSET_INT":         cmp.Or(patch.Patchset, "0"),
		"PATCH_REPO":           string(patch.Repo),
		"PATCH_REF":            string(patch.Ref),
		"PATCH_STORAGE":        "",
	}
	if patch.Issue != "" {
		v["PATCH_REF"] = cmp.Or(v["PATCH_REF"], "refs/changes/"+shortIssue+"/"+patch.Issue+"/"+patch.Patchset)
		v["PATCH_STORAGE"] = "gerrit"
	}
	return v
}

func (v variables) expandAll(texts []string) []string {
	var all []string
	for _, text := range texts {
		all = append(all, v.expand(text))
	}
	return all
}

// expand substitutes the variables in a text that no shell reads, so it quotes nothing.
func (v variables) expand(text string) string { return v.template(text).Unquoted() }

// template cuts a text at its variables. It makes a single pass, so a value that looks like a
// variable is not expanded again. An unknown name stays as it was written.
func (v variables) template(text string) shell.Template {
	var template shell.Template
	// text[:taken] is in the template already, and text[:searched] holds no further variable.
	taken, searched := 0, 0
	for {
		offset := strings.Index(text[searched:], "<(")
		if offset < 0 {
			template.Tail = text[taken:]
			return template
		}
		start := searched + offset
		searched = start + len("<(")
		name, _, closed := strings.Cut(text[searched:], ")")
		value, known := v[name]
		if closed && known {
			template.Substitutions = append(template.Substitutions, shell.Substitution{Before: text[taken:start], Name: name, Value: value})
			searched += len(name) + len(")")
			taken = searched
		}
	}
}
