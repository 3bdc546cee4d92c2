package spec

import (
	"cmp"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// variables maps NAME to what "<(NAME)" is replaced with.
type variables map[string]string

func variablesOf(t *types.Task) variables {
	patch := t.Patch
	short := patch.Issue[max(0, len(patch.Issue)-2):]
	v := variables{
		"REPO":                 string(t.Repo),
		"REVISION":             string(t.Commit),
		"TASK_NAME":            string(t.Name),
		"TASK_ID":              string(t.ID),
		"BUILDBUCKET_BUILD_ID": "0",
		"CODEREVIEW_SERVER":    patch.Server,
		"ISSUE":                patch.Issue,
		"ISSUE_INT":            cmp.Or(patch.Issue, "0"),
		"ISSUE_SHORT":          short,
		"PATCHSET":             patch.Patchset,
		"PATCHSET_INT":         cmp.Or(patch.Patchset, "0"),
		"PATCH_REPO":           string(patch.Repo),
		"PATCH_REF":            string(patch.Ref),
		"PATCH_STORAGE":        "",
	}
	if patch.Issue != "" {
		v["PATCH_REF"] = cmp.Or(v["PATCH_REF"], "refs/changes/"+short+"/"+patch.Issue+"/"+patch.Patchset)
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

func (v variables) expand(text string) string {
	return v.replace(text, func(_, value string) string { return value })
}

// expandScript expands text for sh, so that a value stays text whatever quotes it stands in.
func (v variables) expandScript(text string) string {
	return v.replace(text, func(before, value string) string {
		const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"
		if strings.Trim(value, plain) == "" {
			return value
		}
		// Leave the open quotes, give the value quotes of its own, and go back in.
		open := openQuote(before)
		return open + "'" + strings.ReplaceAll(value, "'", `'\''`) + "'" + open
	})
}

// replace makes one pass, so that a value is never expanded in its turn. Unknown names stay.
func (v variables) replace(text string, render func(before, value string) string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "<(")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		name, after, closed := strings.Cut(rest, ")")
		if value, known := v[name]; closed && known {
			out.WriteString(render(out.String(), value))
			text = after
		} else {
			out.WriteString("<(")
			text = rest
		}
	}
}

// openQuote returns the quote that is open at the end of a piece of sh, or "".
// Quoting starts afresh inside "$(".
func openQuote(script string) string {
	open := ""
	var outer []string
	for i := 0; i < len(script); i++ {
		switch c := script[i : i+1]; {
		case c == open:
			open = ""
		case open == "'":
		case c == `\`:
			i++
		case c == "(" && (open == "" || script[i-1] == '$'):
			outer, open = append(outer, open), ""
		case open != "":
		case c == ")" && len(outer) > 0:
			outer, open = outer[:len(outer)-1], outer[len(outer)-1]
		case c == "'" || c == `"`:
			open = c
		case c == "#" && (i == 0 || strings.ContainsAny(script[i-1:i], " \t\n")):
			comment, _, _ := strings.Cut(script[i:], "\n")
			i += len(comment)
		}
	}
	return open
}
